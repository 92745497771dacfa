"""The exit statuses of the `widedeep` command. docs/production.md explains each."""

from enum import IntEnum


class ExitStatus(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    USER_ERROR = 2
    CHECK_FAILED = 3
    TOO_FEW_ROWS = 4
    # 128 plus the signal's number, as a shell reports it.
    INTERRUPTED = 130
    KILLED = 137
    TERMINATED = 143
