"""A program that forks as a preloading web server does. It prints how each process fared.

Its arguments are a server's address and the cases to run. The model must double x into y.
"""

import gc
import json
import locale
import os
import signal
import sys
import threading
from collections import UserDict

from widedeep.core.dates import read_date
from widedeep.serving import Client

ADDRESS, *CASES = sys.argv[1:]


def connect():
    return Client(ADDRESS, "m", timeout=60, retries=0)


def outcome(client, calls=10):
    try:
        for x in range(1000 * os.getpid(), 1000 * os.getpid() + calls):
            if client.predict({"x": x})["y"].tolist() != [2 * x]:
                return "a wrong score"
    except Exception as error:
        return str(error)
    return "ok"


def in_children(work, count=3):
    children = []
    for _ in range(count):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            signal.alarm(30)
            os.write(writing, work().encode())
            os._exit(0)
        os.close(writing)
        children.append((child, reading))
    return [os.read(pipe, 1000).decode() or f"died: {os.waitpid(pid, 0)}" for pid, pipe in children]


def unused():
    client = connect()
    return in_children(lambda: outcome(client))


def used():
    with connect() as client:
        return [outcome(client, 1), *in_children(lambda: outcome(client)), outcome(client)]


def new():
    with connect() as client:
        return [outcome(client, 1), *in_children(lambda: outcome(connect())), outcome(client)]


def closed():
    with connect() as client:
        outcome(client, 1)
    return in_children(lambda: outcome(connect()))


def discarded():
    clients = [connect(), connect()]

    def discard():
        clients.pop().close()
        clients.clear()
        gc.collect()
        return "ok"

    return [*map(outcome, clients), *in_children(discard, 1), *map(outcome, clients)]


def busy():
    client, done, outcomes = connect(), threading.Event(), []

    def keep_scoring():
        while not done.is_set():
            outcomes.append(outcome(client, 1))

    outcome(client, 1)
    threads = [threading.Thread(target=keep_scoring) for _ in range(2)]
    for thread in threads:
        thread.start()
    outcomes += in_children(lambda: outcome(client, 2), 6)
    done.set()
    for thread in threads:
        thread.join()
    return outcomes


def with_a_thread_paused(start, work):
    """Does `work` in a child, while a thread that runs `start(pause)` is inside `pause`."""
    paused, done = threading.Event(), threading.Event()

    def pause():
        if not paused.is_set():
            paused.set()
            done.wait()

    thread = threading.Thread(target=start, args=[pause])
    thread.start()
    paused.wait()
    children = in_children(work, 1)
    done.set()
    thread.join()
    return children


def reading_keys():
    def score(pause):
        class Row(UserDict):
            def __iter__(self):
                pause()
                return super().__iter__()

        client.predict([Row(x=1)])

    client = connect()
    return with_a_thread_paused(score, lambda: outcome(client))


def reading_a_date():
    def read():
        return "ok" if read_date("02/01/2024", "%d/%m/%Y").day == 2 else "a wrong date"

    def read_slowly(pause):
        # strptime asks for the locale while it holds its lock.
        getlocale = locale.getlocale
        locale.getlocale = lambda *category: pause() or getlocale(*category)
        read()

    read()
    return with_a_thread_paused(read_slowly, read)


def held():
    """The test holds the second request at the server, and then writes a line."""
    client, outcomes = connect(), []
    outcome(client, 1)
    thread = threading.Thread(target=lambda: outcomes.append(outcome(client, 1)))
    thread.start()
    sys.stdin.readline()
    children = in_children(lambda: outcome(client), 1)
    thread.join()
    return children + outcomes


if __name__ == "__main__":
    print(json.dumps({case: sorted(set(globals()[case]())) for case in CASES}))
