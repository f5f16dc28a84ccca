"""Doing a job's tasks side by side, and giving their results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from countlens.job import Done, Job, Task


class Workers(NamedTuple):
    start: Callable[[Task], Callable[[], Done]]  # gives a function that waits for the result
    room: int  # for how many tasks at a time


@contextmanager
def local_workers(job: Job) -> Iterator[Workers]:
    """While one thread has its turn at the network, the others decode and draw."""
    threads = min(6, max(3, (os.cpu_count() or 1) // 2))
    pool = ThreadPoolExecutor(threads)
    try:
        yield Workers(lambda task: pool.submit(job.do, task).result, threads + 1)
    finally:
        pool.shutdown(cancel_futures=True)


def in_order[Item](started: Iterable[Callable[[], Item]], room: int) -> Iterator[Item]:
    """Draws from `started` no more than `room` ahead of the results, so that memory stays flat."""
    waiting: deque[Callable[[], Item]] = deque()
    for result in started:
        waiting.append(result)
        if len(waiting) >= room:
            yield waiting.popleft()()
    while waiting:
        yield waiting.popleft()()
