"""The threads that loops run on, and the one that each hands its long work to."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from threading import Event

from ksharp.runtime.loop import KEEP_ALIVE_S, Loop
from ksharp.runtime.ports import T


class HelperThread:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="ksharp-helper")

    def run(self, task: Callable[[], T], keep_alive: Callable[[], None]) -> T:
        future = self._executor.submit(task)
        try:
            while wait([future], KEEP_ALIVE_S).not_done:
                keep_alive()
        finally:
            # Recovery must not begin while the task can still touch the sink.
            wait([future])
        return future.result()


@contextmanager
def running(loops: Sequence[Loop], stop: Event) -> Iterator[None]:
    """Run each loop on a thread while the block runs. A failure sets `stop`, and is raised."""
    with ThreadPoolExecutor(len(loops), thread_name_prefix="ksharp-loop") as threads:
        futures = [threads.submit(loop.run, stop) for loop in loops]
        for future in futures:
            future.add_done_callback(lambda _: stop.set())
        try:
            yield
        finally:
            stop.set()
    for future in futures:
        future.result()
