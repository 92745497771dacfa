"""A study's files. The model directory itself holds the best trial, and `tuning/` the rest."""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from widedeep.config import validate
from widedeep.core import WideDeepError, parse_stored
from widedeep.data.storage import locate, naming_failed_writes, remove
from widedeep.data.storage.scratch import remove_abandoned, scratch_target
from widedeep.trainer.run.model_dir import ModelDir
from widedeep.trainer.tuning.study import Study

START_AFRESH = (
    "To replace it, give --overwrite (in Python, overwrite=True). Or give a new --model_dir."
)


class StudyDir:
    """Hold the model directory's lock while using it."""

    def __init__(self, model: ModelDir) -> None:
        self.model, self._path = model, model.path / "tuning"
        self._file = self._path / "widedeep-study.json"

    def refuse_foreign(self) -> None:
        if self._file.is_file() or not self._path.exists():
            return
        if not (self._path.is_dir() and all(map(scratch_target, self._path.iterdir()))):
            raise WideDeepError(
                f"{self.model.path} holds {self._path.name}, which widedeep did not write. "
                "Give another --model_dir."
            )

    def read(self) -> Study | None:
        if not self._file.is_file():
            return None
        return parse_stored(
            self._file.read_bytes(),
            self._file,
            lambda values: validate(Study, values, str(self._file)),
            START_AFRESH,
        )

    def write(self, study: Study) -> None:
        locate(self._file.absolute()).write(study.model_dump_json(exclude_none=True).encode())

    def remove(self) -> None:
        self.remove_trials()
        remove(self._file)
        with suppress(OSError):  # it is missing, or not empty
            self._path.rmdir()

    def trial(self, number: int, repeat: bool = False) -> ModelDir:
        return ModelDir(self._path / f"{'repeat' if repeat else 'trial'}-{number}")

    def remove_trials(self, keep: Collection[ModelDir] = ()) -> None:
        kept = {folder.path for folder in keep}
        for path in set(self._path.glob("*")) - kept:
            if re.fullmatch(r"(trial|repeat)-\d+", path.name):
                for parent in (path, path / "weights"):
                    remove_abandoned(parent)
                ModelDir(path).clear()
                with suppress(OSError):  # it holds something of the user's
                    path.rmdir()

    def promote(self, number: int, shards: Collection[Path]) -> None:
        """Moves a trial into the model directory, if it is not there yet.

        The trial stays whole until its copy is, so after a kill it is enough to call this again.
        """
        trial = self.trial(number)
        if not (run := trial.read_run()):
            return
        self.model.clear(keep=shards)
        copy_plan(trial, self.model)
        self.model.write_summary(**trial.read_summary())
        scratch = shutil.ignore_patterns(".tmp-*")
        with naming_failed_writes(self.model.path):
            for name in ("weights", "tensorboard"):
                source, target = trial.path / name, self.model.path / name
                shutil.copytree(
                    source, target, ignore=scratch, copy_function=_copy_synced, dirs_exist_ok=True
                )
        self.model.write_run(run)
        trial.clear()


def _copy_synced(source: str, target: str) -> None:
    shutil.copyfile(source, target)
    with open(target, "rb") as file:
        os.fsync(file.fileno())


def copy_plan(source: ModelDir, target: ModelDir) -> None:
    """Copies what a run learns from the data before it trains, which all trials share."""
    target.write_statistics(source.read_statistics())
    target.write_profile(source.read_profile())
    target.write_sample(source.read_sample())
    if values := source.read_values():
        target.write_values(values)
    if counts := source.read_counts():
        target.write_counts(counts)
