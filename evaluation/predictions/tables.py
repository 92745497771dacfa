"""Predictions as a table for each batch of a source, or as one DataFrame."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from widedeep.config import Overrides
from widedeep.core import Schema, Task, WideDeepError, default_task, task_of
from widedeep.core.cells import class_values
from widedeep.data.parallel import ordered_map
from widedeep.data.progress import with_progress
from widedeep.data.sources import Batch
from widedeep.evaluation.explanations.explainer import Explainer, strongest
from widedeep.evaluation.exported_model import SCORE_OUTPUTS, ExportedModel, checked_scores
from widedeep.evaluation.inputs import Names, batches_to_score

if TYPE_CHECKING:
    from widedeep.serving import Client


def local_predictions(
    batches: Iterator[Batch], model: ExportedModel, explain: int = 0
) -> Iterator[pa.Table]:
    """With `explain`, each row also gets that many of its strongest contributions."""
    tasks = dict(zip(model.labels, model.tasks, strict=True))
    explainer = Explainer(model) if explain else None

    def predict(batch: Batch) -> pa.Table:
        scores, added = model.score(batch.examples).outputs, {}
        if explainer:
            added = strongest(explainer.explain(batch.examples), explainer.columns, explain)
        return prediction_table(batch.kept, scores, tasks, added)

    return ordered_map(predict, with_progress(batches))


def served_predictions(
    batches: Iterator[Batch], client: "Client", schema: Schema | None, name: str
) -> Iterator[pa.Table]:
    """`batches` were encoded by `schema`, and one version that has it must answer them all."""
    version = None
    answers = ordered_map(lambda b: (b, client.predict(b.examples)), with_progress(batches))
    for batch, answer in answers:
        if answer.schema != schema:
            raise WideDeepError(f"{name} changed its features during the run. Run it again.")
        if version not in (None, answer.version):
            raise WideDeepError(
                f"{name} went from version {version} to {answer.version} during the run, and their "
                "scores do not compare. Run it again, or score the export itself with --model."
            )
        version = answer.version
        yield prediction_table(batch.kept, *_heads_in(answer, schema, len(batch), name))


def _heads_in(
    answer: dict[str, np.ndarray], schema: Schema | None, rows: int, model: str
) -> tuple[list[np.ndarray], dict[str, Task]]:
    """Each head's scores and its task."""
    output = next((key for key in SCORE_OUTPUTS if key in answer), None)
    if output is None:
        raise WideDeepError(f"{model} gives {list(answer)}, not probabilities or predictions.")
    scores = [checked_scores(answer[output], rows, output, model)]
    if not schema:
        return scores, {"": default_task(_classes_in(answer, scores[0]))}
    tasks = {label: task_of(each) for label, each in schema.by_label().items()}
    for label, task in list(tasks.items())[1:]:
        values = answer[schema.output_name(label, task.score_output)]
        scores.append(checked_scores(values, rows, task.score_output, model))
    return scores, tasks


def _classes_in(answer: dict[str, np.ndarray], scores: np.ndarray) -> list[str]:
    if scores.ndim == 1:
        return []
    for key in ("all_classes", "classes"):
        if key in answer and answer[key].shape == scores.shape:
            return [str(name) for name in answer[key][0]]
    return [str(index) for index in range(scores.shape[1])]


def prediction_table(
    kept: pa.Table,
    scores: Sequence[np.ndarray],
    tasks: Mapping[str, Task],
    added: Mapping[str, pa.Array] | None = None,
) -> pa.Table:
    """The kept columns, the first head's, and then, if there are several, each by its label."""
    heads = [_columns(*pair) for pair in zip(scores, tasks.values(), strict=True)]
    columns = dict(heads[0])
    for label, of_head in zip(tasks, heads, strict=True) if heads[1:] else ():
        columns |= {f"{label}/{name}": column for name, column in of_head.items()}
    columns |= added or {}
    if clash := [name for name in kept.column_names if name in columns]:
        reason = "the predictions have a column of that name"
        raise WideDeepError(f"Cannot keep {clash[0]!r}: {reason}.")
    return pa.table({name: kept[name] for name in kept.column_names} | columns)


def _columns(scores: np.ndarray, task: Task) -> dict[str, pa.Array | np.ndarray]:
    classes = {"prediction": pa.array(task.classes).take(scores.argmax(1))} if task.classes else {}
    return classes | task.score_columns(scores)


def prediction_frame(
    model: ExportedModel, data: Any, keep: Names, overrides: Overrides
) -> pd.DataFrame:
    """The columns of `predict`'s files, but with classes of the label's own type."""
    tables = local_predictions(batches_to_score(data, model, keep, overrides), model)
    frame = pa.concat_tables(tables, promote_options="permissive").to_pandas()
    for at, (label, schema) in enumerate(model.schema.by_label().items() if model.schema else ()):
        names = [f"{label}/prediction"] * (len(model.labels) > 1) + ["prediction"] * (at == 0)
        for name in names if schema.classes else ():
            frame[name] = frame[name].map(_typed_classes(schema))
    return _indexed(frame, data)


def explanation_frame(
    model: ExportedModel, data: Any, label: str | None, class_name: Any, overrides: Overrides
) -> pd.DataFrame:
    """A column for each input, and then `baseline`."""
    explainer = Explainer(model, label, None if class_name is None else str(class_name))
    batches = with_progress(batches_to_score(data, model, (), overrides))
    found = [explainer.explain(batch.examples) for batch in batches]
    baseline = "baseline"
    while baseline in explainer.columns:
        baseline += "_"
    values = np.concatenate([np.column_stack([each.by_column, each.baseline]) for each in found])
    return _indexed(pd.DataFrame(values, columns=[*explainer.columns, baseline]), data)


def _typed_classes(schema: Schema) -> dict[str, Any]:
    if {name.lower() for name in schema.classes} == {"false", "true"}:
        return {name: name.lower() == "true" for name in schema.classes}
    values = schema.classes if schema.label.kind == "bytes" else class_values(schema)
    return dict(zip(schema.classes, values, strict=True))


def _indexed(frame: pd.DataFrame, data: Any) -> pd.DataFrame:
    return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame
