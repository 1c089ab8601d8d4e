"""Work on many files, on all cores and in bounded memory."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 16  # each holds a decoded photo, and more only wait for the interpreter's lock


def count_cores() -> int:
    """The cores to use. Schedulers and users limit them with OMP_NUM_THREADS."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    stream = iter(items)
    return iter(lambda: list(itertools.islice(stream, size)), [])


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], at_once: int = 8, turns: int = 4
) -> Iterator[Result]:
    """`map` in threads, which take `at_once` items at a time and stay at most `turns` ahead of the reader."""
    threads = min(count_cores(), MAX_THREADS)
    pool = ThreadPoolExecutor(threads)
    ahead: deque[Future[list[Result]]] = deque()
    try:
        for chunk in chunks(items, at_once):
            ahead.append(pool.submit(list, map(work, chunk)))
            if len(ahead) > turns * threads:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
