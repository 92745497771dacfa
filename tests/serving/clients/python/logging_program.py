"""A program that logs calls, and ends in many ways. Takes a target, a folder and a case."""

import multiprocessing
import os
import resource
import sys
import threading
import time
from pathlib import Path

from widedeep.serving import Client

TARGET, FOLDER, CASE = sys.argv[1:]
client = Client(TARGET, "m", log_to=FOLDER, timeout=60)


def call(name, rows=2):
    client.predict([{"x": x} for x in range(rows)], request_id=name)


def wait_until_written():
    """The first header is the last part of a write."""
    while not any(any(path.read_bytes()[:12]) for path in Path(FOLDER).glob(".*")):
        time.sleep(0.01)


def children():
    """Nobody closes the client, and the parent's first call is still queued at the first fork."""
    call("parent")
    if not (child := os.fork()):
        call("forked")
        sys.exit()
    for method in ("fork", "forkserver"):
        worker = multiprocessing.get_context(method).Process(target=call, args=[method])
        worker.start()
        worker.join()
    pool = multiprocessing.get_context("fork").Pool(2)
    pool.map(call, [f"pool {n}" for n in range(4)])
    pool.close()
    pool.join()
    os.waitpid(child, 0)
    call("parent again")


def held():
    """Keeps its file open until it is killed."""
    from widedeep.serving.clients.python.log import files

    files._OPEN_SECONDS = (600, 600)
    call("held")
    wait_until_written()
    print("written", flush=True)
    time.sleep(600)


def full():
    """No file can grow past 4 kB, so the large call's write fails halfway."""
    sys.dont_write_bytecode = True  # it would be cut short too
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    call("before")
    wait_until_written()
    call("large", rows=500)
    input()
    call("after")


def hung():
    from widedeep.serving.clients.python.log import writer

    writer._FLUSH_SECONDS = 0.2
    os.fsync = lambda _: threading.Event().wait()
    call("hung")


if __name__ == "__main__":
    {"children": children, "held": held, "full": full, "hung": hung}[CASE]()
