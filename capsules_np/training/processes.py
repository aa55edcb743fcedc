"""A process behind each thread, so that shards need not queue for one interpreter.

Python runs one thread at a time between calls to NumPy, and a small shard is largely such calls.
The arithmetic is the same in a process, so the result is too, bit for bit.
"""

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
from capsules_np.papers.entry import Settings
from capsules_np.protocol import Differentiable, Outcome
from capsules_np.training.threads import keep_freed_memory

LONG_RUN = 10_000  # examples: a shorter run would not repay the processes' start
_SPAWN = multiprocessing.get_context("spawn")  # forking is unsafe once there are threads


def worth_starting(settings: Settings, examples: int, threads: int) -> bool:
    """Two threads seldom queue, so processes would only cost them memory."""
    many = threads > 2 and settings.batch_size > 2 * settings.shard_size
    return many and settings.epochs * examples >= LONG_RUN


class _Shared:
    """Arrays like the given ones, in memory that a child process can read and write."""

    def __init__(self, like: Params) -> None:
        self.parts = {
            k: (a.shape, a.dtype, _SPAWN.RawArray("b", a.nbytes)) for k, a in like.items()
        }

    def arrays(self) -> Params:
        return {name: np.ndarray(*part) for name, part in self.parts.items()}

    def write(self, arrays: Params) -> None:
        for name, array in self.arrays().items():
            array[...] = arrays[name]


def _serve(pipe: Any, model: Differentiable, params: _Shared, grads: _Shared) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which saves the run
    keep_freed_memory()
    with threadpool_limits(1), np.errstate(all="ignore"), suppress(EOFError, ConnectionError):
        while True:  # until the parent ends, however it does
            *inputs, progress = pipe.recv()
            outcome, cache = model.loss_forward(params.arrays(), *inputs, progress=progress)
            pipe.send(outcome)
            grads.write(model.loss_backward(pipe.recv(), cache))
            del cache
            pipe.send(None)


class _Child:
    def __init__(self, model: Differentiable, params: _Shared) -> None:
        self.grads = _Shared(params.arrays())
        self.pipe, theirs = _SPAWN.Pipe()
        arguments = theirs, model, params, self.grads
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
    """To `Sharded`, this is the model. Its cache is the child that holds the real one."""

    def __init__(self, model: Differentiable, params: Params) -> None:
        self.model, self.shared, self.written = model, _Shared(params), Params()
        self.lock = threading.Lock()
        self.children: list[_Child] = []
        self.idle: list[_Child] = []

    def loss_forward(
        self, params: Params, state: Params, x: Array, targets: Array, *, progress: float = 1.0
    ) -> tuple[Outcome, _Child]:
        with self.lock:
            if params is not self.written:  # the first shard of a new step
                self.shared.write(params)
                self.written = params
            if not self.idle:
                self.children.append(_Child(self.model, self.shared))
                self.idle.append(self.children[-1])
            child = self.idle.pop()
        return child.ask((state, x, targets, progress)), child

    def loss_backward(self, dloss: float, cache: _Child) -> Params:
        cache.ask(dloss)
        grads = {name: g.copy() for name, g in cache.grads.arrays().items()}
        self.idle.append(cache)
        return grads

    def close(self) -> None:
        for child in self.children:
            child.process.kill()
            child.process.join()
