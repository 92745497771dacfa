"""Brings what older releases stored up to date, as it is read. No other code knows of releases.

`tests/stored/` holds such files.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from widedeep.config import CategoricalConfig, Config, DateConfig, schema_of, validate
from widedeep.core.cells import missing_numbers
from widedeep.data.decoding import Examples
from widedeep.data.learned_rows import samples_file
from widedeep.model.feature_counts import COMMON_CELLS, value_print
from widedeep.model.statistics import Statistics
from widedeep.trainer.stored.plan import PLAN_FILES, CarriedCounts, Plan, from_npz, values_file
from widedeep.trainer.stored.run import TRAINING_DATA, VALIDATION_DATA, Run, Summary
from widedeep.trainer.stored.weights import in_pieces

STUDY_FILE = "tuning/widedeep-study.json"
# TensorFlow's name holds the time, the host and the process, and the writer's number in it.
_EVENTS = re.compile(r"events\.out\.tfevents\.\d+(\..+\.\d+)\.(\d+)\.v2")
_UNREADABLE = OSError, ValueError, KeyError, TypeError, AttributeError


def migrate_run(run: dict[str, Any], model_dir: Path) -> dict[str, Any]:
    """The content of a `model.json`."""
    resolved = validate(Config, run["resolved"], str(model_dir / "model.json"))
    reads_numbers = missing_numbers(resolved.data, "float") or resolved.features_of(DateConfig)
    if reads_numbers and "interpret_numbers" not in resolved.data.model_fields_set:
        # Its weights were learned from numbers as they came, such as -999 or 20240131.
        for config in (run["config"], run["resolved"]):
            config.setdefault("data", {})["interpret_numbers"] = False
    for name, feature in resolved.features_of(CategoricalConfig).items():
        is_unsaid = feature.list and "unwrap_items" not in feature.model_fields_set
        if is_unsaid and feature.kind == "bytes" and _learned_wrapped_items(model_dir, name):
            for config in (run["config"], run["resolved"]):
                config["features"][name]["unwrap_items"] = False
    if "arguments" not in run:  # large TFRecords that looked shuffled got no copy
        copies = [copy.name for copy in (model_dir / "shards").glob("*")]
        described = {key: run["inputs"][key] for key in (TRAINING_DATA, VALIDATION_DATA)}
        run["read_in_place"] = [
            k for k, text in described.items() if text.split()[-1] not in copies
        ]
    return run


def _learned_wrapped_items(model_dir: Path, name: str) -> bool:
    """Whether a list's items were read as they were printed, such as np.int64(7) or [deleted]."""
    with suppress(*_UNREADABLE, BadZipFile):
        sample = from_npz((model_dir / "sample.npz").read_bytes())["examples"]
        examples = Examples(pa.array([example.tobytes() for example in sample], pa.binary()))
        items = examples.column(name).lists.flatten().unique().to_pylist()
        return any(
            re.match(rb"np\.\w+\(|np\.(True|False)_|[bu]['\"]|\[.*\]$", item) for item in items
        )
    return False


def migrate_export(metadata: dict[str, Any]) -> dict[str, Any]:
    """The content of an export's `widedeep.json`."""
    metadata["config"].setdefault("data", {}).setdefault("interpret_numbers", False)
    profile, entries = metadata["profile"], metadata["profile"]["features"]
    lists = {field["name"] for field in metadata["schema"]["features"] if field.get("list")}
    # The cells of any feature that is no list add up to the rows.
    rows = next((sum(entry["counts"]) for entry in entries if entry["name"] not in lists), None)
    categories = [entry for entry in entries if entry["type"] == "categorical"]
    for entry in entries:
        entry["rows"] = entry.get("rows") or rows
    for entry in categories:  # the labels were the values themselves
        entry["prints"] = entry.get("prints") or list(
            map(value_print, entry["labels"][COMMON_CELLS])
        )
    singles = [entry["name"] for entry in categories if entry["name"] not in lists]
    profile["sketched"] = profile.get("sketched") or singles
    return metadata


def absent_file(model_dir: Path, name: str, summary: Callable[[], Summary]) -> bytes | None:
    """What stands for a file of the plan that came with a later release. Else None."""
    contents = {
        "vocabularies.parquet": lambda: values_file({}),
        "counts.npz": lambda: CarriedCounts(summary()["rows"]).to_bytes(),
        "learned_rows.npz": lambda: samples_file([]),
    }
    return contents[name]() if name in contents and not (model_dir / name).exists() else None


def with_rare_cases(plan: Plan) -> Statistics:
    """The statistics as a warm start needs them: with the flags of the rare cases.

    The model itself must not get the flags, as it scores every case with a row of its own.
    """
    if len(plan.statistics.rarely_missing):
        return plan.statistics
    from widedeep.model.features.rare_cases import rare_cases  # these import TensorFlow
    from widedeep.model.features.reader import FeatureReader

    reader = FeatureReader(plan.config)
    sample = reader.from_examples(np.array(plan.sample, object))
    return replace(
        plan.statistics,
        **rare_cases(reader, plan.statistics.vocabularies, sample, round(plan.counts.rows)),
    )


def unlisted_files(root: Path) -> list[str]:
    """Training's files in a model directory that has no list. In doubt, a file is the user's."""
    named = [root / name for name in ("model.json", "summary.json", *PLAN_FILES, STUDY_FILE)]
    found = (*named, *_weights(root), *_events(root / "tensorboard"), *_trials(root))
    return [path.relative_to(root).as_posix() for path in found if path.exists()]


def _weights(root: Path) -> Iterator[Path]:
    with suppress(*_UNREADABLE):
        run = json.loads((root / "model.json").read_bytes())
        for progress in (run["progress"], run.get("previous", {})):
            for kind in ("checkpoint", "best", "final"):
                if re.fullmatch(rf"{kind}-[-\d]+", name := progress.get(kind, "")):
                    yield from (root / "weights" / name).glob("*.npy")


def _events(logs: Path) -> Iterator[Path]:
    """Training opens two writers in a row, and the first has a tag that a callback's lacks."""
    for file in logs.glob("train/*"):
        if not (file.is_file() and (name := _EVENTS.fullmatch(file.name))):
            continue
        with open(file, "rb") as content:
            if b"examples_per_second" in content.read(4096):
                second = f"{name[1]}.{int(name[2]) + 1}.v2"
                yield file
                yield from (f for f in logs.glob("validation/*") if f.name.endswith(second))


def _trials(root: Path) -> Iterator[Path]:
    with suppress(*_UNREADABLE):
        for number in range(len(json.loads((root / STUDY_FILE).read_bytes())["trials"])):
            yield from (root / "tuning" / f"{kind}-{number}" for kind in ("trial", "repeat"))


def first_release_id(run: Run, weights: Mapping[str, np.ndarray], table_bits: int) -> str:
    """The id in the exports of 0.1.0, which covers only the schema and the weights' values."""
    later = {"fractions", "unwrap_items"}
    in_each = {"__all__": later}
    without: Any = {"features": in_each, "labels": in_each, "label": later, "weight": later}
    schema = schema_of(run.resolved).model_dump(exclude=without)
    digest = hashlib.sha256(json.dumps([schema, table_bits]).encode())
    for name in sorted(weights, key="{}.npy".format):
        for piece in in_pieces(weights[name]):
            digest.update(piece.data)
    return digest.hexdigest()[:32]
