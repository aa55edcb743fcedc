"""A data set that is spread over files: one or two for each split, of arrays or of tables."""

from dataclasses import replace

from capsules_np._errors import InputError, blamed_on
from capsules_np.datasets.readers.data_files import DataFile, is_emnist
from capsules_np.datasets.readers.idx import read_idx
from capsules_np.datasets.readers.named_arrays import Named, named, source_of
from capsules_np.datasets.readers.names import Name, best_of
from capsules_np.datasets.readers.numpy_files import read_arrays
from capsules_np.datasets.readers.source import Options, Source, not_used, some
from capsules_np.datasets.readers.table import read_labels, read_table


def read_file_set(
    files: list[DataFile], options: Options, notes: list[str], chosen: DataFile | None = None
) -> Source:
    """`chosen` says which set is meant, if the files make up several."""
    first = _training_file(files, chosen)
    splits = ("test", "validation") if first.name.split in ("train", None) else ()
    images = [file for file in files if file.holds_images and file.kind == first.kind]
    labels = [file for file in files if file.name.role == "y"]
    held = [_partner(first, images, split) for split in splits]
    for split, present in (("train", bool(splits)), ("test", not splits or held[0])):
        if not present and (orphan := _partner(first, labels, split)):  # a download that stopped
            raise InputError(f"has the labels {orphan.title}, but not their images; add those")

    found, used = list[Named](), set[DataFile]()
    for file in filter(None, [first, *held]):
        arrays, apart = _arrays(file, options, notes), _partner(file, labels, file.name.split)
        if file.kind == "table" and (found or apart):
            arrays = [item for item in arrays if item.role == "x" or not _are_ids(item, found)]
        if apart and arrays and all(item.role != "y" for item in arrays):
            arrays += _arrays(apart, options, notes, len(arrays[0].array))
            used.add(apart)
        found += arrays
        used.add(file)
    notes += not_used(file.title for file in files if file not in used)
    return replace(source_of(found, options.label_column, notes), transposed=is_emnist(first.path))


def _training_file(files: list[DataFile], chosen: DataFile | None) -> DataFile:
    def rank(file: DataFile) -> tuple[int, ...]:
        other_kind = chosen is not None and file.kind != chosen.kind
        split = ("train", None, "test", "validation").index(file.name.split)
        kind = ("idx", "arrays", "table").index(file.kind)
        return other_kind, split, kind, file != chosen, bool(file.name.rest)

    files = [file for file in files if not chosen or file.name.rest == chosen.name.rest]
    if not (best := best_of([file for file in files if file.holds_images], rank)):
        raise InputError(f"has labels, in {some(f.title for f in files)}, but no images for them")
    if best[1:]:
        paths = some(file.path for file in best)
        raise InputError(
            f"holds several data sets; give --data one of {paths}. If they are one, put train or "
            "test in their names, and images or labels"
        )
    return best[0]


def _partner(file: DataFile, others: list[DataFile], split: str | None) -> DataFile | None:
    """The one that belongs to the same data set, and to this split."""

    def rank(other: DataFile) -> tuple[bool, ...]:
        names = other.name.rest != file.name.rest, other.name.split != split
        return *names, other.kind != file.kind, other.numbers != file.numbers

    splits, words = (split,) if split in ("test", "validation") else ("train", None), file.name.rest
    akin = [f for f in others if {*f.name.rest} <= {*words} or {*words} <= {*f.name.rest}]
    best = best_of([other for other in akin if other.name.split in splits], rank)
    if best[1:]:
        raise InputError(f"has {some(f.title for f in best)} for {file.title}; keep one of them")
    return best[0] if best else None


def _arrays(file: DataFile, options: Options, notes: list[str], images: int = 0) -> list[Named]:
    """Each takes its split from the file's name, unless it has its own."""
    said, split = list[str](), file.name.split
    with blamed_on(file.path):
        if file.kind != "table":
            read = {"": read_idx(file.path)} if file.kind == "idx" else read_arrays(file.path)
            arrays = named(read)
        elif file.holds_images:
            arrays = read_table(file.path, options, said, alone=False)
        else:
            arrays = named({"": read_labels(file.path, images, options, said)})
    notes += [f"{file.title}: {line}" for line in said]
    if len(arrays) == 1:
        return [Named(file.title, Name(split, "x" if file.holds_images else "y"), arrays[0].array)]
    where = "" if file.kind == "table" else f" in {file.title}"
    return [
        Named(item.title + where, replace(item.name, split=item.name.split or split), item.array)
        for item in arrays
    ]


def _are_ids(labels: Named, earlier: list[Named]) -> bool:
    """A table with no labels may number its rows, or hold one dummy, where the labels would be."""
    known = {label for item in earlier if item.role == "y" for label in item.array.flat}
    values = set(labels.array.flat)
    return len(values) in (1, len(labels.array)) and not values <= known
