"""What an evaluation finds. `--json` prints these classes, field by field."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from widedeep.core import FORMAT_VERSION
from widedeep.core.schema import TaskName
from widedeep.metrics.comparison import Comparison, Decile, Difference, Measurement


@dataclass(frozen=True, kw_only=True)
class Popular(Measurement):
    """How the most popular items do as recommendations for the same users."""

    # The model's metrics less these.
    differences: dict[str, Difference]


@dataclass(frozen=True)
class Targets:
    """What a recommender was to find: each user's distinct later items."""

    users: int
    # Those of the users who have no history.
    new_users: int
    count: int
    # The targets that it cannot recommend, which count as misses.
    not_offered: int
    seen: int
    offered_items: int


@dataclass(frozen=True, kw_only=True)
class Slice(Comparison):
    """The rows that have one value, or range of values, in a column."""

    column: str
    value: str
    popular: Popular | None = None


@dataclass(frozen=True)
class Groups:
    column: str
    count: int
    # The groups for which GAUC and NDCG are undefined. Recall and MRR leave out those of NDCG.
    left_out: dict[str, int]
    rows_without_group: int


Level = Literal["stable", "too few rows", "moderate", "large"]


@dataclass(frozen=True)
class Change:
    """A statistic of a feature that has moved since training."""

    statistic: str
    before: float
    after: float
    level: Level


@dataclass(frozen=True)
class Drift:
    """How one feature differs from the rows that the model was trained on."""

    feature: str
    level: Level
    # The population stability index.
    shift: float
    missing_rate: float
    training_missing_rate: float
    unseen_rate: float
    training_unseen_rate: float
    # The value or range whose share moved most, with its share in training and now.
    largest_change: tuple[str, float, float]
    # The feature's own name. `feature` may add a part of it, as in "when (hour)".
    column: str = ""
    # Why it is not stable, the worst first.
    changes: Sequence[Change] = ()
    # What was not checked.
    note: str = ""


@dataclass(frozen=True)
class ScoreDrift:
    """How a label's scores differ from those of the validation rows in training."""

    label: str
    level: Level
    shift: float
    mean: float
    training_mean: float
    # The share of the rows in each of the cells that `edges` part.
    edges: Sequence[float]
    shares: Sequence[float]
    training_shares: Sequence[float]


@dataclass(frozen=True, kw_only=True)
class DataDrift:
    """How some data differs from the rows that a model was trained on."""

    model: str
    # None for data in memory.
    data: str | None
    rows: int
    # Fewer than `rows` if they come in requests, whose rows are alike.
    independent_rows: int
    # The names of the features that have moved, the worst first.
    drifted: list[str]
    features: Sequence[Drift]
    # Empty if the export holds no counts of its scores.
    scores: Sequence[ScoreDrift]

    def to_dict(self) -> Mapping[str, Any]:
        """Built-in types, ready for `json.dumps`."""
        return {"version": FORMAT_VERSION, **asdict(self)}


@dataclass(frozen=True)
class Importance:
    """How much `metric` rises when one feature is shuffled among `rows` rows."""

    feature: str
    metric: str
    increase: float
    interval: tuple[float, float] | None
    rows: int


@dataclass(frozen=True, kw_only=True)
class LabelEvaluation(Comparison):
    """One head, on the rows that have its label. If none has, every metric is undefined.

    A recommender's recommendations are a head too. Its rows are users, and its label is the item.
    """

    task: TaskName | Literal["recommend"]
    classes: Sequence[str]
    # The column.
    label: str
    threshold: float | None = None
    # The metrics that slices are shown with.
    headline: Sequence[str]
    groups: Groups | None = None
    lift: Sequence[Decile] = ()
    slices: Sequence[Slice] = ()
    importance: Sequence[Importance] = ()
    # For recommendations.
    popular: Popular | None = None
    targets: Targets | None = None

    @property
    def unit(self) -> str:
        """What `rows` counts."""
        return "users" if self.targets else "rows"


@dataclass(frozen=True, kw_only=True)
class ModelEvaluation(LabelEvaluation):
    """All heads of a model. The fields that it inherits are the first label's."""

    model: str
    baseline_model: str | None = None
    # None for data in memory.
    data: str | None = None
    # What gave a recommender's histories, if they are files.
    events: str | None = None
    weight: str | None = None
    # The share of the negatives of `sampled_label` that the rows were said to keep.
    sampled_negatives: float | None = None
    sampled_label: str | None = None
    drift: Sequence[Drift] = ()
    # Every label by its name in training, if the model has several.
    labels: Mapping[str, LabelEvaluation] = field(default_factory=dict)

    def by_label(self) -> Mapping[str, LabelEvaluation]:
        """`labels`, or else the only one."""
        return self.labels or {self.label: self}

    def to_dict(self) -> Mapping[str, Any]:
        """Built-in types, ready for `json.dumps`."""
        return {"version": FORMAT_VERSION, **asdict(self)}
