"""The README, the manual and the lessons, as they stand, with their links to code redirected."""

import os
import pkgutil
import re
from pathlib import Path

import nbformat
from code_pages import ROOT, CodePages

COURSE = ROOT / "notebooks/README.md"
LINK = re.compile(r"(?<!!)\[([^\]]*)\]\(([\w./-]+)\)")
EQUATION_ROW = re.compile(r"^\| `([\w-]+)` \| (\[.*?) \| (.*?) \| (.*?) \|$", re.MULTILINE)


def relinked(text: str, folder: Path, code: CodePages) -> str:
    def redirect(link: re.Match[str]) -> str:
        words, target = link.groups()
        if target.endswith((".md", ".ipynb", ".png", ".jpg", ".gif")):
            return link[0]
        test = f"test_{words}" if Path(target).name.startswith("test_") and "_" in words else ""
        return f"[{words}]({code.target(folder / target, test)})"

    return LINK.sub(redirect, text).replace("](../README.md", "](../index.md")


def _with_code_linked(names: str, code: CodePages) -> str:
    def link(name: re.Match[str]) -> str:
        return f"[{name[0]}]({code.target_of(pkgutil.resolve_name(f'capsules_np.{name[1]}'))})"

    return re.sub(r"`([\w.]+)`", link, names)


def _course(code: CodePages) -> str:
    """Its index of equations links each name to its cell, and to its code."""

    def row(found: re.Match[str]) -> str:
        name, lessons, functions, test = found.groups()
        first = re.search(r"\((\w+?)_", lessons)[1]
        cell = f"[`{name}`](#eq-{first}-{name})"
        return f"| {cell} | {lessons} | {_with_code_linked(functions, code)} | {test} |"

    return EQUATION_ROW.sub(row, COURSE.read_text(encoding="utf-8"))


def _where_it_is(functions: str, test: str, code: CodePages) -> str:
    if not functions:
        return "The cell above is this equation's code. The library has no function for it."
    return f"In the library: {_with_code_linked(functions, code)}, tested by {test}."


def _lesson(path: Path, code: CodePages) -> str:
    """Under each equation's cell goes a line that leads to its function and its test."""
    index = {row[0]: row[2:] for row in EQUATION_ROW.findall(COURSE.read_text(encoding="utf-8"))}
    notebook, cells, seen = nbformat.read(path, 4), [], set()
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "python"}
    for cell in notebook.cells:
        names = [tag[3:] for tag in cell.metadata.get("tags", ()) if tag.startswith("eq:")]
        labels = [f"(eq-{path.name.partition('_')[0]}-{n})=" for n in names if n not in seen]
        seen.update(names)
        rows = dict.fromkeys(index[name] for name in names)
        lines = [f"{{.equation-code}}\n{_where_it_is(*row, code)}" for row in rows]
        before, after = (
            [nbformat.v4.new_markdown_cell("\n\n".join(texts))] * bool(texts)
            for texts in (labels, lines)
        )
        cells += [*before, cell, *after]
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = relinked(cell.source, path.parent, code)
    notebook.cells = cells
    return nbformat.writes(notebook)


def _contents(caption: str, pages: list[str]) -> str:
    return "\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"])


def _front(code: CodePages, reference: list[str]) -> str:
    """The README. Its table of pages, and the course's full path, give the order of reading."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    path = COURSE.read_text(encoding="utf-8").split("## The full path")[1].split("\n## ")[0]
    parts = {"Start here": ["The playground <play>", "notebooks/README"]}
    for part, page in re.findall(r"^\| (?:\*\*(.*?)\*\*|\[.*?\]\((\w+)\.)", path, re.MULTILINE):
        if part:
            parts[part] = pages = []
        else:
            pages.append(f"notebooks/{page}")
    parts["Manual"] = re.findall(r"^\| \[.*?\]\((docs/[\w-]+)\.md\)", readme, re.MULTILINE)
    parts["Reference"] = [*reference, "notebooks/glossary", "data/README", "CHANGELOG"]
    title, rest = relinked(readme, ROOT, code).split("\n", 1)
    invitation = (
        '<a class="start" href="playground/index.html">Open the playground</a> '
        '<a class="start" href="notebooks/README.html">Start the course</a>'
    )
    if repository := os.environ.get("GITHUB_REPOSITORY"):  # where it is being published from
        invitation += f"\n\nTo run the lessons, clone <https://github.com/{repository}>."
    return "\n\n".join([title, invitation, rest, *(_contents(*part) for part in parts.items())])


def written_pages(code: CodePages, reference: list[str]) -> dict[str, str]:
    """Each page's text, by its path in the book."""
    pages = {"index.md": _front(code, reference)}
    pages["play.md"] = (ROOT / "book/play.md").read_text(encoding="utf-8")
    patterns = ("CHANGELOG.md", "docs/*.md", "data/*.md", "notebooks/*.md")
    for path in (p for pattern in patterns for p in ROOT.glob(pattern)):
        text = _course(code) if path == COURSE else path.read_text(encoding="utf-8")
        pages[path.relative_to(ROOT).as_posix()] = relinked(text, path.parent, code)
    for path in ROOT.glob("notebooks/*.ipynb"):
        pages[f"notebooks/{path.name}"] = _lesson(path, code)
    return pages
