# %% [markdown]
r"""
# 19. Scrambled faces and new views

**The question.** Lesson 1 promised that capsules would reject a scrambled face, and know a thing from any viewpoint. Do trained ones?

**Read first.** [1. Why capsules?](01_why_capsules.ipynb) and [7. Training](07_training.ipynb).

This lesson and the next two put six claims to the test. The capsule network is `small`, the CapsNet of lesson 7. Its rival is `cnn`, an ordinary
convolutional network with max pooling.

Each experiment comes twice. A **live** version runs here in seconds, for you to change, and is too short for a verdict. The **recorded** version is longer, and has several seeds.
For the faces here, and for few examples in lesson 20, it is a **full run**, which meets the rule below. The other four have only short runs, so their verdict is "cannot tell".
[The manual](../docs/models.md#experiments) has the command that reruns it.
"""

# %%
import math

import numpy as np

from capsules_np.checks.exercises import Exercise, same
from capsules_np.experiments import claims, full_runs, picasso, rates, views
from capsules_np.experiments.faces import CONTROLS, FAULTS, KINDS, MISSES, face_images
from capsules_np.experiments.records import recorded, spread
from capsules_np.experiments.rivals import RIVALS, accuracy_of, digits
from capsules_np.experiments.verdicts import FAILS, HOLDS, Gain, compared
from capsules_np.plots.charts import bands, curves, dots, image_rows, panels
from capsules_np.plots.clusters import vote_chain
from capsules_np.plots.experiments import validation_curves
from capsules_np.plots.network_diagrams import cnn_network
from capsules_np.training import load_bundled

rng = np.random.default_rng(0)
bundled = {"small": load_bundled("small"), "cnn": load_bundled("cnn"), "em": load_bundled("em")}
cnn_network(bundled["cnn"].model)

# %% [markdown]
r"""
That is the rival, with its shapes for one image. For a fair race, it has about as many parameters as `small` without its decoder. Both get the
same batches, shifts and number of steps. For the full runs, both get the same search for a learning rate: four rates, three seeds of 400 steps each, on the experiment's own training images, judged on validation data.
On faces the scores are so near 100% that the search barely tells the CNN's rates apart. A tie goes to the lower rate.
"""

# %%
sizes = [
    sum(p.size for key, p in bundled[name].params.items() if "decoder" not in key)
    for name in ("small", "cnn")
]
print(f"small has {sizes[0]:,} parameters, and cnn {sizes[1]:,}")
assert math.isclose(*sizes, rel_tol=0.01)

print(f"{'validation accuracy, at rates':30}", *(f"{rate:7}" for rate in full_runs.RATES))
for data in rates.DATA:
    for name in RIVALS:
        found = (recorded("rates", data, model=name, rate=r).mean() for r in full_runs.RATES)
        print(f"  {name + ' on ' + data:28}", *(f"{accuracy:7.1%}" for accuracy in found))

# %% [markdown]
r"""
## The rule for a verdict

A *seed* fixes a run's random choices. We train both models with each of five seeds or more, and take the **gain** $g$ for each: the capsules' score less the rival's.
Five gains have a mean $\bar g$ and a standard deviation $s$. Student's **95% interval** for the mean gain over all possible seeds is

$$
\bar g \pm 2.78 \, \frac{s}{\sqrt 5}.
$$

The factor is larger than the familiar 2, because $s$ is itself only a guess from five numbers; it shrinks with more seeds. We also choose the least gain that would **matter**.

| if the interval | then the claim |
| --- | --- |
| lies wholly below the gain that matters | **does not hold** |
| reaches that gain, and lies wholly above 0 | **holds** |
| takes in both 0 and that gain | **cannot tell** |

So "we saw no difference" is not enough to reject a claim. The interval must be narrow enough to rule a real gain out. And "holds" says that there is a gain, which may yet be smaller than the one that matters.
Here are three made-up cases, in which 3 points would matter.
"""

