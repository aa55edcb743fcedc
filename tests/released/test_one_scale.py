"""The `geometric` weights that release 16cbc5b bundled, which know one scale only.

The scores are that release's own `predict`, for the first 20 test digits.
"""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from capsules_np.parsing import parse
from capsules_np.training import load_checkpoint

HERE = Path(__file__).parent / "16cbc5b"


def test_they_predict_as_they_did(mnist):
    scores = load_checkpoint(HERE / "bundled-geometric.npz").predict(mnist.test.images[:20])
    assert_allclose(scores, np.load(HERE / "bundled-geometric-scores.npy"), atol=1e-4)


def test_they_parse_digits_of_mnists_size(mnist):
    page = np.hstack(mnist.test.images[[0, 1, 4], :, :, 0])
    found = parse(page, load_checkpoint(HERE / "bundled-geometric.npz"))
    assert [number.text for number in found.numbers] == ["724"]
    assert_allclose([it.size for it in found.objects], 1, rtol=1e-4)
