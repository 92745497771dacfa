"""Where training shows how far it is: a bar on a terminal or in a notebook, or else log lines."""

import html
import math
import time
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from widedeep.core import logger, printable
from widedeep.core.notebook import shows_in_notebook
from widedeep.data.progress import REFRESHES_PER_SECOND, shows_on_terminal
from widedeep.trainer.stored.run import distinct_metrics

_SECONDS_BETWEEN_LINES = 2.0


def metrics_text(metrics: dict[str, float]) -> str:
    shown = distinct_metrics(metrics)
    return ", ".join(f"{printable(name)} {value:.4g}" for name, value in shown.items())


class Display(AbstractContextManager["Display"]):
    def __init__(self, limit: int, steps_per_epoch: int) -> None:
        self._limit, self._steps_per_epoch = limit, steps_per_epoch

    def restart(self, limit: int, steps_per_epoch: int) -> None:
        """The steps count from 0 again, as when the model trains afresh on all rows."""
        self._limit, self._steps_per_epoch = limit, steps_per_epoch

    def advance(self, step: int) -> None: ...

    def validated(self, step: int, text: str) -> None: ...

    def __exit__(self, *exception: object) -> None: ...


class _LogLines(Display):
    _last_line = 0.0

    def validated(self, step: int, text: str) -> None:
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            logger.info("Epoch %.1f, step %d: %s", step / self._steps_per_epoch, step, text)


class _TerminalBar(Display):
    def __enter__(self) -> Self:
        self._bar = Progress(
            TextColumn("Epoch {task.fields[epoch]:.1f}"),
            BarColumn(20),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            refresh_per_second=REFRESHES_PER_SECOND,
            redirect_stdout=False,
        )
        self._bar.start()
        self._task = self._bar.add_task("", total=self._limit, epoch=0.0)
        return self

    def advance(self, step: int) -> None:
        epoch = step / self._steps_per_epoch
        self._bar.update(self._task, total=self._limit, completed=step, epoch=epoch)

    def validated(self, step: int, text: str) -> None:
        self._bar.update(self._task, description=text)

    def __exit__(self, *exception: object) -> None:
        self._bar.stop()


class _NotebookBar(Display):
    """One output that is replaced as it goes. rich's bar would need ipywidgets."""

    def __enter__(self) -> Self:
        from IPython.display import display

        self._step, self._text, self._ended = 0, "", False
        self._started, self._drawn = time.monotonic(), -math.inf
        self._output = display(self._content(), raw=True, display_id=True)
        return self

    def advance(self, step: int) -> None:
        self._step = step
        if time.monotonic() - self._drawn > 1 / REFRESHES_PER_SECOND:
            self._draw()

    def validated(self, step: int, text: str) -> None:
        self._text = text
        self.advance(step)

    def __exit__(self, *exception: object) -> None:
        self._ended = exception[0] is None  # early stopping ends before the limit
        self._draw()

    def _draw(self) -> None:
        self._drawn = time.monotonic()
        self._output.update(self._content(), raw=True)

    def _content(self) -> dict[str, str]:
        elapsed = timedelta(seconds=int(time.monotonic() - self._started))
        line = f"Epoch {self._step / self._steps_per_epoch:.1f}, {elapsed}"
        line += f", {self._text}" if self._text else ""
        done = self._limit if self._ended else self._step
        bar = f'<progress value="{done}" max="{self._limit}"></progress>'
        # The classes keep MathJax from reading a label's dollar signs.
        markup = f'<div class="tex2jax_ignore mathjax_ignore">{bar} {html.escape(line)}</div>'
        return {"text/plain": line, "text/html": markup}


def training_display(limit: int, steps_per_epoch: int) -> Display:
    if shows_in_notebook(logger):
        return _NotebookBar(limit, steps_per_epoch)
    if shows_on_terminal():
        return _TerminalBar(limit, steps_per_epoch)
    return _LogLines(limit, steps_per_epoch)
