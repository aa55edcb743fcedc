"""A built lesson as a plain page, so that the rooms' links work offline, with no book."""

import html
import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><link rel="icon" href="../icon.svg">
<link rel="stylesheet" href="../style.css"><link rel="stylesheet" href="../lesson.css">
<article><p class="hint">This is a copy to read. To run it, type <code>make read</code> in the
project's folder.</p>{cells}</article></html>"""


def lessons() -> dict[str, Path]:
    """The built notebooks, by name."""
    folder = Path(str(files("capsules_np._lessons")))
    return {path.stem: path for path in folder.glob("*.ipynb")}


def _mathml(latex: str, options: dict[str, Any]) -> str:
    latex = latex.replace("{aligned}", "{split}")  # the same layout, by the name that it knows
    return convert(latex, display="block" if options["display_mode"] else "inline")


def _markdown(lines: list[str]) -> str:
    reader = MarkdownIt().enable("table").use(dollarmath_plugin, renderer=_mathml)
    reader.use(anchors_plugin, max_level=3)
    page = re.sub(r'href="(\w+)\.ipynb', r'href="\1', reader.render("".join(lines)))
    return re.sub(r'<a href="[^":]*\.[^":]*">(.*?)</a>', r"\1", page)  # the manual is not here


def _output(output: dict[str, Any]) -> str:
    data = output.get("data", {"text/plain": output.get("text")})
    if "image/png" in data:
        return f'<img alt="A figure" src="data:image/png;base64,{"".join(data["image/png"])}">'
    if "text/markdown" in data:
        return _markdown(data["text/markdown"])
    return f'<pre class="output">{html.escape("".join(data["text/plain"]))}</pre>'


def _cell(cell: dict[str, Any]) -> str:
    if cell["cell_type"] == "markdown":
        return _markdown(cell["source"])
    code = f"<pre><code>{html.escape(''.join(cell['source']))}</code></pre>"
    if "hide-input" in cell["metadata"].get("tags", ()):
        code = f"<details><summary>Code</summary>{code}</details>"
    return code + "".join(map(_output, cell["outputs"]))


def lesson_page(path: Path) -> str:
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    title = html.escape(cells[0]["source"][0].strip("# \n"))
    return PAGE.format(title=title, cells="\n".join(map(_cell, cells)))
