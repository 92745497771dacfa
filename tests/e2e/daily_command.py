"""Stands for `widedeep` in the daily job, and signals the job at a chosen call.

    python daily_command.py JOB_PID ARGUMENTS...

SIGNAL_AT is `SIGNAL MODULE:FUNCTION`, with `+` appended for the moment after the call.
"""

import os
import pkgutil
import select
import signal
import sys

from widedeep.cli.main import main


def signal_at(job, name, place):
    module, _, path = place.removesuffix("+").partition(":")
    parent, _, attribute = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{parent}")
    original = getattr(owner, attribute)

    def signalling(*arguments, **keywords):
        setattr(owner, attribute, original)
        result = original(*arguments, **keywords) if place.endswith("+") else None
        if name == "SIGKILL":  # as when a node dies, it takes this command too
            os.kill(job, signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        # The job must pass the signal on. The pipe shows when it has arrived.
        reader, writer = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(writer)
        os.kill(job, signal.Signals[name])
        select.select([reader], [], [], 60)
        return result if place.endswith("+") else original(*arguments, **keywords)

    setattr(owner, attribute, signalling)


if __name__ == "__main__":
    if place := os.environ.get("SIGNAL_AT"):
        signal_at(int(sys.argv[1]), *place.split())
    sys.exit(main(sys.argv[2:]))
