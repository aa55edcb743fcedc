"""The face network: its passes, its drawings, and what the bundled weights find."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np.checks.cases import tiny_models, tiny_problem
from capsules_np.course.experiments import faces as experiment
from capsules_np.course.experiments.records import recorded
from capsules_np.papers.geometric.faces import read_right, reference
from capsules_np.papers.geometric.faces.drawings import draw
from capsules_np.papers.geometric.faces.scenes import (
    FACE,
    FAULTS,
    FOUND,
    HOUSE,
    TEST,
    changed,
    face_dataset,
    parts_of,
    scene_of,
)
from capsules_np.papers.geometric.faces.training_view import training_view
from capsules_np.papers.geometric.votes import as_complex, as_real
from capsules_np.training import load_bundled

A_FACE = parts_of(FACE, 70 + 70j, 45 * np.exp(2j))


@pytest.fixture(scope="module")
def trained():
    return load_bundled("faces")


def upper_pass(trained, scene):
    """The presences and the poses, from the parts' true poses."""
    M, kind = scene[None, :, 1:5], scene[None, :, 0].astype(int)
    presence, P, _ = trained.model.upper().forward(trained.params, M, kind)
    return presence[0], P[0]


def test_the_face_network_equals_the_plain_loops(rng):
    model = tiny_models()["faces"]
    params, _, x, targets = tiny_problem(model, rng)
    view = training_view(model.lower, x, targets[:, 1:], rng)
    _, presence, P, _ = model.forward(params, view.patches, view.edges, view.real, view.kind)
    for n, kinds in enumerate(view.kind.tolist()):
        M = np.tile([0.0, 0, 1, 0], (len(kinds), 1))
        for p in np.flatnonzero(view.kind[n] >= 0):
            own = n * len(kinds) + p, view.real[n * len(kinds) + p]
            edges = view.patches[own], view.edges.z[own], view.edges.q[own]
            M[p] = reference.part_pose(params, *edges, kinds[p])
        settings = {key: getattr(model, key) for key in ("lam", "epsilon", "penalty")}
        expected = reference.wholes(params["relations.W"], M, kinds, **settings)
        assert expected[0].min() > 0.01  # or the comparison would say little
        assert_allclose(presence[n], expected[0], rtol=1e-4)
        assert_allclose(P[n], expected[1], rtol=1e-4)


def test_the_relations_learn_only_through_the_routing(rng):
    """With an ε so large that no vote is coupled, the presence has no gradient for them."""
    model = replace(tiny_models()["faces"], whole_pose_weight=0.0)
    problem = tiny_problem(model, rng)
    routed, unrouted = (
        abs(each.loss_backward(1.0, each.loss_forward(*problem)[1])["relations.W"]).max()
        for each in (model, replace(model, epsilon=1e9))
    )
    assert routed > 1e-3 and unrouted < 1e-12


def test_the_upper_layer_waits_for_the_lower(rng):
    model = tiny_models()["faces"]
    grads = model.loss_backward(1.0, model.loss_forward(*tiny_problem(model, rng), progress=0)[1])
    assert all(g.any() == name.startswith("voter") for name, g in grads.items())


def test_the_learned_relations_put_each_part_where_the_drawings_do(trained):
    for whole in (FACE, HOUSE):
        presence, P = upper_pass(trained, parts_of(whole, 5 - 3j, 40j))
        assert presence[whole] > 0.85 and presence[1 - whole] < 0.1
        assert_allclose(P[whole], [5, -3, 0, 40], atol=3)  # the learned radius is 5% too large


def test_a_similarity_carries_the_whole_and_keeps_its_presence(trained, rng):
    scene, move, times = scene_of("face", rng)[0], 31 - 400j, 7 * np.exp(1j)
    moved, (z, q) = scene.copy(), as_complex(scene[:, 1:5])
    moved[:, 1:5] = as_real(move + times * z, times * q)
    (before, P), (after, Q) = upper_pass(trained, scene), upper_pass(trained, moved[::-1])
    z, q = as_complex(P[FACE])
    assert after[FACE] == pytest.approx(before[FACE], abs=1e-4)
    assert_allclose(Q[FACE], as_real(move + times * z, times * q), rtol=1e-4)


