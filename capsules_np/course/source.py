"""Library code, shown in a lesson."""

import inspect
import textwrap
from typing import Any


def as_markdown(code: Any) -> str:
    return f"```python\n{textwrap.dedent(inspect.getsource(code)).rstrip()}\n```"


def show_source(*objects: Any) -> None:
    """Display each function's current source.

    Its name is stored with the output, so that a test can find a notebook that shows an old
    version.
    """
    from IPython.display import display  # only notebooks have IPython

    for code in objects:
        name = f"{code.__module__}:{code.__qualname__}"
        forms = {"text/markdown": as_markdown(code), "text/plain": name}
        display(forms, raw=True, metadata={"source_of": name})
