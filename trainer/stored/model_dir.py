"""The model directory. `model.json` is replaced atomically, and names the current weights."""

import json
import os
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import filelock
import numpy as np

from widedeep.config import validate
from widedeep.core import StrPath, WideDeepError, parse_stored
from widedeep.data.events.learned import LearnedEvents
from widedeep.data.learned_rows import parse_samples, samples_file
from widedeep.data.shards.folders import remove_shards
from widedeep.data.storage import locate, naming_failed_writes, remove, require_local, staged
from widedeep.data.storage.scratch import scratch_target
from widedeep.model.feature_counts import FeatureProfile
from widedeep.model.statistics import Statistics, from_npz, to_npz
from widedeep.trainer.stored import migrations
from widedeep.trainer.stored.encodings import EncodingCounts
from widedeep.trainer.stored.inventory import INVENTORY_FILE, Inventory, spare_names
from widedeep.trainer.stored.plan import PLAN_FILES, CarriedCounts, Plan
from widedeep.trainer.stored.run import Progress, Run, Summary
from widedeep.trainer.stored.weights import ArrayRows, DamagedWeights, save_weights

if TYPE_CHECKING:
    from widedeep.trainer.step.rows import VariableRows

T = TypeVar("T")
_LOCK = "widedeep.lock"
_CROSSES = "with_crosses"
_REMEDY = "Restore it from a copy, or train afresh with --overwrite or in a new --model_dir."
# `model.json` is first, so that a directory which is cleared halfway holds no run.
_PROGRESS_FILES = ("model.json", "summary.json")
_OWN_FOLDERS = ("shards", "weights", "tensorboard")
_OWN_NAMES = (*_PROGRESS_FILES, *PLAN_FILES, f"{_CROSSES}.toml", *_OWN_FOLDERS)


