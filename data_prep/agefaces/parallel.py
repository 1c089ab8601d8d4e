"""Work on many files, on all cores and in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

MAX_THREADS = 16  # each holds a decoded photo, and more only wait for the interpreter's lock


def count_cores() -> int:
    """The cores to use. Schedulers and users limit them with OMP_NUM_THREADS."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return int(limit)
    return os.process_cpu_count() or 1


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], at_once: int = 8, turns: int = 4
) -> Iterator[Result]:
    """`map` in threads, which take `at_once` items at a time and stay at most `turns` ahead of the reader."""
    threads = min(count_cores(), MAX_THREADS)
    pool = ThreadPoolExecutor(threads)
    try:
        chunks = batched(items, at_once)
        for results in pool.map(lambda chunk: list(map(work, chunk)), chunks, buffersize=turns * threads):
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)
