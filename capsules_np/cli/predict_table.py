"""`capsules-np predict` on a table, which has an image on each row."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from capsules_np.cli.scored import for_the_model, options_for
from capsules_np.datasets import readers
from capsules_np.datasets.load import read_rows
from capsules_np.inference.classify import Reading
from capsules_np.training.checkpoint import Checkpoint
from capsules_np.training.config import config_of
from capsules_np.training.evaluate import predict_split
from capsules_np.training.progress import note


def is_table(file: str) -> bool:
    return readers.is_table(Path(file))


def read_table_with(trained: Checkpoint, file: str, flags: dict[str, Any]) -> list[Reading]:
    """A reading for each row, in order, named FILE:1, FILE:2 and so on. Labels are passed over."""
    options = options_for(trained, Path(file), flags)
    fixed_size = "image_shape" in config_of(trained.model)
    data = read_rows(Path(file), replace(options, resize_arrays=fixed_size))
    notes = list(data.notes)
    rows = for_the_model(trained, data, file, notes)
    note(*(f"{file}: {line}" for line in notes))
    scores = predict_split(trained.model, trained.params, trained.state, rows)
    return [
        Reading(f"{file}:{k + 1}", image, image, scores[k], trained.classes)
        for k, image in enumerate(rows.pixels())
    ]
