# %% [markdown]
r"""
# 21. Attacks and ablations

**The question.** Are capsules harder to fool? And which of their ingredients make a difference at all?

**Read first.** [19. Scrambled faces and new views](19_faces_and_views.ipynb), which sets out the rival and the rule for a verdict, and
[5. Backward passes without autograd](05_backward_passes.ipynb).
"""

# %%
import numpy as np

from capsules_np.checks.exercises import Exercise, same
from capsules_np.experiments import ablation, attacks
from capsules_np.experiments.records import recorded, spread
from capsules_np.experiments.rivals import RIVALS, digits
from capsules_np.experiments.verdicts import compared
from capsules_np.plots.charts import bands, dots, image_rows, panels
from capsules_np.training import load_bundled

rng = np.random.default_rng(0)
rivals = {name: load_bundled(name) for name in ("small", "em", "cnn")}
x, labels = digits()[2].pixels(slice(100)), digits()[2].labels[:100]
T = np.eye(10)[labels]

# %% [markdown]
r"""
## Attacks

Training changes the weights to lower a loss. An attack keeps the weights, and changes the *image* to raise it. Carry the backward pass through the first
convolution too, and it gives the gradient of a loss $L$ for each pixel of the image $x$. Move every pixel a step $\epsilon$ the way
that raises the loss, and keep it in $[0, 1]$:

$$
x' = \mathrm{clip}\left( x + \epsilon \; \mathrm{sign}\left( \frac{\partial L}{\partial x} \right) \right).
$$

Taking only the sign gives every pixel the largest move that is allowed, however small its own gradient. This is the *fast gradient sign method*, FGSM.

**The claim** is that it hurts capsules less than CNNs. Hinton, Sabour and Frosst (2018) made it for *matrix* capsules, on smallNORB's toys. They found the same for the
iterated attack below, and no advantage against a transferred one. We have MNIST, and far smaller models: `em` is our matrix capsules.

Which $L$? The margin loss is exactly zero for a confident, right answer, and so is its gradient. An attack on it would leave such images untouched, and the network
would look robust. So we attack the **lead**: the best wrong class's score, less the true class's. That always has a gradient.

An image has too many pixels to check one by one. So the cell nudges them all along one random direction, and checks that the loss changes by the gradient's dot product
with that direction. Then it attacks.
"""


# %% tags=["eq:fgsm"]
def lead_and_gradient(fitted, images):
    return attacks.loss_and_gradient(fitted, images, T[: len(images)], loss="lead")


epsilon, rows = 50 / 255, {"image": x[:8]}
for name, fitted in rivals.items():
    image = x[:1] + rng.uniform(0, 0.01, x[:1].shape)  # blank pixels would tie in max pooling
    direction = rng.standard_normal(image.shape)
    _, dx = lead_and_gradient(fitted, image)
    above, _ = lead_and_gradient(fitted, image + 1e-7 * direction)
    below, _ = lead_and_gradient(fitted, image - 1e-7 * direction)
    assert same((dx * direction).sum(), (above - below) / 2e-7, 1e-3)

    _, dx = lead_and_gradient(fitted, x[:8])
    attacked = np.clip(x[:8] + epsilon * np.sign(dx), 0, 1)
    assert np.allclose(
        attacked, attacks.attack(fitted, x[:8], labels[:8], epsilon=epsilon), atol=1e-6
    )
    rows[f"against {name}"] = attacked
image_rows(rows)

# %% [markdown]
r"""
You can still read every one. A gradient can be a poor guide over so long a step, so one failed attack proves little. We add three others.

- The **iterated** attack takes ten smaller steps, with a new gradient for each, and keeps every pixel within $\epsilon$.
- The **transferred** attack is the iterated one, worked out on *another* model: on `cnn` for the capsules, and on `small` for `cnn`. If it beats a direct attack, the direct one's gradient was at fault.
- **Noise** moves each pixel by $\pm\epsilon$ at random.
"""

# %%
kinds = "noise", "FGSM, training loss", "FGSM", "iterated", "transferred"
right = attacks.measure(rivals, tests=100, epsilons=[50], rounds=10, seed=0)
print("Live, too short for a verdict: the bundled weights, 100 digits, ε = 50/255")
print(f"{'share right':20}", *(f"{name:>6}" for name in rivals))
for kind in kinds:
    print(f"{kind:20}", *(f"{right[f'{name}: {kind}'][1]:6.0%}" for name in rivals))

