"""A trial's config, with which `train` repeats it, and the run that `train` would plan from it."""

from widedeep.config import Config, defaults, override
from widedeep.model.spec import NetworkSpec
from widedeep.trainer.input.pipeline import WINDOW_ROWS, window_rows
from widedeep.trainer.input.split import MAX_FOLD_VALIDATION_ROWS, split_rows
from widedeep.trainer.run import auto_crosses, memory
from widedeep.trainer.run.launch import Prepared
from widedeep.trainer.run.model_dir import ModelDir, Run
from widedeep.trainer.tuning.space import search_space
from widedeep.trainer.tuning.study import Settings


class TrialConfigs:
    """Derives trials from `first`, the run of the defaults, without reading the data again."""

    def __init__(self, prepared: Prepared, first: Run, folder: ModelDir) -> None:
        self._prepared, self._first = prepared, first
        self._spec = NetworkSpec(first.resolved, folder.read_statistics())
        data = prepared.train, prepared.validation
        self._split = split_rows(prepared.config, self._spec.members, *data)

    def space(self) -> dict[str, list]:
        reader, split = self._spec.reader, self._split
        # Folds are validated on whole windows, whose length then depends on the batch size.
        has_odd_windows = window_rows(len(reader.numbers + reader.categories)) < WINDOW_ROWS
        is_sampled = split.folds and split.training.rows > MAX_FOLD_VALIDATION_ROWS
        return search_space(
            self._prepared.config,
            self._first.resolved,
            keeps_shape=self._prepared.warm_start is not None,
            keeps_batch_size=has_odd_windows and is_sampled,
        )

    def config(self, settings: Settings) -> Config:
        """It has the first trial's crosses and wide rate, and its members, which set the split."""
        first = self._first
        fixed = {
            "model.members": self._spec.members,
            "model.auto_crosses": False,
            "train.wide.learning_rate": first.resolved.train.wide.learning_rate,
        }
        crossed = auto_crosses.with_crosses(self._prepared.config, first.found_crosses)
        return override(crossed, fixed | settings)

    def run(self, config: Config) -> Run:
        """Raises if the model would not fit in memory."""
        first, statistics = self._first, self._spec.statistics
        warm_start = self._prepared.warm_start
        shaped = warm_start.inherit_shape(config) if warm_start else config
        features = {
            name: defaults.fill(feature, normalize=first.resolved.features[name].normalize)
            for name, feature in shaped.features.items()
        }
        sizes = [len(keys) for keys in statistics.vocabularies.values()]
        sizes += [f.hash_buckets or f.identity_buckets or 0 for f in features.values()]
        resolved = defaults.choose_settings(
            shaped.model_copy(update={"features": features}),
            self._split.training.rows,
            len(self._spec.reader.numbers),
            max(sizes),
        )
        memory.refuse_oversized(NetworkSpec(resolved, statistics))
        return Run(
            config=config,
            resolved=resolved,
            inputs=first.inputs,
            inference=first.inference,
            origin=first.origin,
        )
