"""The same images get the same scores, however they reach a model."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

from capsules_np.cli.play import digit_room
from capsules_np.datasets import Dataset, Split, load_dataset
from capsules_np.datasets.background import has_opposite_ink, plain_background
from capsules_np.datasets.images import Picture
from capsules_np.inference.evaluate import images_to_score
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.papers.tasks import Classification, GeneratedScenes
from capsules_np.training import fit, load_bundled, load_checkpoint
from capsules_np.training.defaults import settings_for

OF_IMAGES = [name for name, e in CATALOGUE.items() if not isinstance(e.task, GeneratedScenes)]
SCALES = {
    "bytes": lambda x: x,
    "floats to 255": lambda x: x.astype(np.float32),
    "floats to 1": lambda x: x / 255,
    "16 bits": lambda x: x.astype(np.uint16) * 257,
    "from -1 to 1": lambda x: x / 127.5 - 1,
    "opposite ink": lambda x: 255 - x,
}
SHAPES = {
    "plain": lambda x: x,
    "channels last": lambda x: x[..., None],
    "channels first": lambda x: x[:, None],
    "flat rows": lambda x: x.reshape(len(x), -1),
    "lists": lambda x: x.tolist(),
}


def small_digits(mnist, rows):
    return mnist.test.images[rows, 4:24, 4:24, 0] * np.pad(np.ones((18, 18), "u1"), 1)


def scores_from(cli, *words):
    status, out, err = cli("predict", "--json", *words)
    assert status == 0, err
    return [entry["scores"] for entry in json.loads(out)]


def evaluated(cli, *words):
    status, out, err = cli("evaluate", "--json", *words)
    assert status == 0, err
    return json.loads(out)


def write_pictures(folder, x, y):
    files = [Path(folder, str(label), f"{k:03}.png") for k, label in enumerate(y)]
    for file, image in zip(files, x, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(file)
    return files


@pytest.mark.parametrize("seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in (1, 2, 3))])
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n == "paper")) for n in OF_IMAGES]
)
def test_every_way_in_gives_the_same_scores(name, seed, cli, mnist):
    """The seed chooses the images, how they are stored for training, and who trains."""
    rng = np.random.default_rng([seed, OF_IMAGES.index(name)])
    x, y = small_digits(mnist, rng.permutation(10_000)[:18]), np.arange(18) % 3
    stored = SCALES[rng.choice(list(SCALES))]
    if rng.random() < 0.5:
        fit(name, stored(x[6:]), y[6:], epochs=1, progress=False).save("run/model.npz")
    else:
        parts = {
            "x_train": stored(x[6:]),
            "y_train": y[6:],
            "x_test": stored(x[:6]),
            "y_test": y[:6],
        }
        np.savez("data.npz", **parts)
        flags = "--model", name, "--data", "data.npz", "--epochs", 1, "--out", "run"
        assert cli("train", *flags)[0] == 0
    trained, (x, y) = load_checkpoint("run/model.npz"), (x[:6], y[:6])
    pixels = np.abs(trained.data.background - x[..., None] / np.float32(255))
    expected = trained.model.predict(trained.params, trained.state, pixels)

    def check(scores, way):
        assert_allclose(scores, expected, atol=2e-3, err_msg=way)

    for way, scaled in SCALES.items():
        array = SHAPES[rng.choice(list(SHAPES))](scaled(x))
        np.savez("new.npz", x=array, y=y)
        check(trained.scores(images_to_score(trained, Path("new.npz"), {}, [])), way)
        if way in ("16 bits", "from -1 to 1") and scaled is not stored:
            with pytest.warns(UserWarning, match="rescaled"):
                check(trained.predict(array), way)
        else:
            check(trained.predict(array), way)
    check(np.concatenate([trained.predict(image[None]) for image in x]), "one at a time")

    files, by_class = write_pictures("pictures", x, y), np.argsort(np.argsort(y, kind="stable"))
    check(trained.scores(images_to_score(trained, Path("pictures"), {}, []))[by_class], "folders")
    if isinstance(trained.entry.task, Classification):
        np.savetxt("rows.csv", x.reshape(6, -1), "%d", ",")
        check(scores_from(cli, "--checkpoint", "run", "rows.csv"), "a table")
        check(scores_from(cli, "--checkpoint", "run", *files), "pictures")
        room = digit_room(trained)
        rgba = [np.array(Image.open(file).convert("RGBA")) for file in files]
        seen = np.stack([room.prepare(Picture(a[:, :, :3], 255, None))[0] for a in rgba])
        check(trained.model.predict(trained.params, trained.state, seen), "the playground")


@pytest.mark.parametrize("name", [n for n in OF_IMAGES if CATALOGUE[n].bundled])
def test_a_bundled_model_takes_bytes_floats_and_either_ink(name, mnist):
    trained, x = load_bundled(name), mnist.test.images[:4, :, :, 0]
    expected = trained.model.predict(trained.params, trained.state, mnist.test.pixels(slice(4)))
    for way in ("bytes", "floats to 255", "floats to 1", "opposite ink"):
        assert_allclose(trained.predict(SCALES[way](x)), expected, atol=2e-3, err_msg=way)


def test_a_dark_image_keeps_its_scale_if_training_had_such_images(toy_arrays):
    x, y = toy_arrays["x_train"].copy(), toy_arrays["y_train"]
    x[::5] //= 12
    trained = fit("cnn", x, y, epochs=1, batch_size=36, progress=False)
    assert_allclose(trained.predict(x[:1]), trained.predict(x)[:1], atol=1e-5)


def test_grey_paper_of_the_opposite_kind_becomes_the_models_own(mnist):
    trained, x = load_bundled("cnn"), mnist.test.pixels(slice(4))
    assert_allclose(trained.predict(0.7 * (1 - x)), trained.predict(x), atol=1e-3)


def test_no_background_is_matched_where_it_varies_or_tells_the_class(mnist, rng):
    x, labels = mnist.test.pixels(slice(200)), np.arange(200) % 20
    assert (plain_background(x, labels), plain_background(1 - x, labels)) == (0, 1)
    one_class_inverted = np.where(labels[:, None, None, None] == 0, 1 - x, x)
    assert plain_background(one_class_inverted, labels) is None
    assert plain_background(rng.random((200, 1, 1, 1)) + 0 * x, labels) is None


@pytest.fixture
def transposed_run(cli, mnist):
    """The upright images, and their scores. The model learned from a table of them, transposed."""
    x, y = small_digits(mnist, slice(24)), np.arange(24) % 2

    def train(file, *flags):
        np.savetxt(file, np.c_[y, x.swapaxes(1, 2).reshape(24, -1)], "%d", ",")
        words = "train", "--model", "cnn", "--data", file, "--epochs", 1, "--out", "run"
        assert cli(*words, *flags)[0] == 0
        trained = load_checkpoint("run/model.npz")
        np.savetxt("new.csv", x.swapaxes(1, 2).reshape(24, -1), "%d", ",")
        return trained, x, trained.model.predict(trained.params, {}, x[..., None] / np.float32(255))

    return train


def test_new_rows_are_transposed_as_the_training_rows_were(transposed_run, cli):
    trained, x, expected = transposed_run("table.csv", "--transpose")
    np.savetxt("upright.csv", x.reshape(24, -1), "%d", ",")
    loaded = load_dataset("table.csv", transpose=True, hold_out=False).test
    for scores in (
        scores_from(cli, "--checkpoint", "run", "new.csv"),
        scores_from(cli, "--checkpoint", "run", "upright.csv", "--no-transpose"),
        scores_from(cli, "--checkpoint", "run", *write_pictures("pictures", x, 0 * loaded.labels)),
        trained.predict(x.swapaxes(1, 2).reshape(24, -1)),
        trained.predict(loaded.pixels()),
        trained.predict(x, transpose=False),
    ):
        assert_allclose(scores, expected, atol=1e-4)
    with pytest.raises(ValueError, match="--no-transpose"):
        trained.predict(x)


def test_a_model_of_emnist_asks_about_a_table_with_another_name(transposed_run, cli):
    _, _, expected = transposed_run("emnist-digits-train.csv")
    status, _, err = cli("predict", "--checkpoint", "run", "new.csv")
    assert status == 2 and "--transpose or --no-transpose" in err
    scores = scores_from(cli, "--checkpoint", "run", "new.csv", "--transpose")
    assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "shape", "flags"),
    [
        ("cnn", (3, 12, 10), "--row-shape 3x12x10"),
        ("cnn", (10, 12), "--row-shape 10x12 --transpose"),
        ("cnn", (24, 24), "--image-size 12"),
        ("geometric", (24, 24), "--image-size 12"),
    ],
)
def test_folding_and_resizing_are_remembered(name, shape, flags, cli, rng):
    rows = rng.integers(256, size=(12, np.prod(shape)), dtype="u1")
    np.savez("data.npz", x=rows, y=np.arange(12) % 2)
    words = "train", "--model", name, "--data", "data.npz", "--epochs", 1, "--out", "run"
    assert cli(*words, *flags.split())[0] == 0
    trained = load_checkpoint("run/model.npz")
    pixels = load_dataset("data.npz", hold_out=False, **trained.data.reading).test.pixels()
    expected = trained.model.predict(trained.params, trained.state, pixels)
    np.savetxt("new.csv", rows, "%d", ",")
    assert_allclose(trained.predict(rows), expected, atol=1e-5)
    assert_allclose(scores_from(cli, "--checkpoint", "run", "new.csv"), expected, atol=1e-5)


def test_a_named_label_column_is_remembered(cli, toy_arrays):
    x, y = toy_arrays["x_train"][:, :18, :18].reshape(72, -1), toy_arrays["y_train"]
    header = ",".join(["label", "bar", *(f"pixel{k}" for k in range(324))])
    for file, rows in (("first.csv", slice(54)), ("second.csv", slice(54, None))):
        cells = np.c_[(y + 1) % 3, y, x][rows]
        np.savetxt(file, cells, "%d", ",", header=header, comments="")
    flags = "--model", "cnn", "--label-column", "bar", "--epochs", 2, "--out", "run"
    assert cli("train", "--data", "first.csv", *flags)[0] == 0
    assert evaluated(cli, "--checkpoint", "run", "--data", "second.csv")["accuracy"] == 1


def test_on_its_own_data_a_model_is_scored_on_what_was_held_out(cli, rng):
    x, y = rng.integers(256, size=(60, 10, 10), dtype="u1"), np.arange(60) % 2
    np.savez("noise.npz", x=x, y=y)
    _, out, _ = cli("train", "--model", "cnn", "--data", "noise.npz", "--epochs", 3, "--out", "run")
    held_out = {"accuracy": json.loads(Path("run/metrics.json").read_text())["test_accuracy"]}
    assert evaluated(cli, *out.splitlines()[-1].split()[2:]) == held_out | {"size": 12}

    np.savez("a copy.npz", images=x, labels=y)
    Path("shared.npz").write_bytes(Path("run/model.npz").read_bytes())
    assert evaluated(cli, "--checkpoint", "shared.npz", "--data", "a copy.npz")["size"] == 12


def test_what_fit_learned_from_is_not_scored(cli, refused, toy_arrays):
    x, y = toy_arrays["x_train"], toy_arrays["y_train"]
    np.savez("all.npz", x=x, y=y)
    for validation in (True, False):
        trained = fit("cnn", x, y, 1, 36, validation=validation, progress=False)
        trained.save(f"{validation}.npz")
    assert evaluated(cli, "--checkpoint", "True.npz", "--data", "all.npz")["size"] == 6
    assert "none held out" in refused("evaluate", "--checkpoint", "False.npz", "--data", "all.npz")


def test_colours_in_another_layout_than_the_training_rows_are_not_guessed(mnist, rng):
    x = (small_digits(mnist, slice(40))[..., None] * rng.uniform(0.2, 1, (40, 1, 1, 3))).astype(
        "u1"
    )
    planes, y = x.transpose(0, 3, 1, 2).reshape(40, -1), np.arange(40) % 2
    trained = fit("cnn", planes, y, 1, 40, progress=False)
    assert_allclose(trained.predict(planes[:1]), trained.predict(x[:1]), atol=1e-5)
    with pytest.raises(ValueError, match="--row-shape 3x20x20 or --row-shape 20x20x3"):
        trained.predict(x.reshape(40, -1))

    tiny = x.reshape(40, 5, 4, 5, 4, 3).mean(axis=(2, 4)).transpose(0, 3, 1, 2).reshape(40, -1)
    with pytest.raises(ValueError, match="--row-shape 5x5x3 or --row-shape 3x5x5"):
        fit("small", tiny, y)


@pytest.mark.parametrize(("classes", "epochs"), [(10, 6), (30, 18), (100, 30)])
def test_more_classes_get_more_epochs(classes, epochs):
    split = Split(np.zeros((1600, 8, 8, 1)), np.arange(1600) % classes, (0, 1))
    data = Dataset(split, split, tuple(map(str, range(classes))))
    assert settings_for(CATALOGUE["small"], data, {}).epochs == epochs


@pytest.mark.parametrize("background", [0, 1])
def test_only_the_ink_decides_whether_an_image_is_inverted(background, mnist):
    """A frame is not the paper, and dim paper may have either ink."""
    light_ink = mnist.test.pixels(slice(50))
    same = np.abs(background - light_ink)
    framed = same.copy()
    framed[:, [0, -1]] = framed[:, :, [0, -1]] = 1 - background
    dim = 0.45 * same + 0.55 * (1 - background)
    for x in (same, framed, dim):
        assert not has_opposite_ink(x, background).any()
        assert has_opposite_ink(x, 1 - background).all() or x is framed


def test_training_images_are_left_out_however_the_data_has_changed(cli, refused, rng):
    x, y = rng.integers(256, size=(70, 10, 10), dtype="u1"), np.arange(70) % 2
    np.savez("first.npz", x=x[:60], y=y[:60])
    cli("train", "--model", "cnn", "--data", "first.npz", "--epochs", 1, "--out", "run")
    Path("shared.npz").write_bytes(Path("run/model.npz").read_bytes())
    np.savez("more.npz", x=x[::-1] / 255, y=y[::-1])
    assert evaluated(cli, "--checkpoint", "shared.npz", "--data", "more.npz")["size"] == 12 + 10

    seen = load_dataset("first.npz").train.take(slice(9))
    np.savez("seen.npz", x=seen.images, y=seen.labels)
    assert "none held out" in refused("evaluate", "--checkpoint", "run", "--data", "seen.npz")


def test_an_array_that_could_be_stored_or_loaded_is_not_guessed(cli, mnist):
    x = small_digits(mnist, slice(12))[..., None]
    np.savez("data.npz", x=x.swapaxes(1, 2), y=np.arange(12) % 2)
    cli(
        "train",
        "--model",
        "cnn",
        "--data",
        "data.npz",
        "--transpose",
        "--epochs",
        1,
        "--out",
        "run",
    )
    trained = load_checkpoint("run/model.npz")
    with pytest.raises(ValueError, match="transpose="):
        trained.predict(x)
    as_stored = trained.predict(x.swapaxes(1, 2), transpose=True)
    assert_allclose(as_stored, trained.predict(x, transpose=False))


@pytest.mark.parametrize("white", [1, 255])
def test_overshoot_from_resampling_or_noise_does_not_change_the_scale(white, mnist, rng):
    trained, x = load_bundled("cnn"), mnist.test.pixels(slice(20))
    turned = ndimage.rotate(x, 10, axes=(1, 2), reshape=False)
    for pixels in (turned, x + rng.normal(0, 0.1, x.shape), x + rng.normal(0, 0.2, x.shape)):
        assert pixels.min() < -0.1
        expected = trained.model.predict(trained.params, trained.state, pixels.astype("f4"))
        assert_allclose(trained.predict(white * pixels), expected, atol=1e-4)


LEVELS = np.array([0, 1, 2])[np.arange(36) % 3, None, None]
UNUSUAL_SCALES = {
    "a bright class on -1..1": lambda noise: 0.6 * noise - 0.95 + 0.65 * LEVELS,
    "a quiet class about 0": lambda noise: (noise - 0.5) * 0.2 * 8.0**LEVELS,
    "a dark class in 12 bits": lambda noise: (250 * 4**LEVELS * noise).astype("u2"),
    "far above 0": lambda noise: (29_000 + 700 * LEVELS + 120 * noise).astype("u2"),
}


@pytest.mark.parametrize("kind", UNUSUAL_SCALES)
def test_a_training_image_alone_keeps_the_training_scale(kind, cli, rng):
    x, y = UNUSUAL_SCALES[kind](rng.random((36, 10, 10))), LEVELS.ravel()
    np.savez("data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    cli("train", "--model", "cnn", "--data", "data.npz", "--epochs", 1, "--out", "run")
    pixels = load_dataset("data.npz").test.pixels()
    for trained in (fit("cnn", x, y, 1, 36, progress=False), load_checkpoint("run/model.npz")):
        expected = trained.model.predict(trained.params, trained.state, pixels)
        for k in range(3):
            assert_allclose(trained.predict(x[k : k + 1])[0], expected[k], atol=1e-5)
    assert_allclose(trained.predict(pixels), expected, atol=1e-5)
    for k in range(3):
        np.savetxt("rows.csv", x[k::3].reshape(12, -1), "%.8g", ",")
        assert_allclose(
            scores_from(cli, "--checkpoint", "run", "rows.csv"), expected[k::3], atol=1e-4
        )


def test_loaded_test_images_may_overshoot_the_training_extremes(cli, rng):
    x, y = rng.normal(size=(24, 12, 12, 1)), np.arange(24) % 2
    test = x.copy()
    test[0, 0, 0] = x.max() + 0.1
    np.savez("data.npz", x_train=x, y_train=y, x_test=test, y_test=y)
    cli("train", "--model", "cnn", "--data", "data.npz", "--epochs", 1, "--out", "run")
    trained, pixels = load_checkpoint("run/model.npz"), load_dataset("data.npz").test.pixels()
    assert pixels.max() > 1
    assert_allclose(trained.predict(pixels), trained.predict(test), atol=1e-5)


def test_an_array_that_could_be_on_either_scale_is_not_guessed(cli, rng):
    x = UNUSUAL_SCALES["a bright class on -1..1"](rng.random((36, 10, 10)))[..., None]
    np.savez("data.npz", x=x, y=LEVELS.ravel())
    cli("train", "--model", "cnn", "--data", "data.npz", "--epochs", 1, "--out", "run")
    trained = load_checkpoint("run/model.npz")
    with pytest.raises(ValueError, match=r"pixel_range=\(0, 1\) or pixel_range=\(-0\.9"):
        trained.predict(x[2:3])
    alone = trained.predict(x[2:3], pixel_range=trained.data.pixel_range)
    assert_allclose(alone, trained.predict(x)[2:3], atol=1e-5)


def test_ink_that_tells_the_class_is_seen_however_the_labels_alternate(mnist, tmp_path):
    x, y = small_digits(mnist, slice(600)), np.arange(600) % 2
    np.savez(tmp_path / "data.npz", x=np.where(y[:, None, None], 255 - x, x), y=y)
    assert load_dataset(tmp_path / "data.npz").train.plain_background is None


def test_transposed_pictures_that_are_not_square_are_not_squashed(cli, rng):
    x, y = rng.integers(256, size=(20, 12, 20), dtype="u1"), np.arange(20) % 2
    files = write_pictures("pictures", x, y)
    flags = "--model", "cnn", "--data", "pictures", "--transpose", "--epochs", 1, "--out", "run"
    assert cli("train", *flags)[0] == 0
    trained = load_checkpoint("run/model.npz")
    pixels = x.swapaxes(1, 2)[..., None] / np.float32(255)
    expected = trained.model.predict(trained.params, trained.state, pixels)
    assert_allclose(scores_from(cli, "--checkpoint", "run", *files), expected, atol=1e-4)
    assert evaluated(cli, "--checkpoint", "run", "--data", "pictures")["size"] == 4
