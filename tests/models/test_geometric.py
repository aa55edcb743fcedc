"""What the geometric network's frames guarantee, whatever its weights."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import correlate1d

from capsules_np.models import GeometricCapsNet
from capsules_np.ops import similarity_votes_forward, top_down_forward
from capsules_np.papers.geometric import reference
from capsules_np.papers.geometric.page import LEAST_LAM, PARTS_OF_A_DIGIT, route_page, vote_on_page
from capsules_np.papers.geometric.parts import (
    BAND,
    SLOPE,
    SMOOTH,
    filtered,
    find_parts,
    gradient,
    patch_offsets,
    read_patches,
)
from capsules_np.papers.geometric.votes import as_complex, as_real
from capsules_np.routing import kernel_routing_forward, similarity_routing_forward
from capsules_np.training import fit, load_checkpoint

MODEL = GeometricCapsNet(3, hidden=(7,), patch_size=4, spacing=1.3, parts=160, levels=3)


@pytest.fixture
def params(rng):
    return {k: 0.3 * rng.standard_normal(shape) for k, shape in MODEL.shapes()[0].items()}


@pytest.fixture
def digit(mnist):
    return mnist.train.pixels(slice(1))[..., 0].astype(float)


def test_the_slope_and_the_patch_match_plain_loops(rng):
    ink = np.kron(rng.random((1, 3, 4)), np.ones((3, 3)))
    slopes = [reference.gradient(ink[0], *at) for at in np.ndindex(9, 12)]
    assert_allclose(gradient(ink).ravel(), slopes, atol=1e-12)
    parts = find_parts(ink, 5)
    plain = [
        reference.patch(ink[0], z, q, 4, 1.3, 0.5) for z, q in zip(*parts.z, *parts.q, strict=True)
    ]
    assert_allclose(read_patches(ink, parts, patch_offsets(4, 1.3, 0.5))[0], plain, atol=1e-12)


@pytest.mark.parametrize("levels", [1, 2])
def test_the_whole_network_matches_plain_loops(levels, rng):
    model = replace(MODEL, classes=2, levels=levels)
    params = {k: 0.3 * rng.standard_normal(shape) for k, shape in model.shapes()[0].items()}
    ink = np.zeros((5, 18))
    ink[1:4, 2:4] = ink[3, 4:6] = 1
    expected = reference.geometric(
        params, ink, size=4, spacing=1.3, spread=model.spread, levels=levels, lam=model.lam
    )
    assert expected.max() > 0.05
    assert_allclose(model.predict(params, {}, ink[None, :, :, None])[0], expected, rtol=1e-6)


def test_a_part_faces_the_ink_and_a_turn_carries_its_frame_and_votes_but_not_its_patch(
    params, digit
):
    step = np.zeros((1, 9, 9))
    step[:, :, 5:] = 1
    edge = find_parts(step)
    assert_allclose(edge.q[edge.z == 4 + 4j], [1], atol=1e-12)

    turned = np.rot90(digit, -1, (1, 2))  # clockwise: z goes to i z + 27
    before, after = find_parts(digit), find_parts(turned)
    after = after.take(np.array([after.z[0].tolist().index(1j * z + 27) for z in before.z[0]]))
    assert_allclose(after.q, 1j * before.q, atol=1e-9)
    assert_allclose(MODEL.patches(turned, after), MODEL.patches(digit, before), atol=1e-9)
    place, direction = as_complex(MODEL.vote(params, MODEL.patches(digit, before), before).V)
    moved = as_complex(MODEL.vote(params, MODEL.patches(turned, after), after).V)
    assert_allclose(moved, (1j * place + 27 / 6, 1j * direction), atol=1e-9)


def test_scores_ignore_the_canvas_the_batch_and_the_number_of_calls(params, digit):
    x = np.pad(digit, ((0, 0), (3, 9), (3, 9)))[..., None]
    scores = MODEL.predict(params, {}, x)
    canvas = np.pad(x, ((0, 0), (0, 2), (0, 31), (0, 0)))
    batch = np.concatenate([np.zeros_like(x), x, x[:, ::-1]])
    assert_allclose(MODEL.predict(params, {}, canvas), scores, atol=1e-9)
    assert_allclose(MODEL.predict(params, {}, batch)[:2], [[0, 0, 0], scores[0]], atol=1e-9)
    assert np.array_equal(MODEL.predict(params, {}, x), scores)


def test_a_similarity_carries_the_votes_and_keeps_the_couplings(rng):
    y, M = 0.3 * rng.standard_normal((1, 6, 2, 5)), 1 + 0.2 * rng.standard_normal((1, 6, 4))
    a, r, t = np.full((1, 6), 1 / 6), 3.7 * np.exp(2j), 40 - 9j

    def changed(poses):
        z, q = as_complex(poses)
        return as_real(t + r * z, r * q)

    V, elsewhere = (similarity_votes_forward(y, poses)[0] for poses in (M, changed(M)))
    assert_allclose(elsewhere, changed(V))
    c = similarity_routing_forward(V, a)[0]
    assert c.max() > 0.3
    assert_allclose(similarity_routing_forward(elsewhere, a)[0], c, atol=1e-9)


def test_a_part_with_no_presence_changes_nothing(rng):
    V, a = 1 + 0.2 * rng.standard_normal((1, 6, 3, 4)), np.array([[0.3, 0.2, 0.2, 0.2, 0.1, 0]])
    without = similarity_routing_forward(V[:, :5], a[:, :5])[0]
    assert_allclose(similarity_routing_forward(V, a)[0][:, :5], without)


def test_what_the_layer_above_expects_settles_a_tie():
    V = np.tile([[0.0, 0, 1, 0], [0, 0, -1, 0]], (1, 5, 1, 1))  # a 6, or a 9 upside down
    a = np.full((1, 5), 0.2)
    assert_allclose(*similarity_routing_forward(V, a)[0].T)
    for j in range(2):
        t, _ = top_down_forward(V, np.broadcast_to(V[0, 0, j], V.shape))
        assert (similarity_routing_forward(V, a, t)[0][..., j] > 0.95).all()


def test_a_blank_image_trains_with_finite_float32_gradients(rng):
    params, _ = MODEL.init(rng)
    x, targets = np.zeros((2, 9, 11, 3), np.float32), np.eye(3, dtype=np.float32)[:2]
    outcome, cache = MODEL.loss_forward(params, {}, x, targets)
    grads = MODEL.loss_backward(1.0, cache)
    assert np.isfinite(outcome.loss) and grads.keys() == params.keys()
    assert all(np.isfinite(g).all() and g.dtype == np.float32 for g in grads.values())


def test_agreeing_votes_win_their_parts_and_a_lone_vote_has_no_parent(rng):
    V = 20 * rng.standard_normal((1, 6, 2, 4))
    V[0, :3, 0], V[0, 3:5, 1] = 1, -2
    c = kernel_routing_forward(V)[0][0]
    assert (c[:3, 0] > 0.9).all() and (c[3:5, 1] > 0.85).all() and c[5].sum() < 1e-6


def test_a_page_routed_cell_by_cell_is_routed_as_in_one_piece(params, digit):
    params["voter2.w"] *= 0.3  # so that no vote reaches further than a digit is wide
    params["voter2.b"][-1] = 3  # and every part is present
    page = route_page(MODEL, vote_on_page(MODEL, params, np.tile(digit[0], (2, 3))))
    a = page.p[None] / PARTS_OF_A_DIGIT
    whole, _ = similarity_routing_forward(page.V[None], a, lam=LEAST_LAM)
    assert len(set(page.level)) == 3 and whole.max() > 0.4
    assert_allclose(page.c[-1], whole[0], atol=0.02)


@pytest.mark.slow
def test_fit_learns_upright_shapes_and_knows_them_on_their_side(tmp_path):
    x, y = np.zeros((48, 20, 20), np.uint8), np.array(["ell", "tee"] * 24)
    x[:, 3:6, 3:17] = x[::2, 3:17, 3:6] = x[1::2, 3:17, 9:12] = 255
    trained = fit("geometric", x, y, epochs=12, hidden=(24,), validation=False, progress=False)
    trained.save(tmp_path / "model.npz")
    elsewhere = np.pad(np.rot90(x[:2], 1, (1, 2)), ((0, 0), (25, 3), (1, 9)))
    scores = load_checkpoint(tmp_path / "model.npz").predict(elsewhere)
    assert scores.argmax(axis=1).tolist() == [0, 1]


def test_a_filter_has_no_seam_between_its_bands(rng):
    x = rng.random((2, 2 * BAND + 5, BAND + 1))
    expected = correlate1d(correlate1d(x, SLOPE, 1, mode="constant"), SMOOTH, 2, mode="constant")
    assert_allclose(filtered(x, SLOPE, SMOOTH), expected, atol=1e-12)
