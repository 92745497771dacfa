"""The config's `[train]` section. Unset keys are chosen from the data."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic.types import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from widedeep.config.section import Section, Token

# As `split_time` or `split_key`, it keeps that one from being inferred.
NO_SPLIT = "none"


class OptimizerConfig(Section):
    """How one part of the model learns. Gradients are summed over the batch."""

    optimizer: Literal["ftrl", "adagrad", "adam"] | None = None
    learning_rate: PositiveFloat | None = None
    initial_accumulator: PositiveFloat | None = None
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.0
    # A step takes this times the learning rate off a weight, as a share of it.
    weight_decay: NonNegativeFloat | None = None


class TrainConfig(Section):
    """The training run."""

    batch_size: Annotated[int, Field(ge=1, le=1 << 20)] | None = None
    epochs: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    patience: NonNegativeInt | None = None
    # A run also stops once its loss keeps rising, and is this share above its best.
    stop_rise: PositiveFloat | None = None
    # A smaller gain than this share of the loss is kept, but does not renew the patience.
    min_gain: NonNegativeFloat | None = None
    # What early stopping watches: a metric as `evaluate` names it. Unset, it is the loss.
    stop_metric: str | None = None
    validate_every: PositiveInt | None = None
    validation_fraction: Annotated[float, Field(gt=0, le=0.5)] | None = None
    # Validate on the latest rows by a column, or on whole entities.
    split_time: Token | None = None
    split_key: Token | None = None
    average_steps: NonNegativeInt | None = None
    # A warm start keeps at least this share of its parent's counts of values.
    count_decay: Annotated[float, Field(ge=0, le=1)] | None = None
    checkpoint_seconds: NonNegativeFloat | None = None
    cache: bool = True
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    wide: OptimizerConfig = OptimizerConfig()
    deep: OptimizerConfig = OptimizerConfig()
    embeddings: OptimizerConfig = OptimizerConfig()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not {self.split_time, self.split_key} & {None, NO_SPLIT}:
            raise ValueError("give split_time or split_key, not both")
        for part in ("wide", "deep", "embeddings"):
            section = getattr(self, part)
            optimizer = section.optimizer or ("ftrl" if part == "wide" else None)
            if (section.l1 or section.l2) and optimizer != "ftrl":
                raise ValueError(f'{part}.l1 and {part}.l2 need {part}.optimizer = "ftrl"')
            if section.weight_decay and optimizer == "ftrl":
                raise ValueError(f"{part}.weight_decay does not apply to FTRL; give {part}.l2")
        return self
