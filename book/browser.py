"""The playground for the book: its page, Pyodide, and one archive of all that Python imports."""

import shutil
import zipfile
from pathlib import Path

from capsules_np.datasets.readers.idx import FILES

BOOK = Path(__file__).resolve().parent
ROOT = BOOK.parent
PYODIDE = "pyodide.mjs pyodide.asm.mjs pyodide.asm.wasm python_stdlib.zip pyodide-lock.json"
MODELS = ("small", "cnn", "geometric", "faces")
DATA = [*(f"{name}.npz" for name in MODELS), *(f"{name}.gz" for name in FILES[2:])]


def write_playground(folder: Path) -> None:
    shutil.copytree(ROOT / "capsules_np/playground/static", folder)
    for name in ("engine.js", "worker.js"):
        shutil.copy(BOOK / name, folder)
    (folder / "pyodide").mkdir()
    for name in PYODIDE.split():
        shutil.copy(BOOK / "node_modules/pyodide" / name, folder / "pyodide")

    with zipfile.ZipFile(folder / "python.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(ROOT.glob("capsules_np/**/*.py")):
            archive.write(path, path.relative_to(ROOT))
        for name in ["__init__.py", *DATA]:
            archive.write(ROOT / "data" / name, f"capsules_np/_data/{name}")
        for path in sorted((BOOK / "wheels").glob("*.whl")):
            with zipfile.ZipFile(path) as wheel:
                for name in wheel.namelist():
                    if "/tests/" not in name:
                        archive.writestr(name, wheel.read(name))
