"""What an evaluation finds. `--json` prints these classes, field by field."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from widedeep.core import FORMAT_VERSION
from widedeep.core.schema import TaskName


@dataclass(frozen=True)
class Difference:
    """A change in a metric between two models on the same rows."""

    value: float
    # The paired 95% interval and two-sided p-value, or None where there are too few rows.
    interval: tuple[float, float] | None
    p_value: float | None


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One model's metrics on some rows. An undefined metric is None, and `undefined` says why."""

    rows: int
    metrics: dict[str, float | None] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Comparison(Measurement):
    """A measurement, with the baseline's and the model's difference from it if there is one."""

    # The positive class's share, or the mean value. None for a multiclass task.
    label_mean: float | None = None
    baseline: Measurement | None = None
    differences: dict[str, Difference] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Slice(Comparison):
    """The rows that have one value, or range of values, in a column."""

    column: str
    value: str


@dataclass(frozen=True)
class Groups:
    column: str
    count: int
    # For each ranking metric, the groups for which it is undefined.
    left_out: dict[str, int]
    rows_without_group: int


@dataclass(frozen=True)
class Drift:
    """How one feature differs from the rows that the model was trained on."""

    feature: str
    level: Literal["stable", "moderate", "large"]
    # The population stability index.
    shift: float
    missing_rate: float
    training_missing_rate: float
    unseen_rate: float
    training_unseen_rate: float
    # The value or range whose share moved most, with its share in training and now.
    largest_change: tuple[str, float, float]


@dataclass(frozen=True)
class Importance:
    """How much `metric` rises when one feature is shuffled among `rows` rows."""

    feature: str
    metric: str
    increase: float
    interval: tuple[float, float] | None
    rows: int


@dataclass(frozen=True, kw_only=True)
class Evaluation(Comparison):
    """The result of `evaluate`."""

    model: str
    baseline_model: str | None = None
    # None for data in memory.
    data: str | None = None
    task: TaskName
    classes: Sequence[str]
    label: str
    weight: str | None = None
    threshold: float | None = None
    # The metrics that slices are shown with.
    headline: Sequence[str]
    groups: Groups | None = None
    slices: Sequence[Slice] = ()
    drift: Sequence[Drift] = ()
    importance: Sequence[Importance] = ()

    def to_dict(self) -> Mapping[str, Any]:
        """Plain values, ready for `json.dumps`."""
        return {"version": FORMAT_VERSION, **asdict(self)}


@dataclass(frozen=True)
class Check:
    """One of the gate's checks."""

    name: str
    passed: bool
    detail: str
