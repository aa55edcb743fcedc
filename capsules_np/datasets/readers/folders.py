"""A folder of images for each class, perhaps inside a folder for each split."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

from capsules_np._errors import PathError
from capsules_np.datasets.labels import check_digits
from capsules_np.datasets.readers.files import (
    files_under,
    image_folders,
    is_image,
    subfolders,
    visible,
)
from capsules_np.datasets.readers.image_files import Labelled, Listing
from capsules_np.datasets.readers.names import Name, parse
from capsules_np.datasets.readers.source import not_used, some

# Folders such as part_1 and part_2 only keep the number of files down.
BATCH = re.compile("(?<![a-zA-Z])(?i:part|batch|chunk|shard|fold|folder|dir)(?![a-z])")
CLASS = re.compile("(?i)char|class|categor|label|letter|digit|symbol|glyph|sign")


def split_folders(root: Path) -> dict[Path, str]:
    """Those that are named for a split, and hold folders or have a twin for another split."""
    names = _names_side_by_side(image_folders(root))
    splits = {}
    for folder in sorted(names, key=lambda f: len(names[f].rest)):  # trainingSet, trainingSample
        name = names[folder]
        twins = {other.split for other in names.values() if other.split and other.rest == name.rest}
        if name.split and (subfolders(folder) or len(twins) > 1):
            splits[folder] = name.split
    return splits


def _names_side_by_side(folders: list[Path]) -> dict[Path, Name]:
    """Together, digitstrain and digitstest name splits, though strain and contest do not."""
    word = "(?i)(train(?:ing)?|test(?:ing)?|val(?:idation)?)"
    without_word = {folder: re.sub(word, "/", folder.name, count=1) for folder in folders}
    counts = Counter(without_word.values())
    names = {
        folder: re.sub(word, r" \1 ", folder.name, count=1) if counts[rest] > 1 else folder.name
        for folder, rest in without_word.items()
    }
    return {folder: name for folder, text in names.items() if (name := parse(text)).split}


def list_folders(root: Path, depth: int | None, notes: list[str]) -> Listing:
    """`depth` is how many levels of folders name a class, if the user has said."""
    splits = split_folders(root)
    if len(splits) < 2:
        _check_no_split_among_classes(next(iter(splits), root), notes)
    if not splits:
        return Listing(_labelled(root, depth, notes), {}, "")
    first, *others = sorted(splits, key=lambda f: ("train", "test", "validation").index(splits[f]))
    if splits[first] != "train" and set(image_folders(root)) - set(splits):
        raise PathError(
            root, f"has {first.name}, but no folder called train; put the training classes in one"
        )
    train, test, used = _labelled(_unwrapped(first, set()), depth, notes), {}, [first]
    classes = {label.partition("/")[0] for label in train.values()}
    for folder in (folder for folder in others if splits[folder] != "train"):
        inner = _unwrapped(folder, classes)
        names = [_composed(path.name) for path in image_folders(inner)]
        if len(names) > 1 or classes.intersection(names):
            test, used = _labelled(inner, depth, notes), [first, folder]
            break
        notes.append(f"The images in {folder.name} have no labels, so they are no test split.")
    notes += not_used(path.name for path in visible(root) if path not in used)
    return Listing(train, test, "the folders " + " and ".join(folder.name for folder in used))


def _composed(name: str) -> str:
    """macOS stores é as e and an accent, where other systems store one character."""
    return unicodedata.normalize("NFC", name)


def _unwrapped(folder: Path, classes: set[str]) -> Path:
    """Archives often unpack to train/train."""
    inner = image_folders(folder)
    if len(inner) == 1 and _composed(inner[0].name) not in classes and image_folders(inner[0]):
        return _unwrapped(inner[0], classes)
    return folder


def _labelled(root: Path, depth: int | None, notes: list[str]) -> Labelled:
    """Each image below `root`, with the name of its class's folder."""
    _check_has_classes(root)
    folders, strays = subfolders(root), [path for path in visible(root) if not path.is_dir()]
    images: dict[Path, tuple[str, ...]] = {}  # the folders that lead from `root` to each
    for folder in folders:
        inner = {path.name for path in subfolders(folder)}
        if len(inner) > 1 and inner == {other.name for other in folders if other != folder}:
            notes.append(f"Not used: {folder}, which holds the same classes again.")
            continue
        files = list(files_under(folder))
        if not any(map(is_image, files)):
            raise PathError(folder, "holds no images; add some, or remove the folder")
        images |= {file: file.parts[len(root.parts) : -1] for file in files if is_image(file)}
        strays += [file for file in files if not is_image(file)]
    if depth is None:
        _check_one_level(root, Counter(images.values()), notes)
    if strays:
        notes.append(f"Skipped {len(strays):,} stray file(s), such as {strays[0]}.")
    labels = [_composed("/".join(parts[: depth or 1])) for parts in images.values()]
    check_digits(labels, lambda k: str(list(images)[k]))
    return dict(zip(images, labels, strict=True))


