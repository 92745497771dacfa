"""What `promote` and `rollback` write into the version that they publish."""

import json
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from widedeep.core import FORMAT_VERSION, parse_stored
from widedeep.data.storage import Location

GATE_FILE = "assets.extra/widedeep_gate.json"
ROLLBACK_FILE = "assets.extra/widedeep_rollback.json"


class CheckRecord(BaseModel):
    name: str
    passed: bool
    detail: str


class GateVerdict(BaseModel):
    """A refused candidate is not published, so a stored verdict is one that passed."""

    passed: bool
    promoted: str
    candidate: str
    # The version that it was compared with. None for the first.
    live: int | None
    # Empty for data in memory.
    data: list[str]
    rows: int
    # With several labels, the others' are named `LABEL/METRIC`.
    metrics: dict[str, float | None]
    checks: list[CheckRecord]
    # What `--allow` let pass.
    allowed: list[str]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_verdict(version: Path, verdict: GateVerdict) -> None:
    _write(version / GATE_FILE, verdict.model_dump())


def read_verdict(version: Location) -> GateVerdict | None:
    if not (file := version / GATE_FILE).exists():
        return None
    return parse_stored(file.read(), file, lambda found: GateVerdict(**found), "Remove it.")


def write_restored(version: Path, restores: int) -> None:
    _write(version / ROLLBACK_FILE, {"restores": restores})


def read_restored(version: Location) -> int | None:
    """The version that this one restores, if a rollback published it."""
    if not (file := version / ROLLBACK_FILE).exists():
        return None
    return parse_stored(file.read(), file, lambda found: int(found["restores"]), "Remove it.")


def _write(file: Path, content: dict[str, object]) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"version": FORMAT_VERSION, **content}))
