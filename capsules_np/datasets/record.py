"""What a checkpoint keeps of its data, so that new images are treated as the training ones were."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import InputError
from capsules_np.datasets.dataset import MNIST_CHECKSUM, Dataset, Origin
from capsules_np.datasets.preprocessing import Preprocessing
from capsules_np.datasets.readers import Source
from capsules_np.datasets.scale import (
    BYTES,
    FAINT,
    UNIT,
    Range,
    faintness_limit,
    on_another_scale,
    pixel_range,
)
from capsules_np.datasets.shapes import Shape, ambiguous_colours, as_images, by, row_shape_of
from capsules_np.datasets.split import Split

ENOUGH_ROWS = 30  # to show how their colours are laid out
GUESSED_SCALE = "The model was trained on pixels from"  # how the note of a guess begins


@dataclass(frozen=True, kw_only=True)
class DataRecord(Preprocessing):
    """The training data's preprocessing, and enough about that data to know it again."""

    classes: tuple[str, ...]
    image_shape: Shape  # of a training image, once it was preprocessed
    stored_shape: Shape | None = None  # and before; None for image files
    faint: float = FAINT  # see `on_another_scale`
    preparation: str = "resize"  # of a new picture: "mnist" crops and centres it as MNIST was
    path: str | None = None  # None for the bundled MNIST, and for arrays
    reading: dict[str, Any] = field(default_factory=dict)  # the keywords given to `load_dataset`
    from_arrays: bool = False  # the data was given to `fit`
    checksum: int  # of the training split
    test_checksum: int | None = None
    # Of the training images, if the data has no test split of its own: `evaluate` leaves them out.
    fingerprints: bytes = field(default=b"", repr=False)

    @classmethod
    def of(cls, data: Dataset) -> "DataRecord":
        origin = data.origin or Origin(Preprocessing(pixel_range=data.train.pixel_range))
        checksum, unsplit = data.train.checksum(), data.origin and not origin.split_from
        return cls(
            **vars(origin.preprocessing),
            classes=data.classes,
            image_shape=data.image_shape,
            stored_shape=origin.stored_shape,
            faint=faintness_limit(data.train.sample().pixels()),
            preparation="mnist" if checksum == MNIST_CHECKSUM else "resize",
            path=origin.path,
            reading=origin.reading,
            from_arrays=origin.from_arrays,
            checksum=checksum,
            test_checksum=data.test.checksum(),
            fingerprints=data.train.fingerprints().tobytes() if unsplit else b"",
        )

    def model_input(
        self, source: Source, takes: Shape | None, flags: dict[str, Any], notes: list[str]
    ) -> Split:
        """New images, ready for a model that `takes` this shape, or with None any shape.

        They get the training images' preprocessing. That is changed only by the `flags`, which
        are keywords of `load_dataset`, or where the images are plainly stored in another way.
        """
        row_shape = self._row_shape(source.x, flags, notes)
        stored = as_images(source.x, row_shape)
        stored = stored if source.from_pictures else self._unit_images_rescaled(stored)
        steps = replace(
            self,
            row_shape=row_shape,
            transposed=flags["transpose"] if "transpose" in flags else self._transposed(source),
            image_size=self._image_size(source, takes, flags),
            pixel_range=self._pixel_range(stored, source.from_pictures, notes),
        )
        split = steps.apply(stored)
        if takes and (shape := split.images.shape[1:]) != takes:
            raise InputError(
                f"has images of shape {shape}, but the model takes {takes}; "
                f"resize them (the flag is --image-size {by(takes[:2])}), or train on this data"
            )
        return split

    def _row_shape(self, x: Array, flags: dict[str, Any], notes: list[str]) -> Shape | None:
        ours = self.row_shape
        if not ours or x.shape[1:] != (math.prod(ours),) or "row_shape" in flags:
            return row_shape_of(x, self.image_shape, flags.get("row_shape"), notes)
        if "row_shape" not in self.reading and len(x) >= ENOUGH_ROWS:
            found = row_shape_of(x, self.image_size or self.image_shape, None, [])
            if found and found != ours and sorted(found) == sorted(ours):
                raise ambiguous_colours(ours, found)
        return ours

    def _transposed(self, source: Source) -> bool:
        """Images that are stored as the training images were have the same orientation."""
        if source.transposed or not self.transposed:
            return source.transposed
        if source.from_pictures or self.stored_shape is None:
            return source.from_pictures and self.stored_shape is None
        if source.x.ndim == 1 + len(self.stored_shape):
            return True
        if source.x.ndim == 4:  # as a data set that is already loaded holds them
            return False
        raise ambiguous_orientation()

    def _image_size(
        self, source: Source, takes: Shape | None, flags: dict[str, Any]
    ) -> Shape | None:
        """Arrays are resized if a flag says so, or if the training images were."""
        if takes:
            resize = "image_size" in flags or self.image_size or self.stored_shape is None
            return takes if resize or source.from_pictures else None
        like_ours = source.x.shape[1:] == self.stored_shape
        return flags.get("image_size", self.image_size if like_ours else None)

    def _pixel_range(self, x: Array, from_pictures: bool, notes: list[str]) -> Range:
        """The training images' range, unless x is plainly on another."""
        (low, high), own = self.pixel_range, pixel_range(x)
        if from_pictures:  # the format says what white is, but a file may hold 12 bits in 16
            white = float(np.iinfo(x.dtype).max)
            holds_our_values = low >= 0 and 1 < high < white and x.max() <= 1.5 * high
            return self.pixel_range if holds_our_values else (0.0, white)
        if x.max() == x.min() == 0 or own == self.pixel_range:
            return self.pixel_range
        if own == UNIT:
            # On a scale such as -1..1 this is ambiguous. `fit` takes images as it was given them,
            # and any other model takes 0..1, which is what `Split.pixels` gives.
            another = not (self.from_arrays and (low < 0 or high < 1 / FAINT))
        else:
            cannot_be_bytes = x.dtype == np.uint8 and (low < 0 or high > 2 * 255)
            another = cannot_be_bytes or on_another_scale(x, self.pixel_range, self.faint)
        if another and own in (UNIT, BYTES):
            notes.append(
                f"The pixels run over {own[0]:g}..{own[1]:g}, and were rescaled to match the "
                f"model's {low:g}..{high:g}."
            )
        elif another:
            notes.append(
                f"{GUESSED_SCALE} {low:g} to {high:g}, but these run from {own[0]:g} to "
                f"{own[1]:g}. They were rescaled so that their extremes are black and white."
            )
        return own if another else self.pixel_range

    def _unit_images_rescaled(self, x: Array) -> Array:
        """Standardised images may lie in 0..1 by chance, but not if their background is outside it.

        An image that does lie there is then on the scale 0..1, and is brought to the training one.
        """
        low, high = self.pixel_range
        if self.background is None or low >= 0 or 0 <= low + self.background * (high - low) <= 1:
            return x
        inside = (x.min(axis=(1, 2, 3)) >= 0) & (x.max(axis=(1, 2, 3)) <= 1)
        return (
            np.where(inside[:, None, None, None], low + x * (high - low), x) if inside.any() else x
        )


def ambiguous_orientation() -> InputError:
    return InputError(
        "may or may not be upright, since the training images had to be transposed; say whether "
        "these must be too, with --transpose or --no-transpose (in Python, transpose=)"
    )