def _check_has_classes(root: Path) -> None:
    """One folder that is called images, or train, or the same as its parent, is no class."""
    names = [folder.name for folder in image_folders(root)]
    if len(names) == 1 and names[0] != root.name:
        name = parse(names[0])
        if name.rest or not (name.split or (name.role == "x" and len(names[0]) > 1)):
            return
    if len(names) < 2:
        raise PathError(
            root,
            "holds images that have no labels; put them in a folder for each class, or add a "
            "table with a column of their file names and a column of labels",
        )


def _check_no_split_among_classes(root: Path, notes: list[str]) -> None:
    """Refuse a split that lies among the classes, unless its name may well be a class's."""
    names = {folder.name: parse(folder.name) for folder in image_folders(root)}
    splits = {word: name.split for word, name in names.items() if name.split and not name.rest}
    if not splits or len(names) < 2:
        return
    if len(set(splits.values())) > 1 or "".join(names.keys() - splits.keys()).isdecimal():
        raise PathError(
            root,
            f"has {some(splits)} among its classes, which is the name of a split; move that out, "
            "or rename it if it is a class",
        )
    for word in splits:
        if word.lower() != "train":  # which is also a vehicle
            notes.append(f"The folder {word} is read as a class. If it is a split, move it out.")


def _check_one_level(root: Path, counts: Counter[tuple[str, ...]], notes: list[str]) -> None:
    """Refuse folders within the class folders, if those could be the classes instead.

    `counts` has the number of images in each folder, by its path from `root`.
    """
    sizes, inner = Counter[str](), dict[str, set[str]]()
    for (outer, *rest), count in counts.items():
        sizes[outer] += count
        inner.setdefault(outer, set()).update(["/".join(rest)] if rest else [])
    names = sorted({name for group in inner.values() if len(group) > 1 for name in group})
    if not names:
        return
    not_classes = all(BATCH.search(name) or parse(name).split for name in names)
    # Two or three classes of one size, each with the same few folders: cat/indoor, dog/indoor, ...
    same_few = len(sizes) <= 3 and len(names) < 10 and all(g == {*names} for g in inner.values())
    one_size = max(sizes.values()) < 1.5 * min(sizes.values())
    if not_classes or (same_few and one_size and not any(map(CLASS.match, names))):
        notes.append(
            f"The classes are {some(sizes)}, and the folders {some(names)} in them are merged "
            "(see --class-depth). For a split of your own, use train/CLASS and test/CLASS."
        )
        return
    readings: dict[int, str] = {}  # for each number of classes, the least depth that gives it
    for depth in range(1, max(map(len, counts)) + 1):
        classes = dict.fromkeys("/".join(parts[:depth]) for parts in counts)
        reading = f"--class-depth {depth} for {len(classes):,} classes ({some(classes, 3)})"
        readings.setdefault(len(classes), reading)
    raise PathError(
        root,
        f"has folders within folders, and either could be the classes; give "
        f"{', or '.join(readings.values())}. If the outer folders are splits, "
        "call them train and test",
    )
