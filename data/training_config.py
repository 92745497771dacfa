"""The config's `[model]` and `[train]` sections. Unset keys are chosen from the data."""

from pydantic import NonNegativeInt, PositiveInt

from widedeep.data.section import Section


class ModelConfig(Section):
    """The network's shape."""

    hidden_units: tuple[PositiveInt, ...] | None = None
    embedding_dim: PositiveInt | None = None


class TrainConfig(Section):
    """The training run."""

    batch_size: PositiveInt | None = None
    epochs: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    patience: NonNegativeInt = 3
    cache: bool = True
    seed: NonNegativeInt = 0
