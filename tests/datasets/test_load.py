import gzip
import hashlib
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np.datasets import load_dataset
from capsules_np.datasets.bundled import bundled_folder
from capsules_np.datasets.readers.idx import FILES

MD5 = {
    "x_train": "6bbc9ace898e44ae57da46a324031adb",
    "y_train": "a25bea736e30d166cdddb491f175f624",
    "x_test": "2646ac647ad5339dbf082846283269ea",
    "y_test": "27ae3e4e09519cfbb04c329615203637",
}


def idx_bytes(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_idx(folder, arrays, pack=bytes, suffix=""):
    for key, name in zip(("x_train", "y_train", "x_test", "y_test"), FILES, strict=True):
        (folder / (name + suffix)).write_bytes(pack(idx_bytes(arrays[key])))


def assert_holds(data, arrays):
    assert_allclose(data.train.pixels()[..., 0], arrays["x_train"] / 255, atol=1e-6)
    assert_allclose(data.test.pixels()[..., 0], arrays["x_test"] / 255, atol=1e-6)
    assert np.array_equal(data.test.labels, arrays["y_test"])


def test_the_bundled_files_are_mnist(mnist):
    for key, name in zip(("x_train", "y_train", "x_test", "y_test"), FILES, strict=True):
        unpacked = gzip.decompress((bundled_folder() / f"{name}.gz").read_bytes())
        assert hashlib.md5(unpacked).hexdigest() == MD5[key]
    assert (len(mnist.train), len(mnist.test), mnist.image_shape) == (60000, 10000, (28, 28, 1))
    assert mnist.test.labels[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize(("pack", "suffix"), [(bytes, ""), (gzip.compress, ".gz")])
def test_a_folder_of_idx_files(pack, suffix, toy_arrays, tmp_path):
    write_idx(tmp_path, toy_arrays, pack, suffix)
    assert_holds(load_dataset(tmp_path), toy_arrays)


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (lambda x: x, lambda y: y),
        (lambda x: x[..., None] / 255, lambda y: y[:, None]),
        (lambda x: x.astype(np.float32), lambda y: np.eye(3)[y]),
        (lambda x: x.astype(">i4"), lambda y: y + 1.0),
        (np.asfortranarray, lambda y: np.array(["ant", "bee", "cat"])[y]),
    ],
)
def test_an_npz_in_its_usual_forms(images, labels, toy_arrays, tmp_path):
    saved = {key: (images if key[0] == "x" else labels)(a) for key, a in toy_arrays.items()}
    np.savez_compressed(tmp_path / "data.npz", **saved)
    assert_holds(load_dataset(tmp_path / "data.npz"), toy_arrays)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda b: b"", "truncated"),
        (lambda b: b[:-1], "truncated"),
        (lambda b: b + b"0", "longer"),
        (lambda b: gzip.compress(b), "add .gz"),
        (lambda b: b"<html>not found</html>", "not an IDX file"),
        (lambda b: b[:4] + b"\xff" * 12, "over the limit"),
    ],
)
def test_a_spoilt_idx_file_is_named(spoil, cause, toy_arrays, tmp_path):
    write_idx(tmp_path, toy_arrays)
    path = tmp_path / FILES[2]
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{path.name}: .*{cause}"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("key", "spoil", "cause"),
    [
        ("y_train", lambda y: y[1:], "one label for each"),
        ("y_train", lambda y: y + 0.5, "whole numbers"),
        ("y_test", lambda y: y.astype(str), "words"),
        ("y_test", lambda y: y.astype(object), "pickled"),
        ("x_train", lambda x: x.reshape(len(x), -1), "--image-size"),
        ("x_train", lambda x: x[:0], "not empty"),
        ("x_train", lambda x: x * np.nan, "NaN"),
        ("x_test", lambda x: x[:, 1:], "one size"),
        ("x_test", lambda x: x / 255, "scale both alike"),
    ],
)
def test_a_spoilt_npz_is_named(key, spoil, cause, toy_arrays, tmp_path):
    np.savez(tmp_path / "data.npz", **toy_arrays | {key: spoil(toy_arrays[key])})
    with pytest.raises(ValueError, match=f"data.npz: .*{cause}"):
        load_dataset(tmp_path / "data.npz")


@pytest.mark.parametrize(
    "form", [lambda x: x, lambda x: x.transpose(0, 3, 1, 2), lambda x: x.reshape(30, -1)]
)
def test_an_npz_of_x_and_y_in_colour(form, rng, tmp_path):
    x, y = rng.uniform(-1, 1, (30, 6, 6, 3)), np.arange(30) % 3 * 5 - 1
    np.savez(tmp_path / "data.npz", X=form(x), y=y)
    data = load_dataset(tmp_path / "data.npz")
    assert data.classes == ("-1", "4", "9") and np.bincount(data.test.labels).tolist() == [2] * 3
    assert data.train.pixel_range == (x.min(), x.max())
    assert np.array_equal(load_dataset(tmp_path / "data.npz", hold_out=False).test.images, x)


def test_keywords_take_python_values(toy_arrays, tmp_path):
    x, y = toy_arrays["x_train"][:, :, :18].reshape(72, -1), toy_arrays["y_train"]
    np.savetxt(tmp_path / "t.csv", np.c_[y, x], "%d", ",")
    assert load_dataset(tmp_path / "t.csv", label_column=1).classes == ("0", "1", "2")
    with pytest.raises(ValueError, match="tuples in Python"):
        load_dataset(tmp_path / "t.csv", image_size="14x14")
