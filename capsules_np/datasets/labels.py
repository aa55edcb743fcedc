"""From labels as they were stored to numbered classes."""

import numpy as np

from capsules_np._arrays import Array
from capsules_np._errors import InputError


def numbered(*labels: Array, notes: list[str]) -> tuple[tuple[str, ...], list[Array]]:
    if labels[0].dtype.kind != labels[-1].dtype.kind:
        raise InputError("one of y_train and y_test holds words, and one numbers; make them alike")
    names = np.unique(np.concatenate(labels))
    order = sorted(range(len(names)), key=lambda k: _natural_order(str(names[k])))
    classes, position = tuple(str(names[k]) for k in order), np.argsort(order)
    return classes, [position[np.searchsorted(names, y)] for y in labels]


def _natural_order(name: str) -> tuple[bool, int, str]:
    """Numbers by value, and then words."""
    is_number = name.removeprefix("-").isdecimal() and len(name) < 30
    return not is_number, int(name) if is_number else 0, name


def checked_labels(name: str, y: Array, images: int) -> Array:
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)  # one-hot
    elif y.ndim == 2 and len(y) == images and np.isin(y, (0, 1)).all():
        raise InputError(
            f"{name} gives some images several labels, or none; the models learn one for each, "
            "so choose one of its columns"
        )
    if y.shape != (images,):
        raise InputError(f"{name} has shape {y.shape}; give one label for each of {images} images")
    if y.dtype.kind in "US":
        return np.char.decode(y, errors="replace") if y.dtype.kind == "S" else y
    if y.dtype.kind not in "buif" or not (np.isfinite(y) & (y == np.floor(1.0 * y))).all():
        raise InputError(f"{name} must hold whole numbers or words, one for each class")
    return y.astype(np.int64)
