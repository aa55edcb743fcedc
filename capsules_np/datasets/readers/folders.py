"""A folder of images for each class, perhaps inside a folder for each split."""

import unicodedata
from pathlib import Path

from capsules_np._errors import PathError
from capsules_np.datasets.readers.image_files import Labelled, Listing
from capsules_np.datasets.readers.names import parse, parse_together
from capsules_np.datasets.readers.source import not_used, some
from capsules_np.datasets.readers.tree import (
    files_under,
    image_folders,
    is_image,
    subfolders,
    visible,
)

UNEVEN = 1.5  # a training split is at least this many times as large as the others


def split_folders(root: Path) -> dict[Path, str]:
    """Those that are named for a split and hold folders, or whose name has a twin in another."""
    folders = image_folders(root)
    names = zip(folders, parse_together([folder.name for folder in folders]), strict=True)
    named = sorted(((f, n) for f, n in names if n.split), key=lambda pair: len(pair[1].rest))
    return {  # trainingSet comes before trainingSample
        folder: str(name.split)
        for folder, name in named
        if subfolders(folder)
        or any(name.rest == other.rest and name.split != other.split for _, other in named)
    }


def list_folders(root: Path, notes: list[str]) -> Listing:
    if len(splits := split_folders(root)) < 2:
        _check_no_split(next(iter(splits), root), notes)
    if not splits:
        return Listing(_labelled_files(root, notes), [], "")
    trains, tests, validations = (
        [folder for folder in splits if splits[folder] == split]
        for split in ("train", "test", "validation")
    )
    held = tests + validations
    if not trains and set(image_folders(root)) - set(held):
        raise PathError(
            root, f"has {held[0].name}, but no folder called train; put the training classes in one"
        )
    first = trains[0] if trains else held.pop(0)
    train, used = _labelled_files(_unwrapped(first, set()), notes), [first]
    test, classes = Labelled(), {label for _, label in train}
    for folder in held:
        inner = _unwrapped(folder, classes)
        names = [_class_of(kind) for kind in image_folders(inner)]
        if len(names) > 1 or classes.intersection(names):
            test, used = _labelled_files(inner, notes), [first, folder]
            break
        notes.append(f"The images in {folder.name} have no labels, so they are no test split.")
    notes += not_used(path.name for path in visible(root) if path not in used)
    return Listing(train, test, _as_origin(used))


def _as_origin(splits: list[Path]) -> str:
    return "the folders " + " and ".join(folder.name for folder in splits)


def _images_in(folder: Path) -> list[Path]:
    return list(filter(is_image, files_under(folder)))


def _class_of(folder: Path) -> str:
    return unicodedata.normalize("NFC", folder.name)


def _unwrapped(folder: Path, classes: set[str]) -> Path:
    """Archives often unpack to train/train."""
    inner = image_folders(folder)
    if len(inner) == 1 and _class_of(inner[0]) not in classes and image_folders(inner[0]):
        return _unwrapped(inner[0], classes)
    return folder


def _labelled_files(folder: Path, notes: list[str]) -> Labelled:
    _check_classes(folder, notes)
    found, strays = [], [path for path in visible(folder) if not path.is_dir()]
    kinds = subfolders(folder)
    for kind in kinds:
        inner = {path.name for path in subfolders(kind)}
        if len(inner) > 1 and inner == {other.name for other in kinds if other != kind}:
            notes.append(f"Not used: {kind}, which holds the same classes again.")
            continue
        files = list(files_under(kind))
        if not any(map(is_image, files)):
            raise PathError(kind, "holds no images; add some, or remove the folder")
        found += [(path, _class_of(kind)) for path in files if is_image(path)]
        strays += [path for path in files if not is_image(path)]
    if strays:
        notes.append(f"Skipped {len(strays):,} stray file(s), such as {strays[0]}.")
    return found


def _check_no_split(folder: Path, notes: list[str]) -> None:
    """Refuse a split that lies among the classes, unless its name may well be a class's."""
    names = {kind.name: parse(kind.name) for kind in image_folders(folder)}
    splits = {word: name.split for word, name in names.items() if name.split and not name.rest}
    if not splits or len(names) < 2:
        return
    others = "".join(names.keys() - splits.keys())
    if len(set(splits.values())) > 1 or others.isdecimal():
        raise PathError(
            folder,
            f"has {some(splits)} among its classes, which is the name of a split; move that out, "
            "or rename it if it is a class",
        )
    notes += [
        f"The folder {word} is read as a class. If it is a split, move it out."
        for word in splits
        if word.lower() != "train"  # a vehicle
    ]


def _check_classes(folder: Path, notes: list[str]) -> None:
    """Refuse folders whose names are no labels."""
    kinds = image_folders(folder)
    names = [parse(kind.name) for kind in kinds]
    plain = {kind.name: name for kind, name in zip(kinds, names, strict=True) if not name.rest}
    holders = [k for k, name in plain.items() if name.split or (name.role == "x" and k[1:])]
    if len(kinds) < 2 and all(kind.name in (folder.name, *holders) for kind in kinds):
        raise PathError(
            folder,
            "holds images that have no labels; put them in a folder for each class, or add a "
            "table with a column of their file names and a column of labels",
        )
    inner = {tuple(path.name for path in subfolders(kind)) for kind in kinds}
    if len(kinds) == 1 or len(inner) > 1 or len(shared := inner.pop()) < 2:
        return
    outer = some(kind.name for kind in kinds)
    batches = len({parse(name).rest for name in shared}) == 1 and not shared[0].isdecimal()
    if len(kinds) < min(4, len(shared)) and not batches and not all(parse(n).split for n in shared):
        sizes = [len(_images_in(kind)) for kind in kinds]
        if max(sizes) >= UNEVEN * min(sizes) or len(shared) >= 10:
            raise PathError(
                folder,
                f"could have {outer} as its classes, or as splits of the classes {some(shared)}; "
                "call splits train and test, or put each class's images straight into its folder",
            )
    notes.append(
        f"The classes are {outer}, and the folders {some(shared)} in each are merged. "
        "For a split of your own, arrange them as train/CLASS and test/CLASS."
    )
