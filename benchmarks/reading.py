"""How the time and the memory of `load_dataset` grow with the data.

    python benchmarks/reading.py

Each form of data set is written from MNIST's digits, at a usual size and at ten times that, and
read in a fresh process. The time is that process's CPU time, which other work hardly changes. The
memory is how far its peak rose. This needs Linux, and 1.5 GB each of memory and temporary space.
"""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image

from capsules_np.datasets import load_dataset


def class_folders(folder: Path, x, y) -> None:
    for k, (image, label) in enumerate(zip(x, y, strict=True)):
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{k}.png")


def images_and_table(folder: Path, x, y) -> None:
    (folder / "images").mkdir()
    for k, image in enumerate(x):
        Image.fromarray(image).save(folder / "images" / f"{k}.png")
    rows = "".join(f"{k}.png,{label}\n" for k, label in enumerate(y))
    (folder / "labels.csv").write_text("file,label\n" + rows)


def table_of_pixels(folder: Path, x, y) -> None:
    np.savetxt(folder / "digits.csv", np.c_[y, x.reshape(len(x), -1)], "%d", ",")


def npy_files(folder: Path, x, y) -> None:
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y)


def mat_file(folder: Path, x, y) -> None:
    scipy.io.savemat(folder / "digits.mat", {"X": np.moveaxis(x, 0, -1), "y": y})


FORMS = {
    "PNG files in class folders": (class_folders, 2_000),
    "PNG files and a table": (images_and_table, 2_000),
    "a table of pixels": (table_of_pixels, 6_000),
    "two `.npy` files": (npy_files, 60_000),
    "a `.mat` file": (mat_file, 60_000),
}


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def measure(folder: str) -> str:
    memory, start = peak_bytes(), time.process_time()
    load_dataset(folder)
    return f"{time.process_time() - start:.2f} s, {(peak_bytes() - memory) / 1e6:,.0f} MB"


def main() -> None:
    mnist = load_dataset().train
    print("| form | images | time and memory | with ten times the images |")
    print("| --- | --- | --- | --- |")
    for form, (write, count) in FORMS.items():
        results = []
        for rows in (np.arange(count), np.arange(10 * count) % len(mnist)):
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), mnist.images[rows, :, :, 0], mnist.labels[rows])
                with multiprocessing.get_context("spawn").Pool(1) as fresh:
                    results.append(fresh.apply(measure, [folder]))
        print(f"| {form} | {count:,} | {' | '.join(results)} |", flush=True)


if __name__ == "__main__":
    main()
