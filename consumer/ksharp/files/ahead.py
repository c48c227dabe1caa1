"""Work on a stream's next items on other threads, with the results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def ahead(
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> Iterator[Outcome]:
    """Like `map`. An error comes in its turn, so the threads change nothing but the speed."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Outcome]] = deque()
        for future in _submitted(pool, work, items):
            running.append(future)
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """For items that can only be made one after another: the next is made on another thread."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: next(items, None))
        while (item := future.result()) is not None:
            future = pool.submit(lambda: next(items, None))
            yield item


def _submitted(
    pool: ThreadPoolExecutor, work: Callable[[Item], Outcome], items: Iterable[Item]
) -> Iterator[Future[Outcome]]:
    try:
        for item in items:
            yield pool.submit(work, item)
    except Exception as error:
        failed: Future[Outcome] = Future()
        failed.set_exception(error)
        yield failed
