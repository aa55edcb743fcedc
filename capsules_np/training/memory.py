"""Refusing a run that cannot fit in memory, before it starts to swap."""

import math
import os
import sys

from capsules_np._errors import InputError
from capsules_np.datasets.dataset import Dataset
from capsules_np.papers.catalogue import entry_for
from capsules_np.papers.entry import Settings
from capsules_np.protocol import Model, parameter_count
from capsules_np.training.processes import worth_starting
from capsules_np.training.threads import default_threads

INTERPRETER = 15_000_000  # a process with the package loaded, in floats


def machine_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def training_bytes(model: Model, settings: Settings, data: Dataset, threads: int) -> int:
    """An estimate of a run's peak: the data, the parameters' copies, and the shards in flight."""
    batch = min(settings.batch_size, settings.limit or len(data.train), len(data.train))
    threads = min(threads, math.ceil(batch / settings.shard_size))
    examples = min(batch, threads * settings.shard_size)
    parameters = parameter_count(model)
    floats = (7 + threads) * parameters  # θ, m and v before and after a step, and the gradients
    if hasattr(model, "floats_per_example"):  # a user's own model need not say
        floats += examples * model.floats_per_example()
    if worth_starting(entry_for(model), settings, settings.limit or len(data.train), threads):
        floats += threads * (
            2 * parameters + INTERPRETER
        )  # each process's gradient is copied twice
    floats += 3 * batch * math.prod(data.image_shape)
    return 4 * floats + 2 * data.train.images.nbytes + data.test.images.nbytes


def check_memory(model: Model, settings: Settings, data: Dataset, threads: int | None) -> None:
    if sys.platform == "win32":  # which raises MemoryError, and never kills the process
        return
    needed = training_bytes(model, settings, data, threads or default_threads())
    if needed > (available := machine_bytes()):
        raise InputError(
            f"this run would need about {needed / 1e9:,.1f} GB of memory, and the machine has "
            f"{available / 1e9:,.1f} GB; use smaller images (--image-size 32), a smaller model, "
            "or fewer examples at a time (--threads 1 --batch-size 8)"
        )
