"""The role `evaluator`. The trainers validate, so it only shows their figures as they come."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from widedeep.core import WideDeepError, logger
from widedeep.trainer.cluster.link import patience_seconds
from widedeep.trainer.monitors.displays import metrics_text
from widedeep.trainer.stored.model_dir import ModelDir
from widedeep.trainer.stored.summary import validation_metrics

_POLL_SECONDS = 0.5


@contextmanager
def showing_validations(folder: ModelDir) -> Iterator[None]:
    shown: set[float] = set()

    def show() -> None:
        with suppress(WideDeepError):  # there is no summary before the first checkpoint
            for point in folder.read_summary()["curve"]:
                if point["step"] not in shown:
                    shown.add(point["step"])
                    text = metrics_text(validation_metrics(point))
                    logger.info("Step %s: validation %s", f"{point['step']:,}", text)

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            show()

    ended, watcher = threading.Event(), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    show()


def follow_directory(folder: ModelDir) -> None:
    """Waits for a trainer to come and go, and raises unless it has finished the run."""
    deadline = time.monotonic() + patience_seconds()
    while not (came := folder.is_in_use()) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    while folder.is_in_use():
        time.sleep(_POLL_SECONDS)
    if not ((run := folder.read_run()) and run.progress.final):
        what = "stopped before the end. See its message" if came else f"never came to {folder.path}"
        raise WideDeepError(f"The chief {what}.")
