"""Runs Arrow and NumPy work, which releases the GIL, on a few threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from widedeep.core import cpu_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], most_threads: int = 2
) -> Iterator[Result]:
    """Like `map`, but in parallel, and reading ahead by one item for each thread."""
    threads = min(most_threads, cpu_count())
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetched(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Reads the next item on another thread while the caller works on this one."""
    with reading_ahead(items, 1) as ahead:
        yield from ahead


@contextmanager
def reading_ahead(items: Iterator[Item], count: int) -> Iterator[Iterator[Item]]:
    """Yields the same items. From now on, another thread keeps `count` of them ready."""
    pool = ThreadPoolExecutor(1)
    coming = deque(pool.submit(next, items, None) for _ in range(count))

    def taken() -> Iterator[Item]:
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item

    try:
        yield taken()
    finally:
        pool.shutdown(cancel_futures=True)
