"""What the models are measured against: the label, its classes and the example weight."""

from collections.abc import Sequence

import pyarrow as pa

from widedeep.core import TASKS, Field, Kind, Schema, WideDeepError, logger, normalize_name
from widedeep.data.cells import KIND_OF_TYPE
from widedeep.data.sources import Source
from widedeep.evaluation.exported_model import ExportedModel


def resolve_target(
    models: Sequence[ExportedModel], source: Source, label: str | None, weight: str | None
) -> Schema:
    """A schema without features. `label` and `weight` override the columns used in training."""
    model = models[0]
    ours = next((other.schema for other in models if other.schema), None)
    if label is not None:
        label_field = _field(source, label, ours.label.kind if ours else "float")
    elif ours:
        label_field = ours.label
    else:
        raise WideDeepError(f"{model.name} does not know its label. Name the column with --label.")

    weight_field = _field(source, weight, "float") if weight else None
    if weight is None and ours and ours.weight:
        if normalize_name(ours.weight.name) in map(normalize_name, source.columns):
            weight_field = ours.weight
        else:
            message = "%s has no column %r, the weight in training, so all rows count the same."
            logger.warning(message, source.name, ours.weight.name)

    task = model.task
    if ours and _is_numbered(model) and not _same_classes(model, ours):
        task = TASKS[ours.task](ours.classes)
    name, classes = task.schema_name, task.classes
    return Schema(task=name, classes=classes, features=(), label=label_field, weight=weight_field)


def class_order(model: ExportedModel, target: Schema) -> list[int]:
    """Which of the model's outputs is the probability of each of the target's classes."""
    if _same_classes(model, target):
        return [model.task.classes.index(name) for name in target.classes]
    if _is_numbered(model) and len(model.task.classes) == len(target.classes):
        message = "%s numbers its classes; they are taken to be %s, in that order."
        logger.warning(message, model.name, list(target.classes))
        return list(range(len(model.task.classes)))
    raise WideDeepError(
        f"The models cannot be compared: {model.name} predicts {model.task.classes or 'a value'}, "
        f"and the other {list(target.classes) or 'a value'}."
    )


def _same_classes(model: ExportedModel, schema: Schema) -> bool:
    return set(model.task.classes) == set(schema.classes)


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
