import json

import numpy as np
import pytest

from capsules_np.course.experiments import hard_cases
from capsules_np.datasets import Split
from capsules_np.datasets.bundled import bundled_folder
from capsules_np.papers.glom.worms import worm_scenes
from capsules_np.papers.scae.scenes import constellation_scenes
from capsules_np.training import load_bundled


def test_a_scene_is_exactly_right_whatever_its_groups_are_called():
    labels = np.tile([0, 0, 1, 1, -1], (4, 1))
    groups = np.array([[2, 2, 0, 0, 2], [0, 0, 0, 0, 1], [0, 1, 2, 2, 0], [0, 1, 0, 1, 0]])
    assert hard_cases.exactly_right(groups, labels).tolist() == [True, False, False, False]


def test_one_group_for_everything_is_right_only_for_one_shape(rng):
    labels = constellation_scenes(100, rng).labels
    found = hard_cases.by_kind_of_scene(0 * labels, labels)
    assert [found[f"{kind}: scenes"] for kind in hard_cases.KINDS.values()] == [1, 1, 0, 0, 0]
    assert found["two squares: points"] == 0.5


def test_a_contact_is_a_side_between_two_worms():
    places = np.array([[[0, 0], [0, 1], [0, 2]], [[0, 0], [0, 1], [1, 2]]]) / 2
    assert hard_cases.contacts(Split(places, np.tile([0, 1, 2], (2, 1)), (0, 1))).tolist() == [2, 1]
    assert hard_cases.contacts(Split(places, np.tile([0, 0, 1], (2, 1)), (0, 1))).tolist() == [1, 0]


def test_smoothing_never_joins_a_head_to_a_tail():
    head_body_tail_head = np.c_[np.zeros(4), np.arange(4) / 2, np.eye(3)[[0, 1, 2, 0]]]
    (reached,) = hard_cases.smoothed(head_body_tail_head[None]) > 0
    assert reached[0].tolist() == [True, True, True, False]


def test_a_window_holds_a_spot_but_not_two_far_apart():
    patch = np.zeros((1, 28, 28))
    patch[0, 20, 25] = -2
    assert hard_cases.share_in_a_window(patch) == 1
    patch[0, 20, 14] = 1
    assert hard_cases.share_in_a_window(patch) == 0.8


def test_the_bundled_constellation_parses_two_squares_in_fresh_scenes(rng):
    found = hard_cases.constellation(load_bundled("constellation"), constellation_scenes(400, rng))
    assert found["two squares: scenes"] > 0.8


def test_every_object_of_the_bundled_scae_is_on_for_some_digits_and_off_for_most(mnist):
    on = load_bundled("scae").predict(mnist.test.pixels()) ** 2 > 0.5
    assert on.mean(axis=0).min() > 0.05 and on.mean(axis=0).max() < 0.3


@pytest.mark.slow
def test_the_bundled_scaes_objects_have_learned_and_share_the_work(mnist):
    found = hard_cases.scae(load_bundled("scae"), mnist.test.take(slice(2000)))
    assert found["objects' presences, roots"] > found["untrained objects' presences, roots"] + 0.2
    assert found["least share of parts that an object explains"] > 0.5 / 24


@pytest.mark.slow
def test_the_bundled_gloms_islands_stay_in_fresh_scenes(rng):
    found = hard_cases.glom(load_bundled("glom"), worm_scenes(1000, rng))
    assert min(found[f"{steps} steps, all: cells"] for steps in (8, 9, 12, 24)) > 0.92


@pytest.mark.slow
def test_the_bundled_transforming_model_keeps_its_recorded_figures(mnist):
    found = hard_cases.transforming(load_bundled("transforming"), mnist.test)
    recorded = json.loads((bundled_folder() / "transforming.json").read_text())["hard_cases"]
    assert found == pytest.approx(recorded, abs=0.003)
    assert found["drawings read"] > 0.9 and found["local capsules"] >= 12
