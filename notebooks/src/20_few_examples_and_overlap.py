# %% [markdown]
r"""
# 20. Few examples and overlapping digits

**The question.** Do capsules learn from less data? And can they read two digits that are written on top of each other?

**Read first.** [19. Scrambled faces and new views](19_faces_and_views.ipynb), which sets out the rival, and the rule for a verdict.
"""

# %%
import numpy as np

from capsules_np.checks.exercises import Exercise, same
from capsules_np.experiments import claims, few_examples, overlap
from capsules_np.experiments.records import recorded
from capsules_np.experiments.rivals import RIVALS, digits
from capsules_np.experiments.verdicts import HOLDS, UNKNOWN, compared
from capsules_np.plots.charts import dots, image_rows
from capsules_np.plots.experiments import validation_curves
from capsules_np.plots.scenes import tinted

# %% [markdown]
r"""
## Few examples

**The claim.** A capsule need not see every pose of a thing, so capsules need less data. Sabour, Frosst and Hinton (2017) argue this in their closing discussion.
They have no experiment on it, so the set-up is our own. Their argument is about viewpoints, and MNIST's digits differ more in style than in viewpoint.

Give both models the same few digits of each class, and the same number of steps. Live, with ten of each:
"""

# %% tags=["eq:few-examples"]
per_class, (training_digits, _, _) = 10, digits()
few = few_examples.subset(training_digits, per_class=per_class, seed=0)
assert (np.bincount(few.labels) == per_class).all()

for name in RIVALS:
    found = few_examples.run(model=name, per_class=per_class, steps=60, seed=0, tests=1000)
    print(f"live, too short for a verdict: {name:5} {found['accuracy']:.1%}")

# %% [markdown]
r"""
The recorded runs have ten examples of each class, or a hundred. Each seed draws its own, so the intervals include the luck of that draw.
The gain is small, so there are 15 seeds, and none of them was used to choose a learning rate. First, did they finish learning?
"""

# %%
for size in few_examples.SIZES:
    note = f", {size} a class"
    validation_curves("few_examples", RIVALS, few_examples.STEPS, note, per_class=size)

# %% [markdown]
r"""
The score is the accuracy on the 10,000 test digits, and a gain of 1 point would matter. The positive control is `better-fed cnn`, which is given twice the examples: that is
what needing half the data would look like. The dumb baseline is `linear`. The picture shows the shorter runs.
"""

# %%
wrong = {
    name: {
        f"{claim.settings['per_class']} a class": 100 * (1 - claim.scores(name, claim.steps))
        for claim in claims.FEW_EXAMPLES
    }
    for name in (*RIVALS, "better-fed cnn")
}
dots(wrong, "test digits wrong (%)", title="Recorded: a dot a seed")
for claim in claims.FEW_EXAMPLES:
    print(f"With {claim.settings['per_class']} a class, {claim}")
    baseline = claim.scores("linear", claim.steps).mean()
    print(f"  The control gains {claim.control_gain()}, and linear scores {baseline:.1%}")

# %% tags=["confirm"]
ten, hundred = claims.FEW_EXAMPLES
assert (ten.verdict(), hundred.verdict()) == (HOLDS, UNKNOWN)
assert 0 < ten.gain(ten.steps).mean < ten.control_gain().mean
assert hundred.gain(2 * hundred.steps).low > 0 and hundred.control_gain().high < 0.01

# %% [markdown]
r"""
- **Ten a class: holds.** The capsules are about 1.5 points ahead, at both lengths of run. That is under half of what the CNN gains from twice the examples.
- **A hundred a class: cannot tell.** The capsules are ahead by 0.1 or 0.2 points, far short of the 1 that would matter. But here even a doubling of the data gains less than 1 point, so the control fails, and our rule gives no verdict.

The win is a modest one, and it needs the training to finish: after 30 steps the CNN is still ahead.
It is also a win for `small` as a whole, which has larger kernels, another loss, and a decoder that gives it 784 more things to learn from each example.
We tuned only the learning rates. Stronger augmentation might help both models by more than the gap between them.

## Overlapping digits

**The claim.** Routing lets each part choose its whole, so capsules can separate digits that overlap. Sabour, Frosst and Hinton (2017) report an error of 5.2%, against
8.1% for their CNN.

As there, we take two digits of different classes, shift each by up to 4 pixels in a frame of $36 \times 36$, and add them. Pairs are made afresh for every
step, and test pairs come from test digits only. The target has a 1 for *both* classes, which the margin loss takes as it is. The decoder draws each digit
from its own capsule. A model's answer is its two best classes, and its *error* is the share of digits that are not among those two.
"""

# %% tags=["eq:overlap"]
apart, labels = overlap.held_out_pairs(300)
x = overlap.overlaid(apart)
assert np.allclose(x[..., 0], np.minimum(apart[..., 0] + apart[..., 1], 1))
assert (labels[:, 0] != labels[:, 1]).all()
image_rows({"one digit": apart[:8, :, :, 0], "another": apart[:8, :, :, 1], "the input": x[:8]})

