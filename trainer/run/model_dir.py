"""The model directory. `model.json` is replaced atomically, and names the current weights."""

import json
import re
import shutil
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import filelock
import numpy as np
from pydantic import BaseModel

from widedeep.config import Config, override, validate
from widedeep.config.crosses import CrossConfig
from widedeep.core import StrPath, WideDeepError, parse_stored
from widedeep.core.cells import missing_numbers
from widedeep.data.storage import locate, naming_failed_writes, remove, require_local
from widedeep.data.storage.scratch import scratch_target
from widedeep.model.layer_description import LayerDescription
from widedeep.model.statistics import FeatureProfile, Statistics, from_npz, to_npz
from widedeep.trainer.input.counts import CarriedCounts
from widedeep.trainer.run.origin import Origin

T = TypeVar("T")
_LOCK = "widedeep.lock"
_CROSSES = "with_crosses.toml"
_VALUES, _COUNTS = "vocabularies.parquet", "counts.npz"
_REMEDY = "Restore it from a copy, or train afresh with --overwrite or in a new --model_dir."
# `model.json` is first, so that a directory which is cleared halfway holds no run.
_OWN_FILES = (
    *("model.json", "summary.json", "statistics.npz", "profile.json", "sample.npz"),
    *(_VALUES, _COUNTS, _CROSSES),
)
_OWN_FOLDERS = ("shards", "weights", "tensorboard")
_OWN_NAMES = (*_OWN_FILES, *_OWN_FOLDERS)
# What training writes into those folders. A user's callback may write there too.
_OWN_ENTRIES = {
    "shards": r"[0-9a-f]{24}(\.source)?",
    "weights": r"(checkpoint|best|final)-\d+",
    "tensorboard/train": r"events\.out\.tfevents\..*",
    "tensorboard/validation": r"events\.out\.tfevents\..*",
}


class Progress(BaseModel):
    """How far training has come. `checkpoint`, `best` and `final` are folders under weights/."""

    step: int = 0
    checkpoint: str | None = None
    best: str | None = None
    best_step: int = 0
    best_loss: float | None = None  # or the stop metric, as a loss
    validations_since_best: int = 0
    curve: list[dict[str, Any]] = []
    # Steady training time, and the rows learned from in it.
    seconds: float = 0.0
    examples: int = 0
    # Set while the run is finished: the weights to export.
    final: str | None = None


class Run(BaseModel):
    """What `model.json` holds."""

    version: Literal[1] = 1
    config: Config  # as given, with the features inferred
    resolved: Config  # with every default chosen, so that a later release builds the same model
    inputs: dict[str, Any]  # what else a resumed run must share
    inference: int = 1  # the version of the rules by which `config` was inferred
    probes: list[dict[str, float]] = []
    found_crosses: list[CrossConfig] = []  # by `model.auto_crosses`; they are in `resolved` too
    layer: LayerDescription | None = None  # the user's own, in place of the block
    origin: Origin = Origin()
    progress: Progress = Progress()
    previous: Progress | None = None  # at the checkpoint before, in case the last is damaged


def _migrated(stored: dict[str, Any], origin: str) -> Run:
    run = validate(Run, stored, origin)
    data, features = run.resolved.data, run.resolved.features.values()
    matters = missing_numbers(data, "float") or any(f.column_type == "date" for f in features)
    if matters and "interpret_numbers" not in data.model_fields_set:
        # Its weights were learned from numbers as they came, such as -999 or 20240131.
        configs = (
            override(c, {"data.interpret_numbers": False}) for c in (run.config, run.resolved)
        )
        run.config, run.resolved = configs
    return run


