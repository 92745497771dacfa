"""The config's `[train]` section. Unset keys are chosen from the data."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic.types import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from widedeep.config.section import Section, Token

# As `split_time` or `split_key`, it keeps that one from being inferred.
NO_SPLIT = "none"


class OptimizerConfig(Section):
    """How one part of the model learns.

    `[train.wide]`, `[train.deep]` and `[train.embeddings]` take the same keys. Gradients are summed
    over the batch, not averaged. In a table of weights or embeddings, every optimizer changes only
    the rows that the batch has read.
    """

    optimizer: Literal["ftrl", "adagrad", "adam"] | None = None
    """The rule by which the weights are updated.

    Default: `ftrl` for `wide`, `adam` for `deep`, and `adagrad` for `embeddings`. If you name an
    optimizer for `deep` but none for `embeddings`, the embeddings take the keys of `deep`, except
    `weight_decay`.
    """
    learning_rate: PositiveFloat | None = None
    """The step size. If you name no `optimizer`, its default is as follows.

    - For `wide` it is 0.004, or short trial runs choose it. Giving a rate skips those trials. A
      recommender has 0.1.
    - For `deep` it is 0.003. A recommender has 0.002, and 0.0002 in a warm start.
    - For `embeddings` it is 0.05. It is 0.2 for a model with `attend_to`, or if no vocabulary has
      over 1,000 values.
    - When training goes on from an Estimator, short trial runs choose the last two.

    If you name the `optimizer`, the rate starts from 0.1 for FTRL, 0.05 for Adagrad and 0.003 for
    Adam.

    Default: Depends on the section.
    """
    initial_accumulator: PositiveFloat | None = None
    """For FTRL and Adagrad, the value from which each weight's sum of squared gradients starts.

    A larger value makes the first steps smaller.

    Default: 1; 1,000 for the embeddings in a recommender's warm start.
    """
    l1: NonNegativeFloat = 0.0
    """For FTRL, the strength of the L1 penalty, which sets small weights to exactly 0."""
    l2: NonNegativeFloat = 0.0
    """For FTRL, the strength of the L2 penalty, which shrinks all weights."""
    weight_decay: NonNegativeFloat | None = None
    """For Adagrad and Adam, how fast the weights shrink, apart from the gradient as in AdamW.

    Each step multiplies the weights by `1 - learning_rate * weight_decay`. That applies to the
    table rows that the batch has read, and to every dense weight and bias of the section.

    If you name no `optimizer`, some models get another default than 0:

    - For `deep` it is 0.6 if the label has over two classes and there are up to 5,000 rows, except
      in a warm start or with `network=`.
    - For `embeddings` in a model with `attend_to`, it is 0.025, or 8 divided by the steps of an
      epoch if that is less. In a recommender's warm start it is 0.002.

    Default: 0 for most models.
    """


class TrainConfig(Section):
    """The batch size, when training stops, and which rows validate.

    Several defaults depend on the size of the data. A large table is one with over 200,000 training
    rows. A run may stall before it learns if it is a warm start, or if its model has `attend_to`,
    so such runs wait longer.
    """

    batch_size: Annotated[int, Field(ge=1, le=1 << 20)] | None = None
    """The number of rows in one step. Mirrored workers divide them among themselves.

    Default: 64 for up to 5,000 rows, 256 for up to 20,000, 512 for up to 200,000, and 1,024 for
    more.
    """
    epochs: PositiveInt | None = None
    """The most passes over the training rows. With `max_steps` too, the first one reached holds.

    Default: Early stopping decides, within 100 epochs or 5,000 steps, whichever is more. With
    `patience = 0`, it is 10.
    """
    max_steps: PositiveInt | None = None
    """The most steps to train for. With `epochs` too, the first one reached holds."""
    patience: NonNegativeInt | None = None
    """Training stops after this many validations in a row without a gain.

    The weights of the best validation are kept. 0 turns early stopping off, and keeps the last
    weights. If you give this key, then `min_gain` is 0.0001 and `stop_rise` is off, unless you give
    those too. A recommender's `min_gain` stays 0.002.

    Default: 6; 16 for up to 5,000 rows; 3 for a recommender. A large table waits for one epoch or
    800 steps, whichever is longer, but for 2 to 6 validations. If its run may stall, it waits for
    6.
    """
    stop_rise: PositiveFloat | None = None
    """Training also stops once `stop_metric` keeps worsening, and is this share beyond its best.

    It must have worsened three times in a row. With a `patience` of 16 or more it must have
    worsened six times, but three are enough once it is beyond its best by four times this share.

    Default: 0.001; 0.01 for up to 5,000 rows. If the run may stall, it is 0.01 for a large table,
    and otherwise off. It is off for a recommender, and if you give `patience`.
    """
    min_gain: NonNegativeFloat | None = None
    """The least improvement that counts as a gain for `patience`, as a share of the best value.

    The weights of a smaller improvement are still kept.

    Default: 0.0001; 0.002 for a recommender. A large table's loss must fall by 0.2% an epoch,
    unless its run may stall. So with a validation every half epoch, it is 0.001. It is never under
    0.0001.
    """
    stop_metric: str | None = None
    """What early stopping watches: `loss`, or any metric that `evaluate` prints.

    Examples are `auc`, `gauc` and `ndcg@5`, or `bought/auc` for a label other than the first. A
    recommender also takes `hit_rate@K` and `ndcg@K`, which are measured over the whole catalogue.

    Default: `loss`.
    """
    validate_every: PositiveInt | None = None
    """The number of steps between two validations.

    Default: About half an epoch, but from 48 to 2,000 steps. With under two rows for each numeric
    input, it may be as few as 8. A recommender validates about once an epoch, within 48 to 2,000
    steps.
    """
    validation_fraction: Annotated[float, Field(gt=0, le=0.5)] | None = None
    """The share of the rows that is held out for validation. It does not apply with `--eval`.

    Default: A tenth, but at most 100,000 rows. If the latest rows validate, a small table gives up
    to a fifth, to reach 500 rows. Otherwise, if there are several members, each skips its own share
    and is validated on it, so every row trains.
    """
    split_time: Token | None = None
    """A column of dates or numbers. The latest rows by this column validate.

    `--split_time` sets it. `"none"` keeps a column from being inferred. It cannot be given with
    `split_key`.

    Default: The column with the time of each row's event, if the data clearly has one.
    """
    split_key: Token | None = None
    """A column such as a patient's id. All rows with one value either train or validate.

    `--split_key` sets it. `"none"` keeps a column from being inferred. It cannot be given with
    `split_time`.

    Default: Inferred, if the label belongs to an entity that has several rows, or if rows are near
    copies.
    """
    average_steps: NonNegativeInt | None = None
    """The weights are averaged over about this many recent steps. 0 turns that off.

    It is the average that is validated and exported. Tables of over two million values are not
    averaged.

    Default: 500.
    """
    count_decay: Annotated[float, Field(ge=0, le=1)] | None = None
    """The least share of the earlier counts of values that a warm start keeps.

    The counts decide which values are in a vocabulary. A small update keeps more than this share:
    if the model has seen 30 days of rows, one more day reduces the old counts by 1/30. With 1,
    nothing is forgotten.

    Default: 0.7.
    """
    checkpoint_seconds: NonNegativeFloat | None = None
    """The time between two checkpoints, in seconds.

    Default: Chosen so that checkpoints take 2% of the time, but from 1 to 600.
    """
    cache: bool = True
    """Whether to keep the parsed rows in memory between epochs.

    They are kept only if they fit in half of the memory that the model leaves free.
    """
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """The seed of the first weights, of dropout, and of the order of the batches."""
    wide: OptimizerConfig = OptimizerConfig()
    """The optimizer of the wide side's weights."""
    deep: OptimizerConfig = OptimizerConfig()
    """The optimizer of the dense layers."""
    embeddings: OptimizerConfig = OptimizerConfig()
    """The optimizer of the embedding tables."""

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