class ModelDir:
    """Each file is written through `files`, which checks it on reading and knows it as ours."""

    def __init__(self, path: StrPath) -> None:
        self.path = require_local(path, "The model directory")
        self.shards = self.path / "shards"
        self.tensorboard = self.path / "tensorboard"
        self.files = Inventory(self.path, partial(migrations.unlisted_files, self.path))

    @staticmethod
    def is_at(path: StrPath) -> bool:
        """Whether training has begun at a local path."""
        local = locate(path).local
        return bool(local and any((local / name).is_file() for name in ("model.json", _LOCK)))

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
                    self.files.remove_if_empty()
                    remove(lock_file)
                    with suppress(OSError):
                        for folder in created:
                            folder.rmdir()
                raise

    def refuse_own_file(self, config: StrPath) -> None:
        for name in self._configs():
            is_given = Path(config).resolve() == (self.path / name).resolve()
            if is_given and self.files.is_unedited(name):
                raise WideDeepError(
                    f"--overwrite would remove {config}. Give a copy of it as --config."
                )

    def clear(self, keep: Collection[Path] = ()) -> None:
        """Removes what training wrote, but for the shards in the folders `keep`. Hold the lock.

        A config that the user has edited stays.
        """
        configs = self._configs()
        names = [*_PROGRESS_FILES, *self._plan_files(), *filter(self.files.is_unedited, configs)]
        names += self.files.names("weights/") + self.files.names("tensorboard/")
        self.files.remove(names, forget=configs)
        remove_shards(self.shards, keep)
        for folder in ("tensorboard/train", "tensorboard/validation", *_OWN_FOLDERS):
            with suppress(OSError):  # it is missing, or not empty
                (self.path / folder).rmdir()

    def _configs(self) -> list[str]:
        return self.files.names(_CROSSES)

    def _plan_files(self) -> list[str]:
        """What a run learns from the data before it trains."""
        others = (*_PROGRESS_FILES, *self._configs())
        return [name for name in self.files.names() if "/" not in name and name not in others]

    def _remove_leftovers(self) -> None:
        """The lock shows that whoever was writing the directory's own files is dead."""
        own = (*_OWN_NAMES, INVENTORY_FILE, *self.files.names())
        for folder in (self.path, self.shards, self.path / "weights"):
            for leftover in filter(scratch_target, list(folder.glob(".tmp-*"))):
                if folder != self.path or scratch_target(leftover) in own:
                    remove(leftover)

    def read_run(self) -> Run | None:
        file = self.path / "model.json"
        if not file.is_file():
            return None
        content = self._read(file.name, bytes)

        def build(stored: dict[str, Any]) -> Run:
            return validate(Run, migrations.migrate_run(stored, self.path), str(file))

        return parse_stored(content, file, build, _REMEDY)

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

    def has_weights(self, name: str) -> bool:
        """Whether the name is taken, by us or by the user."""
        return os.path.lexists(self.weights(name))

    def write_weights(self, name: str, weights: Mapping[str, "VariableRows | ArrayRows"]) -> None:
        with staged(self.weights(name)) as scratch:
            checksums = save_weights(weights, scratch)
            self.files.add({f"weights/{name}/{file}": [crc] for file, crc in checksums.items()})

    def checked_weights(self, name: str) -> list[Path]:
        """The files of some weights. It reads them all, and raises if one is damaged."""
        folder = f"weights/{name}/"
        if damaged := self.files.first_damaged(folder):
            raise DamagedWeights(damaged)
        listed = [self.path / file for file in self.files.checksums(folder)]
        return sorted(listed or self.weights(name).glob("*.npy"))

    def prune_weights(self, *progresses: Progress | None) -> None:
        """Removes the weights of ours that none of `progresses` names."""
        kept = {name for p in progresses if p for name in p.weights.values()}
        self.files.remove(f for f in self.files.names("weights/") if f.split("/")[1] not in kept)

    def write_plan(self, plan: Plan) -> None:
        """Writes all but its config, what was found and the probes, which `model.json` holds."""
        examples = [np.frombuffer(example, np.uint8) for example in plan.sample]
        files = {
            "statistics.npz": plan.statistics.to_bytes(),
            "profile.json": json.dumps([entry.model_dump() for entry in plan.profile]).encode(),
            "sample.npz": to_npz({"examples": examples, "folds": plan.sample_folds}),
            "vocabularies.parquet": plan.values,
            "counts.npz": plan.counts.to_bytes(),
            "learned_rows.npz": samples_file(plan.learned_rows),
        }
        if plan.config.target_encodings:
            files["encodings.npz"] = plan.encodings.to_bytes()
        files |= plan.events.files() if plan.events else {}
        for name, content in files.items():
            self._write(name, content)

    def read_plan(self, run: Run) -> Plan:
        sample, encodings = self._read("sample.npz", from_npz), EncodingCounts()
        if run.resolved.target_encodings:
            encodings = self._read("encodings.npz", EncodingCounts.from_bytes)
        return Plan(
            run.resolved,
            self.read_statistics(),
            [FeatureProfile(**entry) for entry in self._read("profile.json", json.loads)],
            [example.tobytes() for example in sample["examples"]],
            self._read("vocabularies.parquet", bytes),
            self._read("counts.npz", CarriedCounts.from_bytes),
            self._read("learned_rows.npz", parse_samples),
            run.found_crosses,
            run.probes,
            run.found_encodings,
            encodings,
            sample.get("folds", np.empty(0, np.int32)),
            LearnedEvents.read(self._read) if run.resolved.events else None,
        )

    def read_statistics(self) -> Statistics:
        return self._read("statistics.npz", Statistics.from_bytes)

    def write_config_with_crosses(self, text: str) -> Path:
        name = next(n for n in spare_names(_CROSSES, ".toml") if not os.path.lexists(self.path / n))
        self._write(name, text.encode())
        return self.path / name

    def write_summary(self, summary: Summary) -> None:
        self._write("summary.json", json.dumps({"version": 1, **summary}, indent=1).encode())

    def read_summary(self) -> Summary:
        return self._read("summary.json", json.loads)

    def _read(self, name: str, parse: Callable[[bytes], T]) -> T:
        content = self.files.read(name) or migrations.absent_file(
            self.path, name, self.read_summary
        )
        if content is not None:
            with suppress(ValueError, EOFError, zipfile.BadZipFile):  # it has no checksum
                return parse(content)
        raise WideDeepError(f"{self.path / name} is missing or damaged. {_REMEDY}")

    def _write(self, name: str, content: bytes) -> None:
        self.files.write(name, content)
