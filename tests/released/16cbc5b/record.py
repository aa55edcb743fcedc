"""How this folder was written. It runs only with the release at 16cbc5b installed.

python record.py FOLDER CHECKOUT_OF_THAT_RELEASE
"""

import json
import os
import re
import sys
import tempfile
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from capsules_np import models
from capsules_np.checks.cases import tiny_models
from capsules_np.cli import main
from capsules_np.papers.catalogue import CATALOGUE
from capsules_np.training import fit, load_checkpoint
from capsules_np.training.run import Run
from capsules_np.training.start import data_for, first_checkpoint

TINY = tiny_models()
BARS = models.CapsNet((8, 10, 1), 3, 3, 3, 2, 4, 3, 2, 5, (6, 4))
RUNS = {  # the model's name, the model, its data, and the flags that read it
    **{name: (name, model, f"{name}-data.npz", {}) for name, model in TINY.items()},
    "constellation": ("constellation", replace(TINY["constellation"], corners=(4, 4, 3)), None, {}),
    "glom": ("glom", TINY["glom"], None, {}),
    "competing-scae": ("scae", replace(TINY["scae"], independent=False), "scae-data.npz", {}),
    "bare-transforming": (
        "transforming",
        models.TransformingAutoencoder((7, 8, 1), recognition=2, generation=3),
        "transforming-data.npz",
        {},
    ),
    "table": ("small", BARS, "table.csv", {"row_shape": (10, 8), "transpose": True}),
    "folders": ("small", BARS, "folders", {"image_size": (8, 10)}),
}


@dataclass(frozen=True)
class OwnAutoencoder(models.StackedCapsuleAutoencoder):
    note: str = "mine"


def write_data():
    rng, y = np.random.default_rng(0), np.arange(45) % 3
    for name, model in TINY.items():
        if name == "geometric":  # noise has no edges
            x = np.kron(255 * (rng.random((45, 4, 5)) < 0.5), np.ones((1, 3, 3))).astype(np.uint8)
            np.savez_compressed(f"{name}-data.npz", x=x, y=y)
        elif hasattr(model, "image_shape"):
            x = 85 * rng.integers(4, size=(45, *model.image_shape), dtype=np.uint8)
            np.savez_compressed(f"{name}-data.npz", x=x, y=y)
    x = rng.integers(256, size=(45, 10, 8), dtype=np.uint8)
    np.savetxt("table.csv", np.c_[y, x.reshape(45, -1)], "%d", ",")
    for k, image in enumerate(x):
        Path("folders", "abc"[y[k]]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"folders/{'abc'[y[k]]}/{k}.png")


def stopped_runs(arrays):
    """Each is stopped after 3 steps of 8. The arrays say where it ends when it is resumed."""
    for file, (name, model, path, flags) in RUNS.items():
        data = data_for(name, path, **flags)
        settings = replace(
            CATALOGUE[name].recipe, epochs=2, batch_size=10, limit=36, shard_size=4, warm_up=2
        )
        if name == "geometric":
            flags = {"image_size": data.image_shape[:2]}
        start = first_checkpoint(name, model, settings, data, path, **flags)
        run = Run(start, data, Path(f"{file}.npz"))
        list(islice(run.steps(map), 3))
        run.save()
        x = arrays[f"stopped/{file}/x"] = data.test.pixels(slice(3))
        arrays[f"stopped/{file}/scores"] = run.latest.predict(x)
        with tempfile.TemporaryDirectory() as out:
            Path(out, "model.npz").write_bytes(run.path.read_bytes())
            assert main(["train", "--resume", "--out", out]) == 0
            ended = load_checkpoint(Path(out, "model.npz"))
        arrays[f"stopped/{file}/end"] = np.concatenate([p.ravel() for p in ended.params.values()])
        arrays[f"stopped/{file}/losses"] = np.array(ended.curves["loss"])


def fitted(arrays):
    """Checkpoints from `fit`: of standardised pixels, and of a user's own class."""
    rng, y = np.random.default_rng(1), np.arange(24) % 3
    own = OwnAutoencoder(**vars(TINY["scae"]))
    for file, model, x in (
        ("fitted", BARS, rng.standard_normal((24, 8, 10))),
        ("own-class", own, rng.random((24, 4, 5))),
    ):
        trained = fit(model, x, y, epochs=1, progress=False)
        trained.save(f"{file}.npz")
        arrays[f"{file}/x"], arrays[f"{file}/scores"] = x[:3], trained.predict(x[:3])


def samples(checkout):
    """Every block of Python and of shell in the manual."""
    return {
        page.stem: blocks
        for page in sorted(checkout.glob("docs/*.md"))
        if (blocks := re.findall("```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    }


if __name__ == "__main__":
    manual, arrays = samples(Path(sys.argv[2])), {}
    os.chdir(sys.argv[1])
    write_data()
    stopped_runs(arrays)
    fitted(arrays)
    np.savez_compressed("outputs.npz", **arrays)
    Path("samples.json").write_text(json.dumps(manual, indent=1) + "\n")
