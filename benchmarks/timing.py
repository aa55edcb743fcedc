"""Clocks, and a process for each contestant, so that neither shares the other's memory."""

import multiprocessing
import platform
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from sides import Ours, Problem
from threadpoolctl import threadpool_info

from capsules_np.training.threads import keep_freed_memory, workers


def rate(work: Callable[[], float], seconds: float) -> float:
    """Repeat `work`, which returns how much it did, and return the amount a second."""
    start, done = time.perf_counter(), 0
    while not done or time.perf_counter() - start < seconds:
        done += work()
    return done / (time.perf_counter() - start)


def spread(values: list[float], digits: int = 0) -> str:
    """The median, and the range."""
    low, middle, high = (f"{f(values):,.{digits}f}" for f in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"


def peak_megabytes() -> float:
    """This process's peak, plus its helpers'. What they share is counted in each."""
    processes = [multiprocessing.current_process(), *multiprocessing.active_children()]
    if sys.platform == "linux":  # where getrusage would include the parent's peak
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
        return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # macOS: without the helpers


def describe_machine(threads: int) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next((x.split(": ")[1] for x in lines if "model name" in x), platform.processor())
    flops = product_rate(threads, 2) / 1e9
    kernels = "".join(
        f" ({lib['architecture']})" for lib in threadpool_info() if "architecture" in lib
    )
    return (
        f"{cpu}, {threads} threads, NumPy {np.__version__}{kernels}: {flops:.0f} GFLOP/s in float32"
    )


def product_rate(threads: int, seconds: float) -> float:
    """Floating-point operations a second, with a large matrix product on each thread."""
    a = np.ones((1500, 1500), np.float32)
    with workers(threads) as parallel:
        return rate(lambda: len(list(parallel(a.dot, [a] * threads))) * 2 * len(a) ** 3, seconds)


def print_table(rows: list[dict[str, str]]) -> None:
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(cells), "|")


def _serve(pipe, problem: Problem, threads: int, peer: tuple | None, changes) -> None:
    keep_freed_memory()  # it speeds PyTorch up too, so both sides get it
    with workers(threads) as parallel:
        if peer:
            _answer(pipe, peer[0](problem, threads, peer[1]))
        else:
            _answer(pipe, Ours(problem, parallel, **changes).in_processes(threads))


def _answer(pipe, side) -> None:
    for task, seconds in iter(pipe.recv, None):
        pipe.send((rate(getattr(side, task), seconds), peak_megabytes()))


@contextmanager
def contestant(problem: Problem, threads: int, peer=None, **changes):
    """Ours, or else a peer's (class, layout). Yields (task, seconds) -> (images/s, peak MB)."""
    context = multiprocessing.get_context("spawn")
    pipe, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, problem, threads, peer, changes))
    process.start()
    theirs.close()

    def measure(task: str, seconds: float) -> tuple[float, float]:
        pipe.send((task, seconds))
        return pipe.recv()

    try:
        yield measure
    finally:
        process.kill()
        process.join()


@contextmanager
def train_command(case: str, threads: int, images: int):
    """`capsules-np train`, paused between its epochs. Yields () -> the next epoch's images/s."""
    problem = Problem.of(case, images * 12 // 11)  # a twelfth is held out
    x, y = problem.digits.images, problem.digits.labels
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/data.npz", x_train=x, y_train=y, x_test=x[:64], y_test=y[:64])
        flags = f"--model {problem.name} --epochs 99 --threads {threads} --data data.npz".split()
        flags += ["--batch-size", str(problem.recipe.batch_size)]
        command = [sys.executable, "-m", "capsules_np", "train", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8", cwd=folder) as run:
            epochs = (line for line in run.stderr if "Epoch " in line)

            def epoch() -> float:
                start = time.perf_counter()
                run.send_signal(signal.SIGCONT)
                next(epochs)
                run.send_signal(signal.SIGSTOP)
                return images / (time.perf_counter() - start)

            try:
                epoch()  # the first includes starting up
                yield epoch
            finally:
                run.kill()
