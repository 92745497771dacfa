"""Threads that an event loop can give work to without waiting.

A ThreadPoolExecutor starts each thread inside `submit`, and waits until it runs. While other
threads hold the GIL, a burst of calls would stop the loop for seconds. Here a thread that takes a
job starts the next thread.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class WorkerThreads:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._jobs = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]()
        self._lock = threading.Lock()
        self._started = self._busy = 0

    def submit(self, job: Callable[[], T]) -> Future[T]:
        if not self._started:
            self._keep_one_free()
        self._jobs.put((result := Future[T](), job))
        return result

    def stop(self) -> None:
        """The threads end once they have run what was submitted."""
        self._jobs.put(None)

    def _keep_one_free(self, newly_busy: int = 0) -> None:
        with self._lock:
            self._busy += newly_busy
            if self._busy < self._started or self._started == self._limit:
                return
            self._started += 1
        try:
            threading.Thread(target=self._work, name="widedeep-client", daemon=True).start()
        except RuntimeError:  # the process may have no more threads, so jobs wait for those it has
            with self._lock:
                self._started -= 1
            if not newly_busy:
                raise

    def _work(self) -> None:
        while self._run_next():
            pass
        self.stop()  # for the next thread

    def _run_next(self) -> bool:
        if not (entry := self._jobs.get()):
            return False
        result, job = entry
        if result.set_running_or_notify_cancel():
            self._keep_one_free(newly_busy=1)
            try:
                result.set_result(job())
            except BaseException as error:
                result.set_exception(error)
            with self._lock:
                self._busy -= 1
        return True
