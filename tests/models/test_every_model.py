"""What holds for every named model, on data that is nothing like MNIST's shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np.checks.cases import model_errors, tiny_models
from capsules_np.models import TransformingAutoencoder, build_model
from capsules_np.papers.catalogue import CATALOGUE

SHAPE, CLASSES = (19, 22, 3), 4
FOR_IMAGES = [name for name in CATALOGUE if "image_shape" in CATALOGUE[name].fields]


@pytest.fixture(scope="module", params=FOR_IMAGES)
def fresh(request):
    model = build_model(request.param, SHAPE, CLASSES)
    return model, *model.init(np.random.default_rng(0))


def test_init_makes_the_promised_arrays(fresh):
    model, *groups = fresh
    for arrays, shapes in zip(groups, model.shapes(), strict=True):
        assert {name: array.shape for name, array in arrays.items()} == shapes
        assert all(array.dtype == np.float32 for array in arrays.values())


def test_a_blank_image_is_finite_end_to_end(fresh):
    model, params, state = fresh
    x, targets = np.zeros((1, *SHAPE), np.float32), np.eye(CLASSES, dtype=np.float32)[:1]
    shifts = isinstance(model, TransformingAutoencoder)
    outcome, cache = model.loss_forward(params, state, x, targets[:, :2] if shifts else targets)
    grads = model.loss_backward(1.0, cache)
    assert np.isfinite(outcome.loss) and grads.keys() == params.keys()
    assert all(np.isfinite(g).all() and g.dtype == np.float32 for g in grads.values())


def test_an_image_scores_the_same_alone_and_in_a_batch(fresh, rng):
    model, params, state = fresh
    x = rng.random((7, *SHAPE), np.float32)
    scores = model.predict(params, state, x)
    assert len(scores) == 7
    assert_allclose(model.predict(params, state, x[3:4]), scores[3:4], atol=1e-4)


def test_an_image_of_another_shape_is_named(fresh):
    model, params, state = fresh
    with pytest.raises(ValueError, match=r"\(n, 19, 22, 3\), but has shape \(1, 20, 22, 3\)"):
        model.predict(params, state, np.zeros((1, 20, 22, 3), np.float32))


@pytest.mark.parametrize("name", FOR_IMAGES)
def test_a_small_image_is_refused_with_the_smallest_size(name):
    with pytest.raises(ValueError, match=r"too small .* at least \d+ x \d+"):
        build_model(name, (4, 30, 1), 2)


@pytest.mark.gradients
@pytest.mark.parametrize("name", tiny_models())
def test_every_parameters_gradient(name, rng, tabulate):
    model = tiny_models()[name]
    errors = model_errors(model, rng)
    tabulate(f"a whole {type(model).__name__}", errors)
    assert errors.keys() == model.shapes()[0].keys() and max(errors.values()) <= 1e-6, errors


def test_a_slightly_wrong_gradient_fails_at_both_steps(rng, monkeypatch):
    model = tiny_models()["cnn"]
    right = type(model).loss_backward
    monkeypatch.setattr(
        type(model), "loss_backward", lambda self, dloss, cache: right(self, 1.00001 * dloss, cache)
    )
    assert min(model_errors(model, rng).values()) > 1e-6
