"""A trial's config, with which `train` repeats it, and the plan that `train` would make of it."""

from dataclasses import replace

from widedeep.config import CategoricalConfig, Config, defaults, override
from widedeep.trainer.input.batches import WINDOW_ROWS, window_rows
from widedeep.trainer.input.split import MAX_FOLD_VALIDATION_ROWS, Split
from widedeep.trainer.plan.found import with_found
from widedeep.trainer.resolve import Resolved
from widedeep.trainer.stored.plan import Plan
from widedeep.trainer.stored.run import Run
from widedeep.trainer.tuning.space import search_space
from widedeep.trainer.tuning.study_dir import Settings


def trial_space(job: Resolved, first: Run, split: Split) -> dict[str, list]:
    """`first` is the run of the defaults."""
    # Folds are validated on whole windows, whose length then depends on the batch size.
    has_odd_windows = window_rows(split.reader) < WINDOW_ROWS
    is_sampled = split.folds and split.training.rows > MAX_FOLD_VALIDATION_ROWS
    keeps = {"keeps_shape": bool(job.parent), "keeps_batch_size": has_odd_windows and is_sampled}
    return search_space(job.config, first.resolved, **keeps)


def trial_config(config: Config, first: Run, settings: Settings) -> Config:
    """It has what the first trial found, its wide rate, and its members, which set the split."""
    fixed = {
        "model.members": first.resolved.model.members,
        "model.auto_crosses": False,
        "train.wide.learning_rate": first.resolved.train.wide.learning_rate,
    }
    return override(
        with_found(config, first.found_crosses, first.found_encodings), fixed | settings
    )


def trial_plan(job: Resolved, first: Plan, split: Split) -> Plan:
    """The `first` trial's plan with the defaults of `job.config`. It reads no data."""
    config = job.parent.inherit_shape(job.config) if job.parent else job.config
    normalized = {
        name: defaults.fill(config.features[name], normalize=feature.normalize)
        for name, feature in first.config.features_of(CategoricalConfig).items()
    }
    first = first.with_first_encodings(len(config.target_encodings))
    planned = {
        key: getattr(first.config, key) for key in ("label", "other_labels", "target_encodings")
    }
    config = config.model_copy(update={"features": {**config.features, **normalized}, **planned})
    sizes = split.final.training.rows, len(split.reader.numbers), first.statistics.vocabularies
    config = defaults.choose_settings(config, *sizes, is_fresh=not job.parent)
    return replace(first, config=config, found_crosses=[], probes=[])
