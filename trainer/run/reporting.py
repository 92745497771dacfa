"""Shows training as it goes: a progress bar on a terminal, lines elsewhere, and TensorBoard."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from widedeep.core import logger, printable
from widedeep.data.storage import naming_failed_writes

_SECONDS_BETWEEN_LINES = 2.0


def metrics_text(metrics: dict[str, float]) -> str:
    """The first label's metrics have two names, and are shown under the longer."""
    first = next((name.rpartition("/")[0] for name in metrics if "/" in name), None)
    shown = {name: value for name, value in metrics.items() if f"{first}/{name}" not in metrics}
    return ", ".join(f"{printable(name)} {value:.4g}" for name, value in shown.items())


class Reporter:
    """Reports nothing. Workers other than the chief use it."""

    def advance(self, step: int) -> None: ...

    def validated(self, point: dict[str, Any], examples_per_second: float) -> None: ...


class _ChiefReporter(Reporter):
    def __init__(self, bar: Progress, limit: int, steps_per_epoch: int, logs: Path) -> None:
        self._bar, self._steps_per_epoch = bar, steps_per_epoch
        self._task = bar.add_task("", total=limit, epoch=0.0)
        runs = ("train", "validation")
        self._logs = logs
        with naming_failed_writes(logs):
            self._writers = {run: tf.summary.create_file_writer(str(logs / run)) for run in runs}
        self._last_line = 0.0

    def advance(self, step: int) -> None:
        self._bar.update(self._task, completed=step, epoch=step / self._steps_per_epoch)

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
        self._bar.update(self._task, description=text)
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            logger.info("Epoch %.1f, step %d: %s", point["epoch"], point["step"], text)

    def close(self) -> None:
        with naming_failed_writes(self._logs):
            for writer in self._writers.values():
                writer.close()


# What TensorBoard's scalar dashboard looks for. `tf.summary.scalar` would import all of it.
_SCALAR = tf.compat.v1.SummaryMetadata(
    plugin_data={"plugin_name": "scalars"}, data_class="DATA_CLASS_SCALAR"
).SerializeToString()


@contextmanager
def reporting(limit: int, steps_per_epoch: int, logs: Path) -> Iterator[Reporter]:
    bar = Progress(
        TextColumn("Epoch {task.fields[epoch]:.1f}"),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not (sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)),
    )
    with bar, closing(_ChiefReporter(bar, limit, steps_per_epoch, logs)) as reporter:
        yield reporter
