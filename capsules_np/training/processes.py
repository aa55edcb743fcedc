"""A process behind each thread, so that shards need not queue for one interpreter.

Python runs one thread at a time between calls to NumPy, and a small shard is largely such calls.
The arithmetic is the same in a process, so the result is too, bit for bit.
"""

import math
import multiprocessing
import signal
import sys
import threading
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from capsules_np._arrays import Array, Params
from capsules_np.papers.entry import Entry, Settings
from capsules_np.protocol import Differentiable, Outcome
from capsules_np.training.threads import keep_freed_memory

LONG_RUN = 10_000  # examples: a shorter run would not repay the processes' start
PARAMS = 0  # the shared copy that holds the weights; copy k holds child k's gradient
_SPAWN = multiprocessing.get_context("spawn")  # forking is unsafe once there are threads


def shards_at_once(settings: Settings, threads: int) -> int:
    return min(threads, math.ceil(settings.batch_size / settings.shard_size))


def worth_starting(entry: Entry, settings: Settings, examples: int, threads: int) -> bool:
    """In most models two threads seldom wait for each other, so processes need three to pay."""
    enough = 2 if entry.many_short_calls else 3
    return shards_at_once(settings, threads) >= enough and settings.epochs * examples >= LONG_RUN


class _Shared:
    """Several copies of the arrays, in memory that child processes can read and write.

    They are one allocation. Python then sees whether all of it fits in /dev/shm, which has only
    64 MB in Docker, and otherwise uses a temporary file. Several allocations can each pass that
    check, and together overflow, which kills the process.
    """

    def __init__(self, like: Params, copies: int) -> None:
        self.layout = np.dtype([(name, a.dtype, a.shape) for name, a in like.items()], align=True)
        self.memory = _SPAWN.RawArray("b", copies * self.layout.itemsize)

    def arrays(self, copy: int) -> Params:
        record = np.frombuffer(self.memory, self.layout)[copy : copy + 1]
        return {name: record[name][0, ...] for name in self.layout.names or ()}

    def write(self, copy: int, arrays: Params) -> None:
        for name, array in self.arrays(copy).items():
            array[...] = arrays[name]


def _serve(pipe: Any, model: Differentiable, shared: _Shared, number: int) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):  # these are for the parent, which saves the run
        signal.signal(stop, signal.SIG_IGN)
    keep_freed_memory()
    with threadpool_limits(1), np.errstate(all="ignore"), suppress(EOFError, ConnectionError):
        while True:  # until the parent ends, however it does
            *inputs, progress = pipe.recv()
            outcome, cache = model.loss_forward(shared.arrays(PARAMS), *inputs, progress=progress)
            pipe.send(outcome)
            shared.write(number, model.loss_backward(pipe.recv(), cache))
            del cache
            pipe.send(None)


class _Child:
    def __init__(self, model: Differentiable, shared: _Shared, number: int) -> None:
        self.number = number
        self.pipe, theirs = _SPAWN.Pipe()
        arguments = theirs, model, shared, number
        self.process = _SPAWN.Process(target=_serve, args=arguments, daemon=True)
        # A child would otherwise run the user's script again, from the top.
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            self.process.start()
        finally:
            sys.modules["__main__"] = script
            theirs.close()

    def ask(self, message: object) -> Any:
        try:
            self.pipe.send(message)
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            raise ChildProcessError("a helper process ended, perhaps for lack of memory") from None


class InProcesses:
    """A model whose two passes run in one of `count` child processes.

    The cache that it returns is the child, which holds the real cache until the backward pass.
    """

    def __init__(self, model: Differentiable, params: Params, count: int) -> None:
        self.model, self.shared, self.written = model, _Shared(params, 1 + count), Params()
        self.lock = threading.Lock()
        self.children: list[_Child] = []
        self.idle: list[_Child] = []

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, _Child]:
        with self.lock:
            if params is not self.written:  # the first shard of a new step
                self.shared.write(PARAMS, params)
                self.written = params
            if not self.idle:
                self.children.append(_Child(self.model, self.shared, 1 + len(self.children)))
                self.idle.append(self.children[-1])
            child = self.idle.pop()
        return child.ask((state, x, targets, progress)), child

    def loss_backward(self, dloss: float, cache: _Child) -> Params:
        cache.ask(dloss)
        grads = {name: g.copy() for name, g in self.shared.arrays(cache.number).items()}
        self.idle.append(cache)
        return grads

    def close(self) -> None:
        for child in self.children:
            child.process.kill()
            child.process.join()
