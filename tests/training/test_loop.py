"""The loop's wiring: each thing that it is given must reach the model or the update."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose

from capsules_np.loop import new_learner, scheduled_rate, train_steps
from capsules_np.protocol import Outcome
from capsules_np.training import fit

STEPS = 12


@dataclass(frozen=True)
class Spy:
    """Its gradient is always 1, so Adam moves its weight by the rate. Its state counts steps."""

    seen: list = field(default_factory=list)

    def shapes(self):
        return {"w": (1,)}, {"count": (1,)}

    def init(self, rng):
        return {"w": np.zeros(1)}, {"count": np.zeros(1)}

    def loss_forward(self, params, state, x, targets, *, progress=1.0):
        self.seen.append({"w": params["w"][0], "progress": progress, "x": x} | state)
        return Outcome(1.0, {}, {"count": state["count"] + 1}), None

    def loss_backward(self, dloss, cache):
        return {"w": np.full(1, dloss)}

    def predict(self, params, state, x):
        return np.zeros((len(x), 2))


def spied_run(**settings):
    """Each image has one bright pixel, off the centre."""
    spy, x = Spy(), np.zeros((8, 11, 11))
    x[:, 2, 5] = 1
    settings = {"shift": 0, "warm_up": 4, "validation": False, "progress": False} | settings
    return fit(spy, x, np.arange(8) % 2, STEPS, 8, 0.1, **settings), spy.seen


def test_the_rate_follows_the_schedule():
    trained, seen = spied_run()
    moves = -np.diff([step["w"] for step in seen] + [trained.params["w"][0]])
    assert_allclose(moves, 0.1 * np.r_[np.arange(1, 5) / 4, np.arange(8, 0, -1) / 9], rtol=1e-6)


def test_progress_runs_from_0_to_1():
    assert_allclose([step["progress"] for step in spied_run()[1]], np.linspace(0, 1, STEPS))


def test_the_updated_state_is_carried_on():
    trained, seen = spied_run()
    assert [step["count"][0] for step in seen] == list(range(STEPS))
    assert trained.state["count"] == STEPS


@pytest.mark.parametrize(
    ("settings", "rows", "columns"),
    [
        ({}, {2}, {5}),
        ({"shift": 1}, {1, 2, 3}, {4, 5, 6}),
        ({"rotation": 30}, {2, 3}, {4, 5, 6}),
        ({"scale": 0.4}, {1, 2, 3}, {5}),
    ],
)
def test_the_images_are_augmented(settings, rows, columns):
    x = np.concatenate([step["x"] for step in spied_run(**settings)[1]])
    row, column = np.divmod(x.reshape(len(x), -1).argmax(axis=1), 11)
    assert set(row) <= rows and set(column) == columns and len(set(row)) >= len(rows) - 1


def test_the_bare_loop_takes_the_same_steps_as_a_whole_run(rng):
    spy = Spy()
    steps = train_steps(
        spy,
        new_learner(spy, rng),
        lambda step: (None, None),
        steps=STEPS,
        learning_rate=0.1,
        warm_up=4,
    )
    *_, (learner, _) = steps
    np.testing.assert_equal(vars(learner), vars(spied_run()[0].learner))


@pytest.mark.parametrize(("steps", "rise"), [(2, 2), (100, 30), (1000, 50)])
def test_a_warm_up_is_the_least_length_of_the_rise(steps, rise):
    assert np.argmax([scheduled_rate(t, steps, 1, warm_up=30) for t in range(steps)]) == rise - 1
