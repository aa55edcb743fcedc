"""From ink or arrays to an answer: a class, a score on labelled data, or a parse."""

import numpy as np

from capsules_np._arrays import Array

SURE, CLEAR_LEAD = 0.6, 0.35


def is_doubtful(scores: Array) -> bool:
    """Whether one image's best score is low, or leads the second by little."""
    second, best = np.sort(scores)[-2:]
    return bool(best < SURE or best - second < CLEAR_LEAD)
