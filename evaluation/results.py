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

    differences: dict[str, Difference]
    """For each metric, the model's value minus that of the popular items."""


@dataclass(frozen=True)
class Targets:
    """What a recommender was to find: each user's distinct items in the later events."""

    users: int
    """The number of users who have a positive later event."""
    new_users: int
    """The number of those users who have no history."""
    count: int
    """The number of targets, over all users."""
    not_offered: int
    """The number of targets that are not in the catalogue. They count as misses."""
    seen: int
    """The number of targets that the model leaves out as seen already. They count as misses."""
    offered_items: int
    """The number of items in the catalogue."""


@dataclass(frozen=True, kw_only=True)
class Slice(Comparison):
    """The results on the rows that have one value, or one range of values, in a column."""

    column: str
    """The column's name."""
    value: str
    """The value or the range, as text. It may be `(missing)`, or `(other)` for the rarest."""
    popular: Popular | None = None
    """For a recommender, the results of the popular items on this slice."""


@dataclass(frozen=True)
class Groups:
    """The groups over which the ranking metrics were measured."""

    column: str
    """The column that names each row's group."""
    count: int
    """The number of groups."""
    left_out: dict[str, int]
    """For GAUC and for NDCG, the number of groups in which that metric is undefined.

    Recall and MRR leave out the same groups as NDCG.
    """
    rows_without_group: int
    """The number of rows with no value in the column. Each is a group of its own."""


Level = Literal["stable", "too few rows", "moderate", "large"]


@dataclass(frozen=True)
class Change:
    """A statistic of a feature that has moved since training."""

    statistic: str
    """What has moved, such as `missing`, `new values`, `commonest value` or `mean length`."""
    before: float
    """Its value in the training rows."""
    after: float
    """Its value in these rows."""
    level: Level
    """How far it has moved."""


@dataclass(frozen=True)
class Drift:
    """How one feature differs from the rows that the model was trained on."""

    feature: str
    """The feature's name, with any part of it, as in `when (hour)`."""
    level: Level
    """How far it has moved. With `too few rows`, the rows could not have shown a fault."""
    shift: float
    """The population stability index of its histogram. 0.1 is moderate, and 0.25 is large."""
    missing_rate: float
    """The share of these rows that have no value."""
    training_missing_rate: float
    """The share of the training rows that have no value."""
    unseen_rate: float
    """The share of these rows whose value is outside the vocabulary or the training range.

    For hashed ids, it is the share whose value is new.
    """
    training_unseen_rate: float
    """The same share in the training rows."""
    largest_change: tuple[str, float, float]
    """The value or range whose share moved most, its share in training, and its share now."""
    column: str = ""
    """The feature's name, without a part such as `(hour)`."""
    changes: Sequence[Change] = ()
    """Why the feature is not stable, the worst reason first."""
    note: str = ""
    """What was not checked, if anything."""


@dataclass(frozen=True)
class ScoreDrift:
    """How a label's scores differ from those of the validation rows in training."""

    label: str
    """The label's name."""
    level: Level
    """How far the scores have moved."""
    shift: float
    """The population stability index of the scores' histogram."""
    mean: float
    """The mean score of these rows."""
    training_mean: float
    """The mean score of the validation rows."""
    edges: Sequence[float]
    """The scores that divide the histogram's cells."""
    shares: Sequence[float]
    """The share of these rows in each cell."""
    training_shares: Sequence[float]
    """The share of the validation rows in each cell."""


@dataclass(frozen=True, kw_only=True)
class DataDrift:
    """How some data differs from the rows that a model was trained on."""

    model: str
    """The model's path."""
    data: str | None
    """The data's path. None for data in memory."""
    rows: int
    """The number of rows."""
    independent_rows: int
    """How many independent rows they are worth. It is fewer if they come in requests."""
    drifted: list[str]
    """The names of the features that have moved, the worst first."""
    features: Sequence[Drift]
    """The findings for every feature, the worst first."""
    scores: Sequence[ScoreDrift]
    """The findings for each label's scores. Empty if the export holds no counts of its scores."""

    def to_dict(self) -> Mapping[str, Any]:
        """Returns what `--json` prints: these fields, and the format's `version`, which is 1."""
        return {"version": FORMAT_VERSION, **asdict(self)}


@dataclass(frozen=True)
class Importance:
    """How much the error rises when one feature is shuffled."""

    feature: str
    """The feature's name."""
    metric: str
    """The metric that measures the error, such as `log_loss` or `rmse`."""
    increase: float
    """How much that metric rose."""
    interval: tuple[float, float] | None
    """The 95% interval of the rise, if it has one."""
    rows: int
    """The number of rows among which the feature was shuffled."""


@dataclass(frozen=True, kw_only=True)
class LabelEvaluation(Comparison):
    """One label's results, on the rows that have it. If no row has it, every metric is undefined.

    A recommender's recommendations count as a label too. Its rows are users, and its label is the
    item.
    """

    task: TaskName | Literal["recommend"]
    """The label's task, or `recommend` for recommendations."""
    classes: Sequence[str]
    """The label's classes, in the order of the outputs. Empty for a regression."""
    label: str
    """The label's column."""
    threshold: float | None = None
    """For a binary label, the score above which a row counted as positive."""
    headline: Sequence[str]
    """The names of the metrics that slices are shown with."""
    groups: Groups | None = None
    """The groups of the ranking metrics. None without a group."""
    lift: Sequence[Decile] = ()
    """For a binary label, each tenth of the rows, from the highest scores down."""
    slices: Sequence[Slice] = ()
    """The results on each value of each column of `slice`."""
    importance: Sequence[Importance] = ()
    """If it was asked for, an entry for each feature, the most important first."""
    popular: Popular | None = None
    """For recommendations, the results of the most popular items."""
    targets: Targets | None = None
    """For recommendations, the items that were to be found."""

    @property
    def unit(self) -> str:
        """What `rows` counts: `rows`, or for recommendations, `users`."""
        return "users" if self.targets else "rows"


@dataclass(frozen=True, kw_only=True)
class ModelEvaluation(LabelEvaluation):
    """The results of all of a model's labels. The fields that it inherits are the first label's."""

    model: str
    """The model's path."""
    baseline_model: str | None = None
    """The baseline's path, if there is one."""
    data: str | None = None
    """The data's path. None for data in memory."""
    events: str | None = None
    """The path of the events that gave a recommender's histories, if they are files."""
    weight: str | None = None
    """The column of the rows' weights, if one was used."""
    sampled_negatives: float | None = None
    """The share of the negative rows that the data was said to keep."""
    sampled_label: str | None = None
    """The label whose negative rows those are."""
    drift: Sequence[Drift] = ()
    """How each feature differs from the training rows, the worst first."""
    labels: Mapping[str, LabelEvaluation] = field(default_factory=dict)
    """If the model has several labels, the results of each, by its name in training."""

    def by_label(self) -> Mapping[str, LabelEvaluation]:
        """Returns the results of each label by its name, also if there is only one."""
        return self.labels or {self.label: self}

    def to_dict(self) -> Mapping[str, Any]:
        """Returns what `--json` prints: these fields, and the format's `version`, which is 1."""
        return {"version": FORMAT_VERSION, **asdict(self)}
