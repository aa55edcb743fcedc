"""Threads that share out pieces of work, each with a single-threaded BLAS.

A BLAS that threads by itself gains little on products as small as ours, stalls when another
program takes a core, and may add in another order on another number of cores.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
MAX_THREADS = 8  # by default: a default batch has little work for more


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


@contextmanager
def workers(threads: int | None = None) -> Iterator[Map]:
    """A `map` that runs on threads, and gives its results in order."""
    # Callers report a result that is not finite; NumPy's warnings would only bury the message.
    pool = ThreadPoolExecutor(
        threads or default_threads(), initializer=lambda: np.seterr(all="ignore")
    )
    with threadpool_limits(1, user_api="blas"):
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)