# %% tags=["confirm"]
assert right["em: FGSM"][1] > right["cnn: FGSM"][1] + 0.3
assert all(right[f"{name}: iterated"][1] < 0.1 for name in rivals)

# %% [markdown]
r"""
Here "FGSM" attacks the lead, and we also try it on the loss that each model was trained with. `em` stands up to one step far better than `cnn`, as its paper says, but ten steps
take all three to nearly nothing. That is one seed of each model, and they were trained differently.

The recorded runs cover a range of $\epsilon$. They are **short**, with 600 steps and three seeds, and they leave out `em`.
"""

# %%
epsilons = [0, *attacks.RUNS[0]["epsilons"]]
for ax, name in zip(panels(2, width=4.8, height=3.6), RIVALS, strict=True):
    runs = {kind: 100 * recorded("attacks", f"{name}: {kind}") for kind in kinds}
    bands(
        epsilons,
        runs,
        "ε, in 255ths",
        "accuracy (%)",
        title=f"Recorded: {name}",
        ylim=(0, 102),
        ax=ax,
    )

for size in (25, 50):
    for kind in kinds:
        shares = {
            name: recorded("attacks", f"{name}: {kind}")[:, epsilons.index(size)] for name in RIVALS
        }
        print(f"ε = {size}/255, {kind}: {compared(shares)}")

# %% [markdown]
r"""
**Verdict: cannot tell.** The claim is about matrix capsules, and we have attacked one such model, on 100 digits. The runs of `small` are short, and have no positive control.

They do show how much the choice of attack matters. At $\epsilon = 50/255$, `small` keeps more of its accuracy after one step, above all if we attack
its training loss. But half of that gain goes when we attack the lead. The iterated attack takes both
models to nearly nothing. And against an attack made for the other model, it is `small` that does worse.

> **Aside: if you read other tutorials.** A high accuracy under attack is sometimes quoted from one FGSM step on the training loss. That is the most flattering
> way to compare capsules with a CNN.

Michels et al. (arXiv 1906.03612) found that, over several attacks and data sets, capsule networks are fooled as easily as CNNs. Gu, Wu and Tresp (arXiv 2102.10055)
did better still by attacking the votes. An accuracy under attack is only ever an upper bound, and MNIST's nearly black-and-white pixels make it an unusually easy set
to defend.

## Ablation

**The claim.** Routing iterations help, and so does reconstruction. The errors of Sabour, Frosst and Hinton (2017) are 0.34% for one iteration, and 0.29% with reconstruction; 0.35% for three,
and 0.25% with reconstruction.

To *ablate* a part is to take it out and train again. We write $r$ for the number of routing iterations. With $r = 1$ the couplings stay equal, so there is no routing at all.
We also try the shortcut of [lesson 6](06_routing_backward.ipynb), whose backward pass holds the couplings constant.
"""

# %% tags=["eq:routing-ablation"]
grid = {(run["iterations"], run["reconstruction_weight"]) for run in ablation.RUNS}
assert grid == {(r, w) for r in (1, 2, 3, 5) for w in (0, 0.0005)}
assert len({run["steps"] for run in ablation.RUNS}) == 1

for r in (1, 3):
    found = ablation.run(iterations=r, steps=60, seed=0, tests=1000)
    print(f"live, too short for a verdict: r = {r}, {found['accuracy']:.1%}")

# %% [markdown]
r"""
The recorded runs are **short** too, with three seeds.
"""


# %%
def accuracy(r=3, weight=0.0005, constant=False):
    return recorded(
        "ablation",
        "accuracy",
        iterations=r,
        reconstruction_weight=weight,
        constant_couplings=constant,
    )


weights = {"with reconstruction": 0.0005, "without": 0}
errors = {
    name: {f"r = {r}": 100 * (1 - accuracy(r, w)) for r in (1, 2, 3, 5)}
    for name, w in weights.items()
}
errors["with reconstruction"]["r = 3, constant couplings"] = 100 * (1 - accuracy(constant=True))
dots(errors, "test digits wrong (%)", title="Recorded")

