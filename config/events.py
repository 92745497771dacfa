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
    """The first three name columns. Whatever else is unset is inferred, or chosen from the data."""

    user: Token
    item: Token
    time: Token
    user_kind: Literal["int64", "bytes"] | None = None
    # Unset, each file's times are read as a date feature's would be, or else as numbers.
    time_format: str | None = None
    # The features that the tables of users and of items give.
    user_features: tuple[str, ...] = ()
    item_features: tuple[str, ...] = ()
    # Whether the items of a user's history may be recommended again.
    repeats: bool | None = None
    # The items that the ranker compares with an event's own. 0 if the events have a label.
    negatives: Annotated[int, Field(ge=0, le=255)] | None = None
    # The items in a step's softmax. A smaller catalogue is used whole.
    softmax_items: Annotated[int, Field(ge=16, le=1 << 20)] | None = None
    # How many of the retrieved items the ranker orders, and what its logit is multiplied by.
    shortlist: Annotated[int, Field(ge=1, le=1000)] | None = None
    ranker_weight: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if len({self.user, self.item, self.time}) < 3:
            raise ValueError("user, item and time must be three different columns")
        if self.item == HISTORY:
            raise ValueError(
                f"{HISTORY!r} is the name of the user's earlier items. Rename the column"
            )
        return self
