"""MATLAB's files in the layouts of well-known data sets, and the formats that are not read."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from scipy.io import savemat

from capsules_np._errors import InputError
from capsules_np.datasets import load_dataset


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.mat"


def examples(rng, count, *shape):
    return rng.integers(256, size=(count, *shape), dtype="u1"), np.arange(count) % 10


def assert_is(data, split, x, y):
    assert np.array_equal(split.images.reshape(x.shape), x)
    assert [data.classes[k] for k in split.labels] == list(map(str, y))


@pytest.mark.parametrize("count", [30, 64])  # 64 is also the number of pixels
def test_affnist_has_an_image_in_each_column(count, rng, path):
    x, y = examples(rng, count, 8, 8)
    fields = {
        "image": x.reshape(count, -1).T,
        "label_int": y[None],
        "label_one_of_n": np.eye(10)[y].T,
        "original_id": np.arange(count)[None],
        "nicely_readable_transform": rng.random((6, count)),
        "matrix_transform": rng.random((6, count)),
    }
    savemat(path, {"affNISTdata": fields}, do_compression=True)
    data = load_dataset(path, hold_out=False)
    assert_is(data, data.train, x, y)


def test_svhn_counts_its_images_last_and_calls_zero_ten(rng, tmp_path):
    splits = {"train": examples(rng, 32, 32, 32, 3), "test": examples(rng, 20, 32, 32, 3)}
    folder = tmp_path / "svhn"
    folder.mkdir()
    for name, (x, y) in (splits | {"extra": splits["test"]}).items():
        arrays = {"X": np.moveaxis(x, 0, -1), "y": np.where(y, y, 10)[:, None]}
        savemat(folder / f"{name}_32x32.mat", arrays)
    data = load_dataset(tmp_path)
    assert_is(data, data.train, *splits["train"])
    assert_is(data, data.test, *splits["test"])
    data = load_dataset(folder / "test_32x32.mat", hold_out=False)
    assert_is(data, data.train, *splits["test"])


def test_emnist_has_a_struct_for_each_split_and_is_transposed(rng, tmp_path):
    splits = {"train": examples(rng, 30, 8, 8), "test": examples(rng, 20, 8, 8)}
    fields = {
        name: {"images": x.reshape(-1, 64, order="F"), "labels": y[:, None], "writers": y[::-1]}
        for name, (x, y) in splits.items()
    }
    fields["mapping"] = np.c_[0:10, 48:58]
    savemat(tmp_path / "emnist-digits.mat", {"dataset": fields})
    for data in (load_dataset(tmp_path), load_dataset(tmp_path / "emnist-digits.mat")):
        assert_is(data, data.train, *splits["train"])
        assert_is(data, data.test, *splits["test"])


def test_omniglots_characters_are_numbered_within_each_alphabet(rng, tmp_path):
    x, y = examples(rng, 30, 8, 8)
    arrays = {
        "data": x.reshape(-1, 64, order="F").T,
        "target": np.eye(2)[y // 5].T,
        "targetchar": y[None] % 5 + 1,
    }
    savemat(tmp_path / "chardata.mat", arrays | {"test" + k: a for k, a in arrays.items()})
    data = load_dataset(tmp_path / "chardata.mat")
    assert_is(data, data.test, x, [f"0{k // 5 + 1}/0{k % 5 + 1}" for k in y])
    data = load_dataset(tmp_path / "chardata.mat", class_depth=1)
    assert_is(data, data.train, x, y // 5)


@pytest.mark.parametrize("dtype", [str, object])
@pytest.mark.parametrize("axis", [0, -1])
def test_images_along_either_axis_with_words_for_labels(axis, dtype, rng, path):
    x, y = examples(rng, 30, 6, 8)
    words = np.array(["ox", "zebra"], dtype)[y % 2]
    savemat(path, {"images": np.moveaxis(x, 0, axis), "labels": words})
    data = load_dataset(path, hold_out=False)
    assert_is(data, data.train, x, words)


def test_what_cannot_be_read_rightly_is_refused(rng, path):
    def refused(cause):
        with pytest.raises(InputError, match=f"data.mat: .*{cause}"):
            load_dataset(path)

    x, y = examples(rng, 8, 8, 8)
    savemat(path, {"x": x, "y": y})
    refused("its first axis or its last")
    raw = path.read_bytes()
    cells = np.empty(8, object)
    cells[:] = list(x)
    savemat(path, {"images": cells, "labels": y, "mean": x[0]})
    refused("keeps images in cell arrays")
    path.write_bytes(raw[:124] + b"\x00\x02IM" + bytes(400))
    refused("version 7.3 .* '-v7'")
    for damaged in (b"", b"<html>not found</html>" * 9, raw[:300]):
        path.write_bytes(damaged)
        refused("truncated or damaged")
    claim = zlib.compress(struct.pack("<II", 14, 3 << 30))
    path.write_bytes(raw[:128] + (struct.pack("<II", 15, len(claim)) + claim) * 2)
    refused("6.0 GB, over the limit")


@pytest.mark.parametrize(("name", "library"), [("d.h5", "h5py"), ("d.parquet", "pyarrow")])
def test_other_containers_are_refused_with_lines_that_convert_them(name, library, tmp_path):
    (tmp_path / name).write_bytes(b"?")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=f"pip install {library}") as caught:
            load_dataset(path)
        compile(str(caught.value).partition("\n\n")[2], "the message", "exec")


def test_importing_the_readers_needs_only_numpy():
    code = "import sys; sys.modules.update(scipy=None, PIL=None)\n"
    code += "import capsules_np.datasets.readers"
    subprocess.run([sys.executable, "-c", code], check=True)
