"""Reading a file of images for a trained model, as its training data was read."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsules_np._errors import InputError
from capsules_np.datasets.readers import Options, Source
from capsules_np.datasets.record import ambiguous_orientation
from capsules_np.datasets.shapes import by
from capsules_np.training.checkpoint import Checkpoint

Flags = dict[str, Any]  # keywords of `load_dataset`
FOR_READERS = ("label_column", "encoding", "row_shape", "class_depth")


def _has_training_name(trained: Checkpoint, path: Path) -> bool:
    return Path(trained.data.path or "").name == path.resolve().name


def read_for(
    trained: Checkpoint, reader: Callable[[Path, Options], Source], path: Path, flags: Flags
) -> tuple[Source, Flags]:
    """The file's arrays, and the flags for `DataRecord.model_input`.

    The file may be laid out as the training data was, or need none of that data's flags. Both are
    tried, the likelier first.
    """
    record, asked, takes = trained.data, flags.get("image_size"), trained.input_shape
    if takes and asked and asked != takes[: len(asked)]:
        raise InputError(f"--image-size must be {by(takes[:2])}, which is what the model takes")

    def read(recorded: Flags) -> tuple[Source, Flags]:
        chosen = recorded | flags
        options = Options(**{key: chosen[key] for key in FOR_READERS if key in chosen})
        size = record.picture_shape(takes or asked or record.image_shape, chosen)
        source = reader(path, replace(options, image_size=size))
        # EMNIST is known by its files' names, so a file with another name may be either way.
        by_name = record.transposed and "transpose" not in record.reading | chosen
        if by_name and not (source.transposed or source.from_pictures):
            raise ambiguous_orientation()
        return source, chosen

    recorded = {key: record.reading[key] for key in FOR_READERS if key in record.reading}
    column = str(recorded.get("label_column", ""))
    if _has_training_name(trained, path):
        first, second = record.reading, Flags()
    elif column in ("first", "last") or column.isdecimal():  # which would fit any table
        first, second = Flags(), recorded
    else:
        first, second = recorded, Flags()
    try:
        return read(first)
    except InputError:
        if first == second:
            raise
        return read(second)