class ModelDir:
    def __init__(self, path: StrPath) -> None:
        self.path = require_local(path, "The model directory")
        self.shards = self.path / "shards"
        self.tensorboard = self.path / "tensorboard"

    @staticmethod
    def is_at(path: StrPath) -> bool:
        """Whether training has begun at a local path."""
        return Path(path, "model.json").is_file() or Path(path, _LOCK).is_file()

    def is_in_use(self) -> bool:
        """Whether a trainer holds the lock."""
        if not (self.path / _LOCK).exists():
            return False
        try:
            with filelock.FileLock(self.path / _LOCK, timeout=0):
                return False
        except filelock.Timeout:
            return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other trainers out. A refused first run leaves nothing behind."""
        lock_file = self.path / _LOCK
        has_statistics = (self.path / "statistics.npz").exists()  # others write a model.json too
        if not lock_file.exists() and not (has_statistics and self.read_run()):
            for name in (*_OWN_NAMES, "checkpoint"):
                if (self.path / name).exists():
                    raise WideDeepError(
                        f"{self.path} holds {name}, which widedeep did not write. "
                        "Give another --model_dir."
                    )
        created = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        try:
            with naming_failed_writes(self.path):
                self.path.mkdir(parents=True, exist_ok=True)
                # `is_in_use` holds it for a moment.
                lock = filelock.FileLock(lock_file, timeout=0.2).acquire()
        except filelock.Timeout:
            raise WideDeepError(f"Another trainer is using {self.path}.") from None
        with lock:
            self._remove_leftovers()
            try:
                yield
            except (WideDeepError, OSError):
                if not (self.path / "model.json").exists():
                    self.clear()
                    remove(lock_file)
                    with suppress(OSError):
                        for folder in created:
                            folder.rmdir()
                raise

    def refuse_own_file(self, config: StrPath) -> None:
        """It may have been edited, and `clear` would remove it."""
        if Path(config).resolve() == (self.path / _CROSSES).resolve():
            raise WideDeepError(
                f"--overwrite would remove {config}. Give a copy of it as --config."
            )

    def clear(self, keep: Collection[Path] = ()) -> None:
        """Removes what training wrote, but for the shards in the folders `keep`. Hold the lock."""
        kept = {folder.name for folder in keep}
        for name in _OWN_FILES:
            remove(self.path / name)
        for folder, pattern in _OWN_ENTRIES.items():
            for entry in list((self.path / folder).glob("*")):
                shards = entry.read_text() if entry.suffix == ".source" else entry.name
                if re.fullmatch(pattern, entry.name) and shards not in kept:
                    remove(entry)
        for folder in (*_OWN_ENTRIES, *_OWN_FOLDERS):
            with suppress(OSError):  # it is missing, or not empty
                (self.path / folder).rmdir()

    def _remove_leftovers(self) -> None:
        """The lock shows that whoever was writing the directory's own files is dead."""
        for folder in (self.path, self.shards, self.path / "weights"):
            for leftover in filter(scratch_target, list(folder.glob(".tmp-*"))):
                if folder != self.path or scratch_target(leftover) in _OWN_NAMES:
                    remove(leftover)

    def read_run(self) -> Run | None:
        file = self.path / "model.json"
        if not file.is_file():
            return None
        return parse_stored(file.read_bytes(), file, lambda run: _migrated(run, str(file)), _REMEDY)

    def trained(self) -> tuple[Run, Path]:
        """The run, and the folder of its final weights, or else of its best so far."""
        run = self.read_run()
        if not run:
            raise WideDeepError(f"{self.path} is not a model directory: it holds no model.json.")
        if not (name := run.progress.final or run.progress.best):
            raise WideDeepError(f"{self.path} has no validated weights yet. Resume its training.")
        return run, self.weights(name)

    def write_run(self, run: Run) -> None:
        self._write("model.json", run.model_dump_json(indent=1, exclude_none=True).encode())

    def weights(self, name: str) -> Path:
        return self.path / "weights" / name

    def prune_weights(self, *progresses: Progress | None) -> None:
        """Removes the weights that none of `progresses` names."""
        kept = {name for p in progresses if p for name in (p.checkpoint, p.best, p.final)}
        for kind in ("checkpoint", "best", "final"):
            for folder in self.path.glob(f"weights/{kind}-*"):
                if folder.name not in kept:
                    shutil.rmtree(folder)

    def write_statistics(self, statistics: Statistics) -> None:
        self._write("statistics.npz", statistics.to_bytes())

    def read_statistics(self) -> Statistics:
        return self._read("statistics.npz", Statistics.from_bytes)

    def write_values(self, content: bytes) -> None:
        self._write(_VALUES, content)

    def read_values(self) -> bytes | None:
        """None if the model was trained before the vocabularies' values were kept."""
        return self._read(_VALUES, bytes) if (self.path / _VALUES).exists() else None

    def write_counts(self, counts: CarriedCounts) -> None:
        self._write(_COUNTS, counts.to_bytes())

    def read_counts(self) -> CarriedCounts | None:
        """None if the model was stored without them."""
        exists = (self.path / _COUNTS).exists()
        return self._read(_COUNTS, CarriedCounts.from_bytes) if exists else None

    def write_sample(self, examples: list[bytes]) -> None:
        """Keeps some Examples, on which an export is checked and its scores are counted."""
        records = [np.frombuffer(example, np.uint8) for example in examples]
        self._write("sample.npz", to_npz({"examples": records}))

    def read_sample(self) -> list[bytes]:
        records = self._read("sample.npz", from_npz)["examples"]
        return [record.tobytes() for record in records]

    def write_profile(self, profile: list[FeatureProfile]) -> None:
        self._write("profile.json", json.dumps([entry.model_dump() for entry in profile]).encode())

    def read_profile(self) -> list[FeatureProfile]:
        entries = self._read("profile.json", json.loads)
        return [FeatureProfile(**entry) for entry in entries]

    def write_config_with_crosses(self, text: str) -> Path:
        self._write(_CROSSES, text.encode())
        return self.path / _CROSSES

    def write_summary(self, **summary: Any) -> None:
        self._write("summary.json", json.dumps({"version": 1, **summary}, indent=1).encode())

    def read_summary(self) -> dict[str, Any]:
        return self._read("summary.json", json.loads)

    def _read(self, name: str, parse: Callable[[bytes], T]) -> T:
        try:
            return parse((self.path / name).read_bytes())
        except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile):
            raise WideDeepError(f"{self.path / name} is missing or damaged. {_REMEDY}") from None

    def _write(self, name: str, content: bytes) -> None:
        locate(self.path.absolute() / name).write(content)
