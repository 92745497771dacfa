"""The `widedeep` command: picks a subcommand, parses its flags and reports mistakes.

Each subcommand is a module of `commands`. Its docstring is its help, `FLAGS` declares its
flags, and `run(*arguments, **flags)` does the work and may return an `ExitStatus`. It may
also have `check_spelling(argv)`, which sees the flags as they were typed.
"""

import codecs
import importlib
import inspect
import io
import logging
import os
import signal
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from types import ModuleType
from typing import Any

from absl import flags

from widedeep.cli.exit_status import ExitStatus
from widedeep.cli.flags import define
from widedeep.cli.init_process import leave_process_one
from widedeep.cli.startup import set_up_tensorflow
from widedeep.core import WideDeepError, printable, suggest
from widedeep.core.errors import escape

COMMANDS = {
    "example": "Write the census tables and their config into a folder",
    "init": "Infer a config from data and write it, commented, for editing",
    "convert": "Turn tables into shuffled TFRecord shards",
    "inspect": "Describe TFRecords, a model directory or an export",
    "train": "Train a model, or resume training",
    "import": "Make a model directory that scores as a trained Estimator does",
    "tune": "Search for the best settings, within a budget",
    "export": "Publish a trained model as the next SavedModel version",
    "evaluate": "Score an export on labelled data, or on later events",
    "drift": "Compare rows with a model's training rows, without labels",
    "promote": "Publish an export for serving if it passes the gate",
    "rollback": "Publish an earlier version again",
    "versions": "List a serving folder's versions, with their lineage",
    "predict": "Write a prediction for each row",
    "recommend": "Write each user's best items, from a table of events",
    "serve": "Serve SavedModels as TensorFlow Serving does",
}
HELP_FLAGS = {"-h", "--help"}


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, as a progress bar replaces the stream while it is drawn.
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + self.format(record), file=sys.stderr, flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # else the process is another program's
        leave_process_one()
    set_up_tensorflow()
    _escape_what_cannot_be_encoded()
    log, handler = logging.getLogger("widedeep"), _StderrHandler()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # absl gives the root logger a handler of its own
    try:
        with _flushing_output():
            return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        return ExitStatus.FAILURE
    except (WideDeepError, OSError) as error:
        print("error:", printable(str(error), keep="\n"), file=sys.stderr)
        return ExitStatus.USER_ERROR
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        return 128 + getattr(interrupt, "signal_number", signal.SIGINT)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = True


@contextmanager
def _flushing_output() -> Iterator[None]:
    """Raises if stdout cannot be written. Python would find that only at exit, and give 120."""
    try:
        yield
    finally:
        try:
            print(end="", flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise


def _escape_what_cannot_be_encoded() -> None:
    """Where stdout is ASCII, other characters are spelled out, and a config stays valid TOML."""

    def spell(error: Any) -> tuple[str, int]:
        return "".join(map(escape, error.object[error.start : error.end])), error.end

    codecs.register_error("widedeep.escape", spell)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="widedeep.escape")


def _dispatch(argv: list[str]) -> int:
    if not argv or argv[0] in {*HELP_FLAGS, "help"}:
        print("usage: widedeep COMMAND [flags]\n")
        print("\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()))
        print("\n`widedeep COMMAND --help` lists a command's flags.")
        return ExitStatus.SUCCESS
    name = argv[0]
    if name == "--version":
        print(version("widedeep"))
        return ExitStatus.SUCCESS
    if name not in COMMANDS:
        raise WideDeepError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")

    command = importlib.import_module(f"widedeep.cli.commands.{name}")
    values = define(getattr(command, "FLAGS", {}))
    if HELP_FLAGS & set(argv):
        print(_help(command, values))
        return ExitStatus.SUCCESS
    try:
        arguments = values(argv)[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname}", (f"--{flag}" for flag in values))
        raise WideDeepError(f"{name} does not support --{error.flagname}. {hint}") from None
    except flags.Error as error:
        raise WideDeepError(f"{error} See `widedeep {name} --help`.") from None
    try:
        inspect.signature(command.run).bind(*arguments, **values.flag_values_dict())
    except TypeError as error:
        raise WideDeepError(f"{name}: {error}, got {arguments}. See --help.") from None
    if hasattr(command, "check_spelling"):
        command.check_spelling(argv[1:])
    return command.run(*arguments, **values.flag_values_dict()) or ExitStatus.SUCCESS


def _help(command: ModuleType, values: flags.FlagValues) -> str:
    lines = [inspect.getdoc(command) or "", ""]
    for name in values:
        flag = values[name]
        text = flag.help.split(";\n")[0]  # absl appends a note to repeatable flags
        if flag.default not in (None, "", [], False):
            text += f" [default: {flag.default}]"
        lines += [f"  --{name}", textwrap.indent(textwrap.fill(text, 90), " " * 6)]
    return "\n".join(lines)
