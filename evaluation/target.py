"""What the models are measured against: each label with its classes, the weight and the group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from widedeep.core import (
    Field,
    Kind,
    Schema,
    Task,
    WideDeepError,
    logger,
    normalize_name,
    task_of,
)
from widedeep.data.cells import KIND_OF_TYPE
from widedeep.data.sources import Source, group_in
from widedeep.evaluation.exported_model import ExportedModel

# Another order of the classes is believed if it saves this much log loss, in all and as a share.
_CLEAR_SAVING, _CLEAR_GAIN = 8, 0.1


@dataclass(frozen=True)
class Target:
    """One label of the model."""

    # As in training. The schema has the column, which `--label` may change.
    name: str
    # It has no features.
    schema: Schema
    task: Task
    # Its place among the model's heads, then among the baseline's if that has it.
    heads: Sequence[int]
    has_column: bool = True


def resolve_targets(
    models: Sequence[ExportedModel], source: Source, label: str | None, weight: str | None
) -> list[Target]:
    """`label` and `weight` override the first label's column and the weight's."""
    ours = next((model.schema for model in models if model.schema), None)
    weight_field = _weight_field(ours, source, weight)
    if not models[0].schema:
        return [_foreign_target(models, source, label, weight_field)]

    learned, targets = models[0].schema.by_label(), []
    for head, (name, schema) in enumerate(learned.items()):
        field, task = schema.label, models[0].tasks[head]
        is_given = head == 0 and label is not None
        if is_given and label != name and label in learned:
            message = "--label is for the first head, so that of %r is measured against %r."
            logger.warning(message, name, label)
            field = learned[label].label
        elif is_given and label is not None:
            field = _field(source, label, field.kind)
        # A required column counts as present, so that reading reports its absence.
        has_column = len(learned) == 1 or is_given or _has_column(source, name)
        heads = [head, *(at for other in models[1:] for at in _heads_like(models[0], head, other))]
        targets.append(Target(name, _schema(task, field, weight_field), task, heads, has_column))
    if not any(target.has_column for target in targets):
        raise source.no_column(targets[0].name)
    return targets


def resolve_group(models: Sequence[ExportedModel], source: Source, group: str | None) -> str | None:
    """The column that is given, or else that of training, or else the data's own request id."""
    if group is not None:
        return group or None
    trained = trained_groups(models)
    for name in trained:
        if (found := group_in(source, name)) and _has_column(source, found):
            return found
    if trained:
        logger.warning(
            "%s has no column %r, the group in training, so there are no ranking metrics, and the "
            "intervals count each row as one draw.",
            *(source.name, trained[0]),
        )
    return group_in(source, None)


def trained_groups(models: Sequence[ExportedModel]) -> list[str]:
    return [model.schema.group.name for model in models if model.schema and model.schema.group]


def class_order(model: ExportedModel, head: int, target: Target) -> list[int]:
    """Which of a head's outputs is the probability of each of the target's classes."""
    own, wanted = model.tasks[head].classes, target.task.classes
    if set(own) == set(wanted):
        return [own.index(name) for name in wanted]
    if _is_numbered(model) and len(own) == len(wanted):
        message = "%s numbers its classes; they are taken to be %s, in that order."
        logger.warning(message, model.name, wanted)
        return list(range(len(own)))
    raise WideDeepError(
        f"The models cannot be compared on {target.name!r}: {model.name} predicts "
        f"{own or 'a value'}, and the other {wanted or 'a value'}."
    )


class ClassOrderCheck:
    """Refuses to match a model's numbered classes by position, if the rows contradict that."""

    def __init__(self, model: ExportedModel, target: Target) -> None:
        self._model, self._classes = model.name, target.task.classes
        # For each true class, the log loss of its rows if each output were that class's.
        self._losses = np.zeros((len(self._classes),) * 2)

    def add(self, probabilities: np.ndarray, labels: np.ndarray) -> None:
        np.add.at(self._losses, labels, -np.log(np.nan_to_num(probabilities).clip(1e-7)))

    def finish(self) -> None:
        from scipy.optimize import linear_sum_assignment  # slow to import

        classes, outputs = linear_sum_assignment(self._losses)
        as_given, best = self._losses.trace(), self._losses[classes, outputs].sum()
        if as_given - best > max(_CLEAR_SAVING, _CLEAR_GAIN * as_given):
            order = ", ".join(self._classes[at] for at in np.argsort(outputs))
            raise WideDeepError(
                f"{self._model} numbers its classes, and on these rows they behave as {order}, not "
                f"as {', '.join(self._classes)}. Train with label.classes in the first order."
            )


def _foreign_target(
    models: Sequence[ExportedModel], source: Source, label: str | None, weight: Field | None
) -> Target:
    """A model without a schema takes its label's name, kind and classes from the baseline."""
    model, baseline = models[0], models[-1]
    head = baseline.labels.index(label) if label in baseline.labels else 0
    ours = baseline.schema.by_label()[baseline.labels[head]] if baseline.schema else None
    if label is not None:
        field = _field(source, label, ours.label.kind if ours else "float")
    elif ours:
        field = ours.label
    else:
        raise WideDeepError(f"{model.name} does not know its label. Name the column with --label.")
    task = model.task
    if ours and _is_numbered(model) and set(task.classes) != set(ours.classes):
        task = task_of(ours)
    return Target(field.name, _schema(task, field, weight), task, [0, head][: len(models)])


def _heads_like(model: ExportedModel, head: int, other: ExportedModel) -> list[int]:
    """The head of `other` that has the same label, if there is one."""
    if (name := model.labels[head]) in other.labels:
        return [other.labels.index(name)]
    # Where there is no choice, the names do not matter.
    return [0] if head == 0 and (not other.schema or len(model.labels + other.labels) == 2) else []


def _weight_field(ours: Schema | None, source: Source, weight: str | None) -> Field | None:
    if weight is not None or not (ours and ours.weight):
        return _field(source, weight, "float") if weight else None
    if _has_column(source, ours.weight.name):
        return ours.weight
    message = "%s has no column %r, the weight in training, so all rows count the same."
    logger.warning(message, source.name, ours.weight.name)
    return None


def _schema(task: Task, label: Field, weight: Field | None) -> Schema:
    name, classes = task.schema_name, task.classes
    # No model reads these, so they keep every digit, whatever their kinds were in training.
    if not classes:
        label = label.model_copy(update={"fractions": True})
    if weight and weight.kind == "int64":
        weight = weight.model_copy(update={"fractions": True})
    return Schema(task=name, classes=classes, features=(), label=label, weight=weight)


def _has_column(source: Source, name: str) -> bool:
    return normalize_name(name) in map(normalize_name, source.columns)


def _is_numbered(model: ExportedModel) -> bool:
    """An Estimator without a label vocabulary calls its classes 0, 1, and so on."""
    return not model.schema and all(name == str(at) for at, name in enumerate(model.task.classes))


def _field(source: Source, name: str, kind_in_tables: Kind) -> Field:
    """A table's cells convert to any kind, but a record's kind is fixed."""
    if source.is_table:
        return Field(name=name, kind=kind_in_tables)
    for table, _ in source.chunks([name]):
        if (item_type := table[name].type.value_type) != pa.null():
            return Field(name=name, kind=KIND_OF_TYPE[item_type])
    raise source.no_column(name)
