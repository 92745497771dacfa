"""The config's `[events]` section: how a table of events becomes a recommender."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from widedeep.config.section import Section, Token

# The feature that holds a user's earlier items.
HISTORY = "history"
# The label of events that have none. It is 1 in every row.
CHOSEN = "chosen"
# Among a validation's figures, the `ranker_weight` that did best.
RANKER_WEIGHT = "ranker_weight"


class EventsConfig(Section):
    """A config with this section trains a recommender from a table of events.

    It needs no `[label]`. It always has two features: the item's column, and `history`, which holds
    the user's earlier items. `features.history.max_length` is the number of a user's last items
    that the model reads.

    The loss is that of a softmax over the catalogue, plus the label's own if there is a label. A
    recommender has one member, and cannot have target encodings, feature columns or
    `model.type = "wide"`. Several keys of `[model]` and `[train]` have other defaults for a
    recommender, which are given with each key.
    """

    user: Token
    """The column that names an event's user. `--user` sets it."""
    item: Token
    """The column that names an event's item. `--item` sets it."""
    time: Token
    """The column that has an event's time, as a date or a number. `--time` sets it."""
    user_kind: Literal["int64", "bytes"] | None = None
    """The type that holds a user's id in a `tf.Example`.

    Default: `int64` if all ids are whole numbers; otherwise `bytes`.
    """
    time_format: str | None = None
    """The format of the times, written as the `date_format` of a date feature is.

    Default: Inferred for each table. Times that are no dates are read as numbers.
    """
    user_features: tuple[str, ...] = ()
    """The features that the table `--users` gives. If none is listed, they are inferred."""
    item_features: tuple[str, ...] = ()
    """The features that the table `--items` gives. If none is listed, they are inferred."""
    repeats: bool | None = None
    """Whether an item that is in a user's history may be recommended to that user again.

    Default: `true` if at least a tenth of the positive events repeat an earlier item of their user.
    """
    negatives: Annotated[int, Field(ge=0, le=255)] | None = None
    """How many items are drawn at random for the ranker to compare with an event's own item.

    It is only for events without a label, which need at least 1.

    Default: 15; 0 if the events have a label.
    """
    softmax_items: Annotated[int, Field(ge=16, le=1 << 20)] | None = None
    """How many items the softmax of one training step compares.

    A smaller catalogue is used whole.

    Default: 2,048.
    """
    shortlist: Annotated[int, Field(ge=1, le=1000)] | None = None
    """How many items the ranker puts in order.

    The towers, a fast part of the network, score the whole catalogue. The ranker then scores only
    this many of their best items.

    Default: 50.
    """
    ranker_weight: NonNegativeFloat | None = None
    """What the ranker's logit is multiplied by, before it is added to the towers' score.

    With 0, the towers alone order the items.

    Default: Validation tries weights from 0.25 to 4, and keeps 0 unless one clearly raises NDCG.
    """

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if len({self.user, self.item, self.time}) < 3:
            raise ValueError("user, item and time must be three different columns")
        if self.item == HISTORY:
            raise ValueError(
                f"{HISTORY!r} is the name of the user's earlier items. Rename the column"
            )
        return self
