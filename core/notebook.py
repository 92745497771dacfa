"""Shows the log in a Jupyter notebook, unless the user has given it somewhere else to go."""

import logging
import sys
import warnings


class _CellHandler(logging.Handler):
    def __init__(self, logger: logging.Logger) -> None:
        super().__init__()
        self._logger = logger

    @property
    def is_alone(self) -> bool:
        logger = self._logger
        return logger.handlers == [self] and not (logger.propagate and logging.root.handlers)

    def emit(self, record: logging.LogRecord) -> None:
        if self.is_alone and record.levelno >= logging.WARNING:
            print("warning:", self.format(record), file=sys.stderr, flush=True)
        elif self.is_alone:
            print(self.format(record), flush=True)  # a notebook shows stderr in red
        if not self._logger.propagate:
            _pass_to_root(record)


def log_to_notebook(logger: logging.Logger) -> None:
    """Also hides what dependencies print only there. Outside a kernel it does nothing."""
    ipython = sys.modules.get("IPython")
    if not hasattr(ipython and ipython.get_ipython(), "kernel"):
        return
    logging.getLogger("tensorflow").addFilter(_is_no_saving_note)
    # Optuna imports tqdm, which asks for ipywidgets. No bar of tqdm's is drawn.
    warnings.filterwarnings("ignore", "IProgress not found")
    if logger.handlers:
        return
    logger.addHandler(_CellHandler(logger))
    logger.setLevel(logger.level or logging.INFO)
    # TensorFlow gives the root logger a handler, which would print each line again.
    logger.propagate = False


def shows_in_notebook(logger: logging.Logger) -> bool:
    """Whether an INFO line would now be printed under a cell."""
    prints = any(isinstance(each, _CellHandler) and each.is_alone for each in logger.handlers)
    return prints and logger.isEnabledFor(logging.INFO)


def _is_no_saving_note(record: logging.LogRecord) -> bool:
    """In a kernel TensorFlow prints its INFO lines, three of them for each export."""
    return record.module != "builder_impl" or record.levelno > logging.INFO


def _pass_to_root(record: logging.LogRecord) -> None:
    """The root logger's files and the like still get what they would in a script."""
    for handler in logging.root.handlers:
        prints = getattr(handler, "stream", handler) in (sys.stdout, sys.stderr)
        if not prints and record.levelno >= max(logging.root.level, handler.level):
            handler.handle(record)
