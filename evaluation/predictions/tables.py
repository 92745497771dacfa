"""A table of predictions for each batch of a source, from a local export or from a server."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from widedeep.core import TASKS, Schema, Task, WideDeepError, default_task, logger
from widedeep.data.parallel import ordered_map
from widedeep.data.sources import Batch, with_progress
from widedeep.evaluation.exported_model import SCORE_OUTPUTS, ExportedModel, checked_scores

if TYPE_CHECKING:
    from widedeep.serving import Client


def local_predictions(batches: Iterator[Batch], model: ExportedModel) -> Iterator[pa.Table]:
    def predict(batch: Batch) -> pa.Table:
        scores = model.score(batch.examples)[0]
        return prediction_table(batch.kept, scores, model.task)

    return ordered_map(predict, with_progress(batches))


def served_predictions(
    batches: Iterator[Batch], client: "Client", schema: Schema | None, name: str
) -> Iterator[pa.Table]:
    """`batches` were encoded by `schema`, so every version that answers must have it."""
    version = None
    answers = ordered_map(lambda b: (b, client.predict(b.examples)), with_progress(batches))
    for batch, answer in answers:
        if answer.schema != schema:
            raise WideDeepError(f"{name} changed its features during the run. Run it again.")
        if version not in (None, answer.version):
            message = "%s: version %d takes over from version %d."
            logger.warning(message, batch.locate(0), answer.version, version)
        version = answer.version
        output = next((key for key in SCORE_OUTPUTS if key in answer), None)
        if output is None:
            raise WideDeepError(f"{name} gives {list(answer)}, not probabilities or predictions.")
        scores = checked_scores(answer[output], len(batch), output, name)
        if schema:
            task = TASKS[schema.task](schema.classes)
        else:
            task = default_task(_classes_in(answer, scores))
        yield prediction_table(batch.kept, scores, task)


def _classes_in(answer: dict[str, np.ndarray], scores: np.ndarray) -> list[str]:
    if scores.ndim == 1:
        return []
    for key in ("all_classes", "classes"):
        if key in answer and answer[key].shape == scores.shape:
            return [str(name) for name in answer[key][0]]
    return [str(index) for index in range(scores.shape[1])]


def prediction_table(kept: pa.Table, scores: np.ndarray, task: Task) -> pa.Table:
    columns = task.score_columns(scores)
    if task.classes:
        columns = {"prediction": pa.array(task.classes).take(scores.argmax(axis=1))} | columns
    if clash := [name for name in kept.column_names if name in columns]:
        reason = "the predictions have a column of that name"
        raise WideDeepError(f"Cannot keep {clash[0]!r}: {reason}.")
    return pa.table({name: kept[name] for name in kept.column_names} | columns)