# %%
rival = np.array([0.80, 0.78, 0.81, 0.79, 0.80])
for gains in ([5, 4, 6, 3, 5], [1, 0, -1, 0, 1], [6, -5, 4, -3, -1]):  # try your own
    gain = Gain.between(rival + np.array(gains) / 100, rival)
    assert same(100 * (gain.high - gain.mean), 2.78 * np.std(gains, ddof=1) / np.sqrt(5), 0.01)
    print(f"gains of {gains}: {gain} points, so: {gain.verdict(matters=0.03)}")

# %% [markdown]
r"""
Two more conditions must be met, or the verdict is "cannot tell".

- It must be the same when both models train for **twice as many steps**.
- The experiment must detect its **positive control**: a model that we know to be better, because we built the advantage in.

We also score a **dumb baseline**, `linear`, which has one weight for each pixel and class. The intervals cover the luck of training. Every run meets the same test images, so they do not cover the luck of those.

## Picasso faces

**The claim.** Capsules reject a face whose parts disagree in place, size or angle, and a pooling CNN does not. This is Hinton's argument for capsules, which lesson 1
retold. His papers have no experiment on it, so the set-up is our own.

The training images matter most. If the only non-faces were made of other parts, a model could pass by spotting a mouth. So ours are near misses: a part or two is
*missing*, one is *replaced*, or one has *strayed* to the forehead or a cheek. To pass, a model must look for every part, and at where it is.
"""

# %%
image_rows({kind: face_images(kind, 10, rng) for kind in ("face", *MISSES)})

# %% [markdown]
r"""
No model that is on trial ever trains on the next three rows. They have all four parts, but in each other's *place*, or with two at the wrong *size* or *angle*.
The last two rows are controls. A model that calls them faces has not learned the task.
"""

# %%
image_rows({kind: face_images(kind, 10, rng) for kind in (*FAULTS, *CONTROLS)})

# %% tags=["eq:picasso"]
train, held = picasso.data_for("small", seed=0, examples=2400)
assert train.labels.mean() == 0.5

live = {}
for name in ("small", "cnn"):
    live[name], _ = full_runs.learn(
        name, train, held.take(slice(10)), steps=250, seed=0, rate=0.004
    )
    found = picasso.measure(live[name], tests=100)
    shares = ", ".join(f"{kind} {found[kind]:.0%}" for kind in ("face", *FAULTS, *CONTROLS))
    print(f"live, too short for a verdict: {name:5} calls these a face: {shares}")

# %% [markdown]
r"""
We can look at the votes. The face capsule's input is $s = \sum_i c_i \hat u_i$, a sum of weighted votes. Lay them end to end, in order of direction, and their chain ends at $s$, the hollow marker.
Votes that all agreed would make a straight line, and votes that cancel make a closed loop. We draw it in the plane of a true face's output, and of the direction in which the votes vary most besides.
"""

# %%
examples = {
    kind: face_images(kind, 1, np.random.default_rng(3))
    for kind in ("face", "place", "angle", "other")
}
v, cache = live["small"].model.forward(
    live["small"].params, np.concatenate(list(examples.values()))
)
weighted = cache.routing.c[-1][:, :, 1, None] * cache.routing.u_hat[:, :, 1]  # (n, i, d)
assert np.allclose(weighted.sum(axis=1), cache.routing.s[-1][:, 1], atol=1e-4)
vote_chain(
    {
        f"{kind}: length {np.linalg.norm(v[n, 1]):.2f}": weighted[n]
        for n, kind in enumerate(examples)
    }
)

# %% [markdown]
r"""
Even for the true face, the chain is most of a loop. As with lesson 7's digits, the votes point every way, and the capsule is the little that is left when
they have cancelled. (The legend has each capsule's length in all 16 dimensions, of which the plane shows two.)

### The recorded runs

For size and angle, the positive control is `warned cnn`, which had those faults among its near misses, against `cnn`. On place, `cnn` cannot be bettered, so there
it is `cnn` against `lax cnn`, which was taught that scrambled faces are faces.

First, did they finish learning? A line is the mean of five seeds, and its band is their range.
"""

