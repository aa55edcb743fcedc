"""Refusing a run that cannot fit in memory, before it starts to swap."""

import ctypes
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

from capsules_np._errors import InputError
from capsules_np.datasets.dataset import Dataset
from capsules_np.papers.entry import Settings
from capsules_np.protocol import Model, parameter_count
from capsules_np.training.processes import worth_starting
from capsules_np.training.threads import default_threads

INTERPRETER = 15_000_000  # a process with the package loaded, in floats
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_bytes() -> int:
    """The memory installed, or a container's limit if that is less."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        known = ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value << 10 if known else sys.maxsize
    limits = [Path(path).read_text().strip() for path in CONTAINER_LIMITS if Path(path).exists()]
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])


def training_bytes(model: Model, settings: Settings, data: Dataset, threads: int) -> int:
    """An estimate of a run's peak: the data, the parameters' copies, and the shards in flight."""
    batch = min(settings.batch_size, settings.limit or len(data.train), len(data.train))
    threads = min(threads, math.ceil(batch / settings.shard_size))
    examples = min(batch, threads * settings.shard_size)
    parameters = parameter_count(model)
    floats = (7 + threads) * parameters  # θ, m and v before and after a step, and the gradients
    if hasattr(model, "floats_per_example"):  # a user's own model need not say
        floats += examples * model.floats_per_example()
    if worth_starting(settings, settings.limit or len(data.train), threads):
        floats += threads * (2 * parameters + INTERPRETER)  # a gradient is copied twice on its way
    floats += 3 * batch * math.prod(data.image_shape)
    return 4 * floats + 2 * data.train.images.nbytes + data.test.images.nbytes


def fits(model: Model, settings: Settings, data: Dataset, threads: int | None) -> bool:
    """With a fifth to spare, as a run that is advised should."""
    needed = training_bytes(model, settings, data, threads or default_threads())
    return needed < 0.8 * machine_bytes()


def check_memory(
    model: Model,
    settings: Settings,
    data: Dataset,
    threads: int | None,
    remedy: Callable[[], str] = lambda: "use a smaller model, images, batch_size or threads",
) -> None:
    needed = training_bytes(model, settings, data, threads or default_threads())
    if needed > (available := machine_bytes()):
        raise InputError(
            f"this run would need about {needed / 1e9:,.1f} GB of memory, and the machine has "
            f"{available / 1e9:,.1f} GB; {remedy()}"
        )
