import numpy as np
import pytest
from PIL import Image

from capsules_np._errors import InputError
from capsules_np.datasets import load_dataset
from capsules_np.datasets.readers import Options, read_source


def fill(root, counts, size=(7, 9), mode="L"):
    """Each class's images are one flat shade: 50 for the first class, 100 for the next."""
    for k, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True, exist_ok=True)
        for n in range(count):
            shade = Image.new("L", size[::-1], 50 * (k + 1)).convert(mode)
            shade.save(root / name / f"{n} {size} {mode}.PNG")


def test_a_fifth_of_each_class_is_held_out_and_strays_are_skipped(tmp_path):
    fill(tmp_path, {"2": 10, "10": 5, "train": 2, "x": 1})
    for stray in (".DS_Store", "2/._0.png", "2/Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("?")
    data = load_dataset(tmp_path)
    assert data.classes == ("2", "10", "train", "x") and data.image_shape == (7, 9, 1)
    assert np.bincount(data.train.labels).tolist() == [8, 4, 1, 1]
    assert np.bincount(data.test.labels).tolist() == [2, 1, 1]
    assert np.array_equal(data.train.images[:, 0, 0, 0], 50 * (data.train.labels + 1))
    assert "Skipped 2 stray" in data.notes[0] and "held out" in data.notes[1]


def test_train_and_test_folders_with_mixed_sizes_and_colours(tmp_path):
    fill(tmp_path / "seg_Train", {"a": 3, "b": 3})
    fill(tmp_path / "test", {"a": 1}, size=(20, 20), mode="P")
    Image.new("RGB", (9, 7), (255, 0, 0)).save(tmp_path / "test" / "a" / "red.bmp")
    data = load_dataset(tmp_path)
    assert (len(data.train), len(data.test), data.image_shape) == (6, 2, (7, 9, 3))
    assert data.test.images[:, 0, 0].tolist() == [[50, 50, 50], [255, 0, 0]]
    assert data.notes == ("Resized 1 image(s) to 7 x 9 (see --image-size).",)
    assert load_dataset(tmp_path, image_size=(5, 6, 1)).image_shape == (5, 6, 1)


def test_a_test_folder_is_never_trained_on_by_mistake(tmp_path):
    for split in ("learn", "test"):
        fill(tmp_path / split, {"a": 2, "b": 2})
    with pytest.raises(InputError, match="no folder called train"):
        load_dataset(tmp_path)


def test_floats_on_an_unknown_scale_are_refused(tmp_path, rng):
    fill(tmp_path, {"a": 2, "b": 2})
    Image.fromarray(rng.standard_normal((7, 9), np.float32)).save(tmp_path / "a" / "float.tif")
    with pytest.raises(InputError, match=r"float\.tif: has values outside"):
        load_dataset(tmp_path)


def test_photographs_are_shrunk(tmp_path):
    fill(tmp_path, {"a": 2, "b": 2}, size=(300, 400))
    assert load_dataset(tmp_path).image_shape == (48, 64, 1)


def test_what_is_wrong_is_named(tmp_path):
    with pytest.raises(InputError, match="holds no data set"):
        load_dataset(tmp_path)
    fill(tmp_path, {"a": 2, "b": 0})
    with pytest.raises(InputError, match="b: holds no images"):
        load_dataset(tmp_path)
    (tmp_path / "b" / "cut.jpg").write_bytes(b"\xff\xd8")
    with pytest.raises(InputError, match=r"cut\.jpg: is not an image"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("splits", [[""], ["train", "test"]])
@pytest.mark.parametrize("sizes", [(2, 3, 5), (5, 5), (2, 2, 2, 2, 2), (1, 9)])
def test_characters_within_alphabets_are_never_merged_unasked(sizes, splits, tmp_path):
    names = [f"alphabet{a}/character{c}" for a, size in enumerate(sizes) for c in range(size)]
    for split in splits:
        for k, name in enumerate(names):
            (tmp_path / split / name).mkdir(parents=True)
            Image.new("L", (8, 8), k).save(tmp_path / split / name / "0.png")
    readings = f"--class-depth 1 for {len(sizes)} classes .* --class-depth 2 for 10 classes"
    with pytest.raises(InputError, match=readings):
        load_dataset(tmp_path)
    data = load_dataset(tmp_path, class_depth=2, hold_out=False)
    assert list(data.classes) == names
    assert data.test.labels.tolist() == data.test.images[:, 0, 0, 0].tolist()
    data = load_dataset(tmp_path, class_depth=1, hold_out=False)
    assert tuple(np.bincount(data.test.labels)) == sizes


def test_batches_within_a_class_are_merged_with_a_note(tmp_path):
    fill(tmp_path, {"cat/batch1": 2, "cat/batch2": 5, "dog/batch1": 2})
    data = load_dataset(tmp_path)
    assert data.classes == ("cat", "dog") and "are merged" in data.notes[0]


def test_slips_in_the_names_of_folders(tmp_path):
    fill(tmp_path / "a" / "train", {"cat": 10, "cat,": 1, "dog": 10})
    fill(tmp_path / "a" / "test", {"Cat": 5, "Dog": 6})
    data = load_dataset(tmp_path / "a")
    assert data.classes == ("cat", "dog") and np.bincount(data.test.labels).tolist() == [5, 6]
    fill(tmp_path / "b", {"0": 6, "1": 6, "O": 1})
    with pytest.raises(InputError, match=r"O.0 .*PNG has the label 'O'"):
        load_dataset(tmp_path / "b")


def test_with_prepare_only_the_test_split_is_read(tmp_path):
    fill(tmp_path / "train", {"a": 3, "b": 3})
    fill(tmp_path / "test", {"a": 1, "b": 2})
    options = Options(prepare=lambda picture: np.full((28, 28, 1), picture.values.max()))
    source = read_source(tmp_path, options)
    assert source.x[:, 0, 0, 0].tolist() == [50, 100, 100] and source.y.tolist() == list("abb")
    assert source.test is None and source.split_from == "the folders train and test"