# %%
validation_curves("picasso", RIVALS, picasso.STEPS)

print("Called a face, in per cent:")
print(f"{'':18}", *(f"{kind:>8}" for kind in KINDS))
for run in sorted(picasso.RUNS, key=lambda run: run["model"] not in RIVALS):
    shares = (100 * recorded("picasso", kind, **run).mean() for kind in KINDS)
    print(f"{run['model']:11} {run['steps']:6}", *(f"{share:8.1f}" for share in shares))

# %% [markdown]
r"""
A model could reject every scrambled face by rejecting everything. So the score is its accuracy on a test that is half true faces and half wrong ones. Chance is 50%,
and a gain of 5 points would matter.
"""

# %%
right = {
    name: {
        kind: 100 * recorded("picasso", f"face or {kind}", model=name, steps=2 * picasso.STEPS)
        for kind in FAULTS
    }
    for name in RIVALS
}
dots(right, "true and wrong faces told apart (%)", title="Recorded: the longer runs, a dot a seed")
for claim in claims.FACES:
    print(f"{claim}\n  The control gains {claim.control_gain()}")

# %% [markdown]
r"""
Before we believe the win on size, we try twice to explain it away. Perhaps the CNN notices as much, and only draws its line in a more forgiving place. So we also ask how often
a true face **outranks** a wrong one, which needs no line. Or perhaps the task is trivial, since a part of the wrong size has the wrong amount of ink. `linear` cannot reject
both too much and too little, so we try a rule that can.
"""

# %%
outranks = {
    kind: {
        name: recorded("picasso", f"face outranks {kind}", model=name, steps=2 * picasso.STEPS)
        for name in RIVALS
    }
    for kind in FAULTS
}
for kind, shares in outranks.items():
    print(f"A true face outranks one with the wrong {kind}: {compared(shares)}")

ink = {kind: picasso.held_out(500)[kind].sum(axis=(1, 2, 3)) for kind in ("face", "size")}
least, most = np.percentile(train.images[train.labels == 1].sum(axis=(1, 2, 3)), [2.5, 97.5])
usual = {kind: np.mean((least < amount) & (amount < most)) for kind, amount in ink.items()}
by_ink = (usual["face"] + 1 - usual["size"]) / 2
print(f"Asking only for a usual amount of ink scores {by_ink:.1%} on size")

# %% tags=["confirm"]
assert [claim.verdict() for claim in claims.FACES] == [FAILS, HOLDS, FAILS]
assert Gain.between(*outranks["size"].values()).low > 0
assert round(100 * outranks["size"]["cnn"].mean()) == 94 and outranks["angle"]["cnn"].mean() > 0.99
assert right["cnn"]["size"].mean() < 100 * by_ink < right["small"]["size"].mean()
for name in RIVALS:
    assert all(recorded("picasso", kind, model=name).max() == 0 for kind in CONTROLS)

# %% [markdown]
r"""
Both models pass the controls: neither ever calls a blank or a lone mouth a face. Then the claim comes apart in three.

- **Place: does not hold.** The capsules reject scrambled faces, but so does the CNN, which leaves them nothing to gain.
- **Size: holds.** The capsules reject about three in four faces whose parts are the wrong size. The CNN rejects about one in three, which is no better than weighing the ink. But it is not blind to size: it ranks the
  true face higher 94 times in 100, so a stricter line would close much of the gap. The capsules do so nearly always.
- **Angle: does not hold.** In the longer runs both miss about a third of them, and in the shorter ones the CNN is ahead. Both nearly always rank them below a true face.

The win on size is a win for `small` as a whole. It also has larger kernels, another loss and a decoder, so we have not shown that routing, or agreement, is the cause.

Mitterreiter et al. (2023) looked for the promised tree of parts and wholes in trained capsule networks, and did not find it. Our faces are 28 pixels across, so that a
primary capsule sees most of one, and our CNN pools only twice. They cannot show what would happen if each capsule saw just one part, or if the CNN pooled over the whole image.

## New views

**The claim.** Capsules recognise rotations, scales and shears that they never saw. Sabour, Frosst and Hinton (2017) stopped a CapsNet and a CNN at the same
accuracy on shifted digits. On affinely changed ones they then scored 79% and 66%.

Their networks were far larger, and trained on digits placed anywhere in a $40 \times 40$ frame. Ours see shifts of one pixel, and we change one thing at a time.
Live, we try the bundled weights on a few digits.
"""