for r in (2, 3, 5):
    print(compared({f"r = {r}": accuracy(r), "r = 1": accuracy(1)}, digits=2))
for r in (1, 2, 3, 5):
    print(f"r = {r}:", compared({name: accuracy(r, w) for name, w in weights.items()}, digits=2))
print(
    compared(
        {"the true gradient": accuracy(), "constant couplings": accuracy(constant=True)}, digits=2
    )
)
print(
    f"Each run took {ablation.RUNS[0]['steps']} steps. The usual setting: {spread(accuracy(), 2)}"
)

# %% [markdown]
r"""
**Verdict: cannot tell.** In these runs, each setting with more iterations has a lower mean error than the last. The intervals for reconstruction, and for the true
gradient, take in 0. But the runs are far too short to say what a finished model gains.

This does not contradict lesson 7, where switching routing off in a trained network changed few answers. Here routing is changed for the whole of training.

Paik, Kwak and Kim (2019) found routing often no better than equal couplings. Our runs are under half an epoch, all at the learning rate that suits $r = 3$.
So they may show only that routing speeds early learning, and they leave no time for the overfitting that reconstruction is meant to curb.

## Summary

- An attack is a gradient for the image. Check it with several attacks, or a weak gradient will pass for robustness.
- Our runs are too short to tell whether capsules resist attacks. Neither `small` nor `cnn` survives a large iterated one.
- In short runs, more routing iterations scored a little higher. We cannot tell whether they, or reconstruction, help in the end.
"""

# %% [markdown]
r"""
## Exercises

**1.** A loss is linear in the image, with gradient `g`. Ignoring the clip, by how much does FGSM raise it?
"""


# %%
def rise(g, epsilon):
    raise NotImplementedError


@Exercise
def check_1(answer):
    g = np.random.default_rng(0).standard_normal(784)
    for epsilon in (0.1, 0.03):
        got = answer(g, epsilon)
        assert np.ndim(got) == 0, "Return one number: the rise in the loss."
        assert not same(got, epsilon * np.linalg.norm(g)), (
            "That is for a step of length ε. FGSM moves every pixel by ε."
        )
        assert not same(got, epsilon * g.sum()), (
            "A pixel with a negative gradient moves down, which raises the loss too."
        )
        assert same(got, g @ (epsilon * np.sign(g))), "Each pixel adds its gradient times its move."


check_1(rise)

# %% [markdown] tags=["solution"]
r"""
Each pixel adds $\epsilon |g|$. Many tiny changes, all the same way, add up to a large one. Random signs would mostly cancel.
"""


# %% tags=["solution"]
def rise(g, epsilon):
    return epsilon * np.abs(g).sum()


# %% tags=["confirm"]
check_1.confirm(
    rise,
    hints=[
        (lambda g, e: e * np.linalg.norm(g), "length ε"),
        (lambda g, e: e * g.sum(), "negative"),
        (lambda g, e: e * np.sign(g), "one number"),
        (lambda g, e: e * g @ g, "its move"),
    ],
)

# %% [markdown]
r"""
**2.** A model's true error is 0.3%. By how many percentage points does its measured error typically stray, on 10,000 test digits? Give the standard deviation.
"""

# %%
points = None


@Exercise
def check_2(answer):
    mistakes = np.random.default_rng(0).binomial(10_000, 0.003, 100_000).std()
    assert not same(answer, mistakes, 0.1), "That is in digits. Turn it into percentage points."
    assert not same(answer, mistakes / 10_000, 0.1), (
        "That is a share. A percentage point is a hundredth."
    )
    assert same(answer, mistakes / 100, 0.1), (
        "Count the mistakes that you expect. A count of N strays by about √N."
    )


check_2(points)

# %% [markdown] tags=["solution"]
r"""
Thirty mistakes stray by $\sqrt{30} \approx 5.5$, which is 0.055 points. That is half of the largest gap in the paper's table.
"""

# %% tags=["solution"]
points = 100 * np.sqrt(30) / 10_000

# %% tags=["confirm"]
check_2.confirm(
    points,
    hints=[
        (5.5, "in digits"),
        (0.00055, "a share"),
        (0.3, "√N"),
        (0.003, "√N"),
    ],
)

# %% [markdown]
r"""
Next: [22. Find the bug](22_find_the_bug.ipynb).
"""