for name in RIVALS:
    found = overlap.measure(overlap.fit_pairs(name, steps=60, seed=0).predict(x), labels)
    print(f"live, too short for a verdict: {name:5} misses {found['error']:.0%} of the digits")

# %% [markdown]
r"""
Sixty steps are only a start, and both models are still little better than guessing. Here is what the recorded capsule network drew for the first test pairs, with a colour for each of its two longest capsules.
Above each pair are the true digits, and then its reading.
"""

# %%
pixels = recorded("overlap", "drawings").item()  # stored as text: 0 to 9 for each pixel
drawings = np.array(list(pixels), float).reshape(8, 2, 36, 36) / 9
read_as = recorded("overlap", "read as").reshape(8, 2)
# Put the true digits in the order of the reading, so that the colours match.
swapped = (read_as[:, 0] == labels[:8, 1]) | (read_as[:, 1] == labels[:8, 0])
truth = np.where(swapped[:, None, None, None], apart[:8, :, :, ::-1], apart[:8])
titles = [f"{min(t)}{max(t)} as {min(r)}{max(r)}" for t, r in zip(labels, read_as, strict=False)]
image_rows(
    {"input": x[:8], "truth": tinted(np.moveaxis(truth, 3, 1)), "redrawn": tinted(drawings)},
    columns=titles,
)

# %% [markdown]
r"""
The recorded runs are **short**, with three seeds. Here they are by the error, and by a stricter measure: the share of pairs with both digits right.
"""

# %%
measures = ("error", "both right")
dots(
    {name: {m: 100 * recorded("overlap", m, model=name) for m in measures} for name in RIVALS},
    "per cent",
    title="Recorded",
)
for m in measures:
    print(f"{m}:", compared({name: recorded("overlap", m, model=name) for name in RIVALS}))
print(f"Each run saw {64 * overlap.RUNS[0]['steps']:,} pairs.")

# %% [markdown]
r"""
**Verdict: cannot tell.** The capsules do draw the two digits apart, if blurrily, which the CNN cannot do, having no decoder. After 800 steps they
name them no better. But both models are far from trained: the paper had a much larger network and 60 million pairs, and its errors are under half of ours.
These runs do not show where either model would end, and they have no positive control.

[Lesson 26](26_agreement_finds_objects.ipynb) returns to scenes of several digits, with parts that really choose their whole.

## Summary

- With ten examples of each digit, our capsules beat our CNN by a little. With a hundred, we cannot tell.
- Capsules can draw two overlapping digits apart. Our runs are too short to tell whether they name them better than a CNN.
"""

# %% [markdown]
r"""
## Exercises

**1.** A model names two different classes at random. What is its error, by our measure?
"""

# %%
chance_error = None


@Exercise
def check_1(answer):
    scores = np.random.default_rng(0).random((50_000, 10))
    guessed = overlap.measure(scores, np.tile([3, 7], (50_000, 1)))
    assert 0 <= answer <= 1, "Give a share, between 0 and 1."
    assert not same(answer, 1 - guessed["error"], 0.05), (
        "That is the share of digits that it finds."
    )
    assert not same(answer, 1 - guessed["both right"], 0.01), (
        "That counts pairs. Our error counts digits."
    )
    assert same(answer, guessed["error"], 0.02), (
        "Take one of the true digits. The model has two guesses at it."
    )


check_1(chance_error)

# %% [markdown] tags=["solution"]
r"""
Each true digit is among the two guesses with probability 2 in 10, and is missed otherwise.
"""

# %% tags=["solution"]
chance_error = 1 - 2 / 10

# %% tags=["confirm"]
check_1.confirm(
    chance_error,
    hints=[
        (80, "Give a share"),
        (0.2, "that it finds"),
        (44 / 45, "counts pairs"),
        (0.9, "two guesses"),
    ],
)

# %% [markdown]
r"""
**2.** The CNN's scores are a softmax, and its loss is $-\ln p_a - \ln p_b$ for the two true classes $a$ and $b$. What is the least that this can be?
"""

# %%
least_loss = None


@Exercise
def check_2(answer):
    p = np.linspace(0.001, 0.999, 999)
    least = (-np.log(p) - np.log(1 - p)).min()
    assert answer > 0, "That would need both probabilities to be 1, but a softmax sums to 1."
    assert not same(answer, least / 2, 1e-2), "That is one of the two terms."
    assert not same(answer, least / np.log(2), 1e-2), "Use the natural logarithm."
    assert same(answer, least, 1e-2), (
        "The two probabilities must share a total of 1. Which split is best?"
    )


check_2(least_loss)

# %% [markdown] tags=["solution"]
r"""
The best split is a half for each. A softmax can rank two classes first, but can never be sure of both. Capsule lengths can.
"""

# %% tags=["solution"]
least_loss = 2 * np.log(2)

# %% tags=["confirm"]
check_2.confirm(
    least_loss,
    hints=[
        (0, "sums to 1"),
        (np.log(2), "two terms"),
        (2, "natural"),
        (0.5, "Which split"),
    ],
)

# %% [markdown]
r"""
Next: [21. Attacks and ablations](21_attacks_and_ablations.ipynb).
"""
