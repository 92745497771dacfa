"""Promotes in forked processes, each killed one change to the disk later than the last.

    python killed_promotions.py MODEL DATA SERVING_FOLDER

Each gets a copy of the serving folder, SERVING_FOLDER-N. It stops after the first that survives.
"""

import itertools
import os
import shutil
import signal
import sys

import pandas  # noqa: F401  (Arrow would import it in each fork)

from widedeep.api import promote
from widedeep.serving.runtime.library import library

CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree", "fcntl.flock"}


def kill_before(number, folder):
    seen, started = itertools.count(1), False

    def hook(event, arguments):
        nonlocal started
        # Opening files to read is a step too: the copy is loaded before it is published.
        started = started or (event == "os.mkdir" and str(arguments[0]).startswith(folder))
        is_step = event in CHANGES or (event == "open" and ".tmp-" in str(arguments[0]))
        if started and is_step and next(seen) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


if __name__ == "__main__":
    model, data, serving = sys.argv[1:]
    library()  # once, and not in each fork
    for step in itertools.count(1):
        to = shutil.copytree(serving, f"{serving}-{step}")
        if not (child := os.fork()):
            kill_before(step, to)
            os._exit(0 if promote(model=model, to=to, data=data).passed else 1)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)
