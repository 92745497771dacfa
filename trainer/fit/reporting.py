"""Shows training as it goes: to the user, and to TensorBoard."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import tensorflow as tf

from widedeep.data.storage import naming_failed_writes
from widedeep.trainer.monitors.displays import Display, metrics_text, training_display
from widedeep.trainer.stored.model_dir import ModelDir


class Reporter:
    """Reports nothing. Workers other than the chief use it."""

    def advance(self, step: int) -> None: ...

    def restart(self, limit: int, steps_per_epoch: int) -> None: ...

    def validated(self, point: dict[str, Any], examples_per_second: float) -> None: ...


class _ChiefReporter(Reporter):
    def __init__(self, display: Display, folder: ModelDir) -> None:
        self._display = display
        runs = ("train", "validation")
        self._logs = logs = folder.tensorboard
        existing = set(logs.glob("*/*"))
        with naming_failed_writes(logs):
            self._writers = {run: tf.summary.create_file_writer(str(logs / run)) for run in runs}
        # TensorFlow names the files, and a user's callback may write others beside them.
        fresh = {file for run in runs for file in (logs / run).glob("events.*")} - existing
        folder.files.add({file.relative_to(folder.path).as_posix(): [] for file in fresh})

    def advance(self, step: int) -> None:
        self._display.advance(step)

    def restart(self, limit: int, steps_per_epoch: int) -> None:
        self._display.restart(limit, steps_per_epoch)

    def validated(self, point: dict[str, Any], examples_per_second: float) -> None:
        metrics = {}
        for key, value in (point | {"train_examples_per_second": examples_per_second}).items():
            run, _, metric = key.partition("_")
            if run in self._writers:
                with naming_failed_writes(self._logs), self._writers[run].as_default():
                    tf.summary.write(metric, tf.constant(value), point["step"], _SCALAR)
            if run == "validation":
                metrics[metric] = value
        text = f"validation {metrics_text(metrics)}; {examples_per_second:,.0f} examples/s"
        self._display.validated(point["step"], text)

    def close(self) -> None:
        with naming_failed_writes(self._logs):
            for writer in self._writers.values():
                writer.close()


# What TensorBoard's scalar dashboard looks for. `tf.summary.scalar` would import all of it.
_SCALAR = tf.compat.v1.SummaryMetadata(
    plugin_data={"plugin_name": "scalars"}, data_class="DATA_CLASS_SCALAR"
).SerializeToString()


@contextmanager
def reporting(limit: int, steps_per_epoch: int, folder: ModelDir) -> Iterator[Reporter]:
    with (
        training_display(limit, steps_per_epoch) as display,
        closing(_ChiefReporter(display, folder)) as reporter,
    ):
        yield reporter
