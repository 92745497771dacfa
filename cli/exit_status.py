"""The exit statuses of the `widedeep` command."""

from enum import IntEnum


class ExitStatus(IntEnum):
    """A status, and in `meaning` a sentence for the manual."""

    meaning: str

    def __new__(cls, number: int, meaning: str = "") -> "ExitStatus":
        status = int.__new__(cls, number)
        status._value_, status.meaning = number, meaning
        return status

    SUCCESS = 0, "The command did its work, or `serve` stopped in good order after a signal."
    FAILURE = (
        1,
        "The command failed unexpectedly, the reader of its output closed the pipe, or `serve` "
        "had to stop with work still under way.",
    )
    USER_ERROR = (
        2,
        "A flag, the config, the data or a path is wrong, or a file could not be read or written. "
        "The message names the cause.",
    )
    CHECK_FAILED = 3, "`drift` found a feature that has moved, or `promote` refused the candidate."
    TOO_FEW_ROWS = 4, "`drift` had too few rows to judge any feature."
    INTERRUPTED = 130, "Ctrl-C (SIGINT) stopped the command. Training writes a checkpoint first."
    KILLED = (
        137,
        "SIGKILL ended the command, often for lack of memory. Training resumes from its last "
        "checkpoint.",
    )
    TERMINATED = 143, "SIGTERM stopped the command. Training writes a checkpoint first."
