"""Evidence that the code is right: the gradient checkers, and `compare`."""

from capsules_np.checks.comparison import compare
from capsules_np.checks.gradients import check_gradients, numerical_gradient, relative_error
from capsules_np.checks.whole_model import check_model

__all__ = [
    "check_gradients",
    "check_model",
    "compare",
    "numerical_gradient",
    "relative_error",
]
