"""The lessons' exercises, which check themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from capsules_np._arrays import Array
from capsules_np.checks.comparison import compare
from capsules_np.checks.gradients import relative_error


def same(answer: Any, expected: Array | float, tolerance: float = 1e-6) -> bool:
    """Equal in shape, and in value to within a relative error."""
    answer, expected = np.asarray(answer, float), np.asarray(expected, float)
    return answer.shape == expected.shape and relative_error(answer, expected) <= tolerance


def passes(name: str, answer: Callable[..., Any]) -> None:
    """Assert that `compare` finds the answer right. If not, the error says what it found."""
    report = compare(name, answer)
    if isinstance(report.error, NotImplementedError):
        raise report.error
    assert report.ok, report.details


@dataclass(frozen=True)
class Exercise:
    """A decorator for an exercise's check: a function that asserts what a right answer does."""

    check: Callable[[Any], None]

    def __call__(self, answer: Any) -> None:
        """Print whether the answer is right. This never raises, so that Run All always finishes."""
        try:
            if answer is None:
                raise NotImplementedError
            self.check(answer)
        except NotImplementedError:
            print("Not attempted yet.")
        except AssertionError as error:
            print(f"Not right yet. {error}")
        except Exception as error:
            print(f"Your answer raised {type(error).__name__}: {error}")
        else:
            print("Correct.")

    def confirm(
        self, solution: Any, *, wrong: Any = None, hints: Sequence[tuple[Any, str]] = ()
    ) -> None:
        """Raise unless the check accepts the solution, and rejects each wrong answer.

        `hints` pairs each wrong answer with some words of the hint that it must be given.
        """
        self.check(solution)
        for k, (answer, words) in enumerate([*hints, *([] if wrong is None else [(wrong, "")])]):
            try:
                self.check(answer)
            except AssertionError as error:
                if words not in str(error):
                    raise AssertionError(f"wrong answer {k} is told {error}, not {words}") from None
            else:
                raise AssertionError(f"the check accepts wrong answer {k}")
