"""Images from a file, made ready for a trained model to score."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from capsules_np._errors import InputError, PathError
from capsules_np.datasets.dataset import Dataset, Split
from capsules_np.datasets.load import Options
from capsules_np.datasets.resizing import MNIST_SHAPE
from capsules_np.datasets.scale import on_another_scale, pixel_range
from capsules_np.datasets.shapes import by
from capsules_np.training.checkpoint import Checkpoint
from capsules_np.training.config import config_of


def options_for(trained: Checkpoint, path: Path | None, flags: dict[str, Any]) -> Options:
    """How to read the data. What the model was trained on is read as it was then."""
    shape, before = config_of(trained.model).get("image_shape"), trained.data.reading
    asked = flags.get("image_size")
    if shape and asked and asked != shape[: len(asked)]:
        raise InputError(f"--image-size must be {by(shape[:2])}, which is what the model takes")
    its_own = trained.data.path == (path and str(path.resolve()))
    flags = (before if its_own else {}) | trained.implied_reading | flags
    size = shape or asked or before.get("image_size") or MNIST_SHAPE[:2]
    resize = "image_size" in flags or bool(shape and "image_size" in before)
    return replace(Options(**flags), image_size=size, resize_arrays=resize)


def for_the_model(
    trained: Checkpoint, data: Dataset, source: str | Path, notes: list[str]
) -> Split:
    """The test split on the model's scale, with a note on what differs from its training data."""
    config, test, scale = config_of(trained.model), data.test, trained.data.pixel_range
    if (shape := config.get("image_shape", data.image_shape)) != data.image_shape:
        raise PathError(
            source,
            f"has images of shape {data.image_shape}, but the model takes {shape}; "
            f"resize them with --image-size {by(shape[:2])}, or train on this data",
        )
    if on_another_scale(test.images, scale):
        ours, theirs = ("{:g}..{:g}".format(*r) for r in (pixel_range(test.images), scale))
        notes.append(
            f"The pixels run over {ours}, and were rescaled to match the model's {theirs}."
        )
        scale = pixel_range(test.images)
    test = replace(test, pixel_range=scale)
    if "background" in config and abs(test.background() - config["background"]) > 0.5:
        notes.append(
            "The background is not the shade that the model was trained on. Is the ink inverted?"
        )
    return test
