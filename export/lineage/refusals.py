"""The records of candidates that `promote` refused. They lie beside the versions."""

import hashlib
import json
import re
from datetime import UTC, datetime

from pydantic import BaseModel

from widedeep.core import FORMAT_VERSION, WideDeepError, logger, parse_stored
from widedeep.data.storage import Location
from widedeep.data.storage.removal import delete_file, read_if_present
from widedeep.data.storage.uploads import OWN_FOLDER
from widedeep.export.lineage.records import Check

REFUSALS_FOLDER = f"{OWN_FOLDER}/refusals"
MAX_REFUSALS = 50
# The time, by which the names sort, and a digest of what was refused and why.
_NAME = re.compile(r"[0-9]{8}T[0-9]{12}-([0-9a-f]{16})\.json")


class Refusal(BaseModel):
    """A candidate that did not pass the gate."""

    # When it was first refused, in ISO 8601.
    refused: str
    candidate: str
    # None for a SavedModel that widedeep did not export.
    model_id: str | None
    # The version that it was compared with. None if there was none.
    live: int | None
    # Empty for data in memory.
    data: list[str]
    # It is None and `metrics` is empty if the candidate would break callers, and so was not scored.
    rows: int | None
    metrics: dict[str, float | None]
    checks: list[Check]


def write_refusal(root: Location, refusal: Refusal) -> None:
    """Adds the record unless it is there already, and drops the oldest beyond `MAX_REFUSALS`."""
    # The checks hold the metrics, rounded. Unrounded ones may differ between two runs.
    digest = hashlib.sha256(refusal.model_dump_json(exclude={"refused", "metrics"}).encode())
    key, folder = digest.hexdigest()[:16], root / REFUSALS_FOLDER
    if key not in _keys_by_name(folder).values():
        root.check_writable()  # some stores would create a mistyped bucket
        content = json.dumps({"version": FORMAT_VERSION, **refusal.model_dump()})
        (folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{key}.json").write(content.encode())
    for name in list(_keys_by_name(folder))[:-MAX_REFUSALS]:
        delete_file(folder / name)


def read_refusals(root: Location) -> list[Refusal]:
    """The newest first."""
    folder, refusals = root / REFUSALS_FOLDER, []
    # Two runs at once may both have written one refusal.
    first_names = {key: name for name, key in reversed(_keys_by_name(folder).items())}
    for name in sorted(first_names.values(), reverse=True):
        try:
            if (content := read_if_present(file := folder / name)) is not None:
                refusals.append(parse_stored(content, file, Refusal.model_validate, "Remove it."))
        except (WideDeepError, OSError) as error:
            logger.warning("Skipping a refusal. %s", error)
    return refusals


def _keys_by_name(folder: Location) -> dict[str, str]:
    """The oldest first."""
    return {match[0]: match[1] for match in map(_NAME.fullmatch, folder.names()) if match}
