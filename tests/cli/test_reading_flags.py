"""What the commands say of a data set, and the flags that change how it is read."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from capsules_np.cli.predict_table import is_table, read_table_with
from capsules_np.training import load_bundled, load_checkpoint


@pytest.fixture
def digits(mnist):
    return mnist.test.images[:30, :, :, 0], mnist.test.labels[:30]


def accuracy(result):
    assert result[0] == 0, result[2]
    return json.loads(result[1])["accuracy"]


def test_train_says_what_it_understood(cli, toy):
    err = cli("train", "--data", toy, "--epochs", 1, "--batch-size", 66, "--image-size", 12)[2]
    assert err.splitlines()[:3] == [
        "Resized from 18 x 20 x 1 to 12 x 12 x 1.",
        "Read 90 images of 12 x 12, grey: 72 for training and 18 for testing, "
        "from x_train and x_test.",
        "3 classes: 0, 1, 2",
    ]


def test_a_run_remembers_its_encoding(cli, toy_arrays):
    cells = np.c_[np.array(["да", "нет", "или"])[toy_arrays["y_test"]], np.eye(18, 64, dtype=int)]
    np.savetxt("t.csv", cells, "%s", ",", encoding="cp1251")
    assert cli("train", "--data", "t.csv", "--encoding", "cp1251", "--epochs", 1)[0] == 0
    assert load_checkpoint("runs/small-1/model.npz").classes == ("да", "или", "нет")
    assert cli("train", "--resume")[0] == 0
    assert cli("evaluate", "--checkpoint", "runs/small-1", "--data", "t.csv")[0] == 0


@pytest.mark.parametrize("pattern", ["own/{y}/{k}.png", "own/test/{y}/{k}.png"])
def test_a_poor_score_on_drawings_names_prepare(pattern, cli, digits):
    for k, (image, y) in enumerate(zip(*digits, strict=True)):
        path = Path(pattern.format(y=y, k=k))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 - np.pad(image, (4, 16))).resize((96, 96)).save(path)
    plain = cli("evaluate", "--data", "own", "--json")
    assert accuracy(plain) < 0.5 and "--prepare" in plain[2]
    prepared = cli("evaluate", "--data", "own", "--json", "--prepare")
    assert accuracy(prepared) > 0.9 and "--prepare" not in prepared[2]


def test_arrays_are_prepared_resized_or_transposed_as_advised(cli, refused, digits):
    x, y = digits
    np.savez("dark.npz", x_train=255 - x[:5], y_train=y[:5], x_test=255 - x, y_test=y)
    result = cli("evaluate", "--data", "dark.npz", "--json", "--prepare")
    assert accuracy(result) > 0.9 and '"size": 30' in result[1] and "no test split" not in result[2]
    np.savez("large.npz", x=x.repeat(2, 1).repeat(2, 2), y=y)
    assert "--image-size 28x28" in refused("evaluate", "--data", "large.npz")
    assert accuracy(cli("evaluate", "--data", "large.npz", "--json", "--image-size", 28)) > 0.9
    np.savez("turned.npz", x=x.swapaxes(1, 2), y=y)
    err = cli("evaluate", "--data", "turned.npz")[2]
    assert "--transpose" in err and "--prepare" not in err
    assert accuracy(cli("evaluate", "--data", "turned.npz", "--json", "--transpose")) > 0.9


def test_a_model_of_any_size_trains_resumes_and_scores(cli, toy, toy_arrays):
    status, out, _ = cli("train", "--model", "geometric", "--data", toy, "--epochs", 1)
    assert status == 0 and cli("train", "--resume")[:2] == (0, out)
    expected = json.loads(Path("runs/geometric-1/metrics.json").read_text())["test_accuracy"]
    assert accuracy(cli(*out.splitlines()[-1].split()[1:], "--json")) == expected
    np.savez("wide.npz", x=np.pad(toy_arrays["x_test"], [(0, 0), (0, 9), (0, 9)]), y=[0, 1, 2] * 6)
    status, _, err = cli("evaluate", "--checkpoint", "runs/geometric-1", "--data", "wide.npz")
    assert status == 0 and "Resized" not in err


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize(("before", "scale"), [("", 1), ("", 1 / 255), ("id", 1), ("label", 1)])
def test_each_row_of_a_table_is_labelled(before, scale, header, rows, digits, tmp_path):
    x, y = (a[:rows] for a in digits)
    extra = {"": [], "id": [np.arange(rows) + 1], "label": [y]}[before]
    names = ",".join([*before.split(), *(f"pixel{k}" for k in range(784))]) * header
    cells, path = np.column_stack([*extra, scale * x.reshape(rows, -1)]), tmp_path / "test.csv.gz"
    np.savetxt(path, cells, "%g", ",", header=names, comments="")
    flags = {"label_column": "first"} if before and rows == 1 and not header else {}
    readings = read_table_with(load_bundled(), str(path), flags)
    assert is_table(str(path)) and [reading.label for reading in readings] == list(map(str, y))
    assert readings[-1].file == f"{path}:{rows}"


def test_predict_says_what_to_do_with_a_folder_or_arrays(cli, toy):
    Path("pictures").mkdir()
    status, _, err = cli("predict", "pictures", toy)
    assert status == 2 and "is a folder; name its files" in err and "holds arrays" in err
