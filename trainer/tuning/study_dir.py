"""A study's files. The model directory itself holds the best trial, and `tuning/` the rest."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from widedeep.config import validate
from widedeep.core import WideDeepError, parse_stored
from widedeep.data.storage import naming_failed_writes
from widedeep.data.storage.scratch import remove_abandoned, scratch_target
from widedeep.trainer.stored.inventory import spare_names
from widedeep.trainer.stored.migrations import STUDY_FILE, migrate_run
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.run import Inputs, Run
from widedeep.trainer.stored.weights import DamagedWeights

# Dotted keys of the config, with their values.
Settings = dict[str, Any]
# The epoch of each validation, and its score as a loss.
Curve = list[tuple[float, float]]
START_AFRESH = (
    "To replace it, give --overwrite (in Python, overwrite=True). Or give a new --model_dir."
)


class Trial(BaseModel):
    """One config. A score is the watched metric on the validation rows, at the kept weights."""

    number: int
    # Its place among each searched key's values. The first trial has none.
    choices: dict[str, int] = {}
    state: Literal["unfinished", "finished", "pruned", "failed"] = "unfinished"
    score: float | None = None
    # With another seed. Only a trial that might be the best has one.
    repeat_score: float | None = None
    curve: Curve = []
    seconds: float = 0.0
    # How often it has been started since it last validated or stopped in good order.
    starts: int = 0
    error: str | None = None
    # What `train` would have warned of.
    warnings: list[str] = []


class Study(BaseModel):
    version: Literal[1] = 1
    # What a resumed study must share, beyond what a resumed run must.
    inputs: Inputs = {}
    # The first trial's run, once it has finished. The other trials take its choices.
    defaults: Run | None = None
    # The values of each searched key, kept so that a later release resumes in the same space.
    space: dict[str, list[Any]] = {}
    trials: list[Trial] = [Trial(number=0)]
    best: int = 0
    seconds: float = 0.0

    def settings(self, trial: Trial) -> Settings:
        return {key: self.space[key][index] for key, index in trial.choices.items()}


class StudyDir:
    """Hold the model directory's lock while using it."""

    def __init__(self, model: ModelDir) -> None:
        self.model, self._path = model, model.path / "tuning"
        self._file = model.path / STUDY_FILE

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
        if (content := self.model.files.read(STUDY_FILE)) is None:
            raise WideDeepError(f"{self._file} is damaged. {START_AFRESH}")

        def build(stored: dict[str, Any]) -> Study:
            if "defaults" in stored:
                migrate_run(stored["defaults"], self.model.path)
            return validate(Study, stored, str(self._file))

        return parse_stored(content, self._file, build, START_AFRESH)

    def write(self, study: Study) -> None:
        self.model.files.write(STUDY_FILE, study.model_dump_json(exclude_none=True).encode())

    def remove(self) -> None:
        self.remove_trials()
        self.model.files.remove([STUDY_FILE])

    def trial(self, number: int, repeat: bool = False) -> ModelDir:
        return ModelDir(self._path / f"{'repeat' if repeat else 'trial'}-{number}")

    def claim(self, trial: ModelDir) -> None:
        """Makes a trial's folder, and lists it as ours."""
        if not self._owns(trial):
            if os.path.lexists(trial.path):
                raise WideDeepError(
                    f"The next trial needs {trial.path}, which widedeep did not write. Move it, "
                    "and run the same command again."
                )
            self.model.files.add({f"tuning/{trial.path.name}": []})
        trial.path.mkdir(exist_ok=True)

    def remove_trials(self, keep: Collection[ModelDir] = ()) -> None:
        kept = {folder.path for folder in keep}
        for name in self.model.files.names("tuning/"):
            trial = ModelDir(self.model.path / name)
            if name == STUDY_FILE or trial.path in kept or not self._owns(trial):
                continue
            for parent in (trial.path, trial.path / "weights"):
                remove_abandoned(parent)
            trial.clear()
            trial.files.remove_if_empty()
            with suppress(OSError):  # it is missing, or holds something of the user's
                trial.path.rmdir()
            if not trial.path.exists():
                self.model.files.remove([], forget=[name])

    def _owns(self, trial: ModelDir) -> bool:
        is_listed = f"tuning/{trial.path.name}" in self.model.files.names()
        return is_listed and not trial.path.is_symlink()

    def promote(self, number: int, shards: Collection[Path]) -> None:
        """Moves a trial into the model directory, if it is not there yet.

        The trial stays whole until its copy is, so after a kill it is enough to call this again.
        """
        trial = self.trial(number)
        if not (self._owns(trial) and (run := trial.read_run())):
            return
        plan, summary = trial.read_plan(run), trial.read_summary()
        try:
            trial.checked_weights(trial.trained()[1].name)
        except DamagedWeights:
            raise WideDeepError(
                f"The best trial, {trial.path}, is damaged. {START_AFRESH}"
            ) from None
        self.model.clear(keep=shards)
        self.model.write_plan(plan)
        self.model.write_summary(summary)
        copies = self._place_weights(trial, run)
        copies |= {name: name for name in trial.files.names("tensorboard/")}
        checksums = trial.files.checksums()
        self.model.files.add({new: checksums.get(old, []) for old, new in copies.items()})
        with naming_failed_writes(self.model.path):
            for old, new in copies.items():
                if (trial.path / old).exists():
                    _copy_synced(trial.path / old, self.model.path / new)
        self.model.write_run(run)
        trial.clear()

    def _place_weights(self, trial: ModelDir, run: Run) -> dict[str, str]:
        """Gives the run's weights names that the user has not taken. Returns each file's place."""
        places = {}
        for progress in filter(None, (run.progress, run.previous)):
            for key, old in progress.weights.items():
                new = next(name for name in spare_names(old) if not self.model.has_weights(name))
                setattr(progress, key, new)
                for file in trial.files.names(f"weights/{old}/"):
                    places[file] = f"weights/{new}/{Path(file).name}"
        return places


def _copy_synced(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    with open(target, "rb") as file:
        os.fsync(file.fileno())
