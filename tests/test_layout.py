"""Imports run one way, and no framework does our mathematics."""

import ast
import importlib
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "capsules_np"
LAYERS = [
    "protocol",
    "layers",
    "capsnet",
    "loop",
    "datasets",
    "papers",
    "ops",
    "routing",
    "models",
    "training",
    "parsing",
    "checks",
    "experiments",
    "plots",
    "playground",
    "cli",
]
PUBLIC = ["ops", "routing", "models", "datasets", "training", "parsing", "checks", "cli"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_nothing_above_it(layer):
    above = LAYERS[LAYERS.index(layer) + 1 :]
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for name in imports(path):
            assert not (name[0] == "capsules_np" and name[1] in above), f"{path} imports {name}"


def test_only_declared_libraries_are_imported():
    allowed = {*sys.stdlib_module_names, "capsules_np", "numpy", "PIL", "threadpoolctl", "tqdm"}
    for path in [*PACKAGE.rglob("*.py"), *(ROOT / "notebooks" / "src").glob("*.py")]:
        drawing = {"matplotlib", "IPython"} if path.parent.name == "plots" else set()
        science = {"scipy"} if path.parent.name in ("pictures", "experiments") else set()
        plumbing = {
            "readers": {"scipy"},
            "cli": {"filelock", "werkzeug"},
            "plots": {"anyascii"},
            "playground": {"flask", "werkzeug", "latex2mathml", "markdown_it", "mdit_py_plugins"},
        }
        own = drawing | science | plumbing.get(path.parent.name, set())
        assert {name[0] for name in imports(path)} <= allowed | own, path


def test_a_paper_imports_no_other_paper():
    folders = {path.parent.name for path in PACKAGE.glob("papers/*/entry.py")}
    for path in PACKAGE.glob("papers/*/*.py"):
        used = {name[2] for name in imports(path) if name[:2] == ["capsules_np", "papers"]}
        assert used & folders <= {path.parent.name}, path


def test_parsed_arguments_stop_at_each_commands_run():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef) and "Namespace" in ast.unparse(node.args):
                assert path.parent.name == "cli" and node.name in ("run", "given"), path


def test_every_folder_reaches_the_wheel():
    listed = (ROOT / "setup.cfg").read_text().split()
    for path in PACKAGE.rglob("__init__.py"):
        assert ".".join(path.parent.relative_to(ROOT).parts) in listed


@pytest.mark.parametrize("layer", PUBLIC)
def test_every_public_name_exists(layer):
    module = importlib.import_module(f"capsules_np.{layer}")
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