@pytest.mark.parametrize("part", range(4))
def test_a_wrong_part_costs_more_than_a_hidden_one(part, trained):
    hidden = upper_pass(trained, np.delete(A_FACE, part, axis=0))[0][FACE]
    for times in (1j, -1, 1.8, 1 / 1.8):
        wrong = upper_pass(trained, changed(A_FACE, part, times=times))[0][FACE]
        assert wrong < trained.model.threshold < hidden


@pytest.mark.parametrize("case", TEST)
def test_a_drawing_of_each_case_is_read_from_its_ink(case, trained):
    scene, truth = scene_of(case, np.random.default_rng(0), radii=(32, 50))
    assert read_right(trained.predict(scene[None])[0], truth)


@pytest.mark.parametrize("ink", [np.zeros((1, 1)), np.zeros((40, 90)), np.ones((50, 50))])
def test_a_blank_page_has_no_whole(ink, trained):
    assert trained.model.read(trained.params, ink.astype(np.float32)).wholes == []


def test_ink_may_be_true_and_false_but_not_bytes_or_colours(trained):
    ink = draw(parts_of(FACE, 80 + 80j, 50)) > 0.5
    assert len(trained.model.read(trained.params, ink).wholes) == 1
    for wrong, cause in ((255 * ink, "divide bytes"), (np.dstack([ink] * 3), "height, width")):
        with pytest.raises(ValueError, match=cause):
            trained.model.read(trained.params, wrong)


def test_a_scene_is_right_only_with_each_whole_once_and_in_its_pose():
    face, house = [FACE, 50, 50, 40, 0], [HOUSE, 50, 50, 40, 0]
    truth, nothing = np.array([face]), np.full((1, 5), -1)
    assert read_right(truth, truth) and read_right(nothing, nothing)
    for found in ([house], [face, face], [face, house], [[FACE, 50, 50, 0, 40]], nothing):
        assert not read_right(np.array(found), truth)
    assert not read_right(truth, nothing)


def test_every_drawing_fits_its_page(rng):
    for case in TEST:
        ink = draw(scene_of(case, rng)[0])
        assert ink.max() == 1 and not ink[[0, -1]].any() and not ink[:, [0, -1]].any()


@pytest.mark.slow
def test_no_training_scene_is_a_face_with_a_part_hidden_or_wrong(trained):
    """Two parts that agree would be half a face. Loose parts may do that by chance, but no more."""
    train = face_dataset().train
    for scene, (truth,) in zip(train.images, train.labels, strict=True):
        scene = scene[scene[:, 0] >= 0]
        presence = upper_pass(trained, scene)[0][FACE]
        assert presence > 0.8 if truth[0] == FACE else presence < 0.5


def test_the_recorded_figures_meet_their_targets():
    assert all(recorded("faces", "network", case=case).mean() >= 0.95 for case in FOUND)
    assert all(recorded("faces", "network", case=case).mean() <= 0.05 for case in FAULTS)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["hidden", "resized"])
def test_the_bundled_weights_still_give_the_recorded_figures(case):
    found = experiment.run(case=case, seed=experiment.SEEDS[0])
    assert found["network"] == pytest.approx(recorded("faces", "network", case=case)[0], abs=0.016)


@pytest.mark.parametrize("case", experiment.CASES)
def test_the_manual_gives_the_recorded_figures(case):
    page = (Path(__file__).parents[2] / "docs/faces.md").read_text(encoding="utf-8")
    (row,) = (line.split("|") for line in page.splitlines() if line.startswith(f"| `{case}` |"))
    judges = "network", "bag of parts", "untrained relations", "one round", "no penalty"
    for judge, cell in zip(judges, map(str.strip, row[3:]), strict=False):
        assert not cell or cell == f"{recorded('faces', judge, case=case).mean():.1%}"
