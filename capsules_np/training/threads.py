"""Threads that share out pieces of work, each with a single-threaded BLAS.

A BLAS that threads by itself gains little on products as small as ours, stalls when another
program takes a core, and may add in another order on another number of cores.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from threadpoolctl import threadpool_limits

from capsules_np._arrays import Map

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


M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Have glibc reuse freed arrays. It affects the whole process, and changes no result.

    By default it hands each large array back to the system, which must then map and zero the same
    amount again on the next step.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