# %% tags=["eq:novel-views"]
x, labels = digits()[2].pixels(slice(200)), digits()[2].labels[:200]
image_rows(
    {
        kind: [views.changed(x[:1], kind, a)[0] for a in amounts]
        for kind, amounts in views.AMOUNTS.items()
    }
)

assert all(run.settings.rotation == run.settings.scale == 0 for run in bundled.values())
assert np.allclose(views.changed(x[:1], "rotation", 90)[0], np.rot90(x[0], -1), atol=1e-4)

angles = views.AMOUNTS["rotation"]
lines = {
    name: [100 * accuracy_of(run, views.changed(x, "rotation", a), labels) for a in angles]
    for name, run in bundled.items()
}
curves(angles, lines, "rotation (degrees)", "accuracy (%)", title="Live: one seed, so no verdict")

# %% [markdown]
r"""
That is not a fair race, since the three were not trained to the same accuracy on ordinary digits. In the recorded runs we follow the paper, and measure each model when it
first reaches a set accuracy on validation digits. `em` takes much longer to get high, so it has only the lower level.
These are **short runs**, with three seeds, which the bands span.
"""

# %%
axes = panels(3, 2, width=3.4, height=2.9)
for row, (level, names) in zip(axes, {0.96: (*RIVALS, "em"), 0.985: RIVALS}.items(), strict=True):
    for ax, (kind, amounts) in zip(row, views.AMOUNTS.items(), strict=True):
        runs = {name: 100 * recorded("views", f"{kind} at {level}", model=name) for name in names}
        bands(amounts, runs, kind, "accuracy (%)", title=f"Recorded, matched at {level:.1%}", ax=ax)

    print(f"Matched at {level:.1%}")
    changed = {}
    for name in names:
        by_kind = np.hstack(
            [recorded("views", f"{kind} at {level}", model=name) for kind in views.AMOUNTS]
        )
        unchanged = [0, 7, 10]  # the columns for no rotation, a scale of 1, and no shear
        changed[name] = np.delete(by_kind, unchanged, axis=1).mean(axis=1)
        print(f"  {name:5} on ordinary test digits: {spread(by_kind[:, 0])}")
    for name in (name for name in names if name != "cnn"):
        print("  mean over all changes:", compared({name: changed[name], "cnn": changed["cnn"]}))

# %% [markdown]
r"""
If a capsule holds its digit's pose, we should be able to read the angle from it. Turn the test digits by up to 45° either way, and for each class
fit a linear map from the true class's 16 numbers to the angle. $R^2$ is the share of the angle's variance that the map explains, on digits that it
was not fitted to. For the CNN's last hidden layer, and for raw pixels, we use the 16 directions in which they vary most.
"""

# %%
for name, level in (("small", 0.985), ("cnn", 0.985), ("em", 0.96)):
    print(f"{name:6} R² {spread(recorded('views', f'angle at {level}', model=name))}")
print(f"pixels R² {recorded('views', 'angle from pixels at 0.96').mean():.1%}")

