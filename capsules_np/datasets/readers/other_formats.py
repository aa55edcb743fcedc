"""What to tell the owner of a file in a format that is not read."""

from pathlib import Path

HDF5 = """is an HDF5 file, which is not read. Run `pip install h5py`, paste these lines into \
Python, and give --data {out}

import h5py, numpy as np
file, names = h5py.File({path!r}), []
file.visit(names.append)
arrays = {{n: np.asarray(file[n]) for n in names if isinstance(file[n], h5py.Dataset)}}
arrays = {{n: a.astype("S") if a.dtype == object else a for n, a in arrays.items()}}
np.savez({out!r}, **{{n.replace("/", "_"): a for n, a in arrays.items()}})"""

PARQUET = """is a Parquet file, which is not read. If it has a column for each pixel, save it as \
CSV. If it holds image files, run `pip install pyarrow`, paste these lines into Python with your \
own columns' names, and give --data {out}

import pathlib, pyarrow.parquet
table = pyarrow.parquet.read_table({path!r}).to_pydict()
for k, (image, label) in enumerate(zip(table["image"], table["label"])):
    folder = pathlib.Path({out!r}, str(label))
    folder.mkdir(parents=True, exist_ok=True)
    _ = (folder / f"{{k}}.png").write_bytes(image["bytes"])
"""


def refusal_for(path: Path) -> str | None:
    """The cause and the remedy, if the file's suffix is that of such a format."""
    suffix = path.suffix.lower()
    if suffix in (".h5", ".hdf5"):
        return HDF5.format(path=str(path), out=f"{path}.npz")
    if suffix == ".parquet":
        return PARQUET.format(path=str(path), out=f"{path.with_suffix('')}_images")
    if suffix in (".pkl", ".pickle", ".p", ".pt", ".pth", ".meta"):
        return "is a pickle, which is never loaded; save its images and labels with numpy.savez"
    if suffix in (".xlsx", ".xls", ".ods"):
        return "is a spreadsheet; save it as CSV"
    if suffix == ".arrow":
        return "is an Arrow file, which is not read; save its images and labels with numpy.savez"
    return None