# %% [markdown]
r"""
**Verdict: cannot tell.** At the same ordinary accuracy, all three models fall away together, and no interval comes near the paper's 13 points. But `small` and `cnn` stopped within
about 400 steps, while they were still learning, and there is no positive control. In these runs a linear map reads some of the
angle from a digit capsule, and more from the CNN, and from the raw pixels.

Gu and Tresp (arXiv 1911.07968) found that such robustness as capsules have does not come from routing. Turning a flat digit is also much less than
seeing a solid thing from a new side, which is what matrix capsules were made for. Their paper tests that on smallNORB
([lesson 15](15_matrix_capsule_network.ipynb)), and MNIST cannot.

Notice what none of these models has: a reason for its first poses to turn when the image does. [Lesson 25](25_parts_with_frames.ipynb) builds that in.

## Summary

- A verdict needs an interval, a gain that would matter, twice the steps, and a positive control.
- Our CNN rejects scrambled faces as well as our capsules do. The capsules are better at noticing a part of the wrong size, but not one at the wrong angle.
- Our runs are too short to tell whether capsules cope better with new views.
"""

# %% [markdown]
r"""
## Exercises

**1.** Two methods are really the same, and you run three seeds of each. A looser rule than ours would call them different if their ranges do not meet.
How often will that happen, by luck alone?
"""

# %%
by_luck = None


@Exercise
def check_1(answer):
    a, b = np.random.default_rng(0).random((2, 200_000, 3))
    a_on_top, b_on_top = (
        np.mean(a.min(axis=1) > b.max(axis=1)),
        np.mean(b.min(axis=1) > a.max(axis=1)),
    )
    assert 0 < answer < 1, "Give a probability, between 0 and 1."
    assert not same(answer, a_on_top, 0.05), "Either method might be the one on top."
    assert same(answer, a_on_top + b_on_top, 0.05), (
        "Rank all six results. In how many ways can the top three be chosen?"
    )


check_1(by_luck)

# %% [markdown] tags=["solution"]
r"""
There are 20 ways to choose which three of six results are the top ones, all equally likely, and 2 of them separate the methods. So one comparison in
ten will show a difference that is not there. With our interval, one in forty lies above 0 by luck.
"""

# %% tags=["solution"]
by_luck = 2 / math.comb(6, 3)

# %% tags=["confirm"]
check_1.confirm(
    by_luck,
    hints=[
        (10, "probability"),
        (0.05, "Either"),
        (0.125, "Rank all six"),
        (0.25, "Rank all six"),
    ],
)

# %% [markdown]
r"""
**2.** Given the scores of some true faces and of some wrong ones, return the share of all pairs in which the true face scores higher. There are no ties.
"""


# %%
def outranked(true, wrong):
    raise NotImplementedError


@Exercise
def check_2(answer):
    for count in (7, 4):  # as many wrong faces as true ones, and then fewer
        true, wrong = np.split(np.random.default_rng(1).normal(size=7 + count), [7])
        true = true + 0.8
        wins = sum(t > w for t in true for w in wrong)
        share, got = wins / (7 * count), answer(true, wrong)
        assert not same(got, wins), "Give a share of the pairs, and not their number."
        assert not same(got, 1 - share), "That is how often the wrong face scores higher."
        assert same(got, share), "Compare every true face with every wrong one."


check_2(outranked)

# %% [markdown] tags=["solution"]
r"""
Broadcasting a column against a row makes every pair. This share is also called the area under the ROC curve.
"""


# %% tags=["solution"]
def outranked(true, wrong):
    return np.mean(true[:, None] > wrong)


# %% tags=["confirm"]
check_2.confirm(
    outranked,
    hints=[
        (lambda t, w: np.mean(t > w), "every true face"),
        (lambda t, w: np.mean(t > w.mean()), "every true face"),
        (lambda t, w: np.sum(t[:, None] > w), "their number"),
        (lambda t, w: np.mean(t[:, None] < w), "wrong face scores"),
    ],
)

# %% [markdown]
r"""
Next: [20. Few examples and overlapping digits](20_few_examples_and_overlap.ipynb).
"""
