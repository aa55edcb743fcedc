# %% [markdown]
r"""
# 1. Why capsules?

**The question.** Two eyes, a nose and a mouth do not make a face: they have to be in the right places. How
can a network check that, from any viewpoint, without learning each viewpoint anew?

**Read first.** Nothing. You need NumPy, and from lesson 5 on, the chain rule.

This course has one idea at its centre. *Let every part of a picture predict the whole that it belongs to, and
believe in a whole when its parts' predictions agree.* In this lesson we do that by hand, for a cartoon face.
Lessons 2 to 4 turn it into a neural network, and lessons 5 to 7 train that network and look at what it really
learned. In lesson 7b you write all of it yourself.

Each equation is followed by a cell that spells it out on small numbers. The cell ends with an `assert`, a
line that stops with an error if its claim is false. Those claims are general, so change the numbers, guess
what will happen, and run the cell again. If you forget a word or a symbol, look in the
[glossary](glossary.md).
"""

# %%
import numpy as np

from capsules_np.course.exercises import Exercise, same
from capsules_np.course.figures.charts import heatmap, panels
from capsules_np.course.figures.wholes import face

np.set_printoptions(precision=3, suppress=True)

# %% [markdown]
r"""
## A face, and the same parts scrambled

To draw a part, we need to know where it is, how large it is, and how far it is turned. These together are its
**pose**. For the moment, take `pose(x, y, size, degrees)` as a way of packing those four numbers into one
array. We will unpack it further down.
"""


# %%
def pose(x, y, size=1.0, degrees=0):
    cos, sin = size * np.cos(np.radians(degrees)), size * np.sin(np.radians(degrees))
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


tidy = {
    "left eye": pose(-0.4, 0.4, size=0.2),
    "right eye": pose(0.4, 0.4, size=0.2),
    "nose": pose(0, 0, size=0.2),
    "mouth": pose(0, -0.6, size=0.4),
}
scrambled = {
    "left eye": pose(0.4, -0.6, size=0.2),
    "right eye": pose(0, 0, size=0.2),
    "nose": pose(-0.6, -0.4, size=0.2),
    "mouth": pose(-0.2, 0.6, size=0.4),
}
left, right = panels(2, width=3.4)
face(tidy, title="A face", ax=left)
face(scrambled, title="The same parts, scrambled", ax=right)

# %% [markdown]
r"""
You see the difference at once. Let us find out why the usual kind of image network can miss it.

## What pooling forgets

A **convolutional network** (CNN) has a small detector for each feature, and slides it over the whole image.
The result is a **feature map** $h$: a grid of numbers that says how strongly the feature was found at each
place. (Lesson 4 builds such a detector.) Suppose that we had a perfect one for each of our four parts. Here
is the mouth detector's map, for each picture.
"""

# %%
ticks = np.linspace(-1, 1, 11)
places = np.stack(np.meshgrid(ticks, -ticks), axis=-1)  # (row, column, 2): each entry's (x, y)


def detect(M):
    """A map with 1 at the entry nearest to a part with pose M, and 0 elsewhere."""
    distance = np.linalg.norm(places - M[:2, 2], axis=-1)
    h = np.zeros(distance.shape)
    h.flat[distance.argmin()] = 1
    return h


left, right = panels(2, width=3.6, height=3)
heatmap(detect(tidy["mouth"]), "column", "row", title="Mouth detector: face", ax=left)
heatmap(detect(scrambled["mouth"]), "column", "row", title="Mouth detector: scrambled", ax=right)

# %% [markdown]
r"""
A face should still be a face when it moves a little. To get that, a CNN **pools**: of all the responses in a
region, it keeps only the largest. We take the extreme case, in which the region is the whole image. For
comparison, we also multiply each place by the response there, and add up:

$$
\mathrm{pooled} = \max_{\mathrm{place}} h_{\mathrm{place}}, \qquad
\text{weighted sum} = \sum_{\mathrm{place}} h_{\mathrm{place}} \cdot (x, y)_{\mathrm{place}}.
$$
"""


# %% tags=["eq:max-pool"]
def pool(h):
    return h.max()


def weighted_place(h):
    return (h[:, :, None] * places).sum(axis=(0, 1))  # None lets one h multiply both x and y


for name, parts in (("face", tidy), ("scrambled", scrambled)):
    pooled = np.array([pool(detect(M)) for M in parts.values()])
    print(
        f"{name:10} pooled {pooled}   weighted sum, mouth {weighted_place(detect(parts['mouth']))}"
    )

h = detect(tidy["mouth"])
assert pool(np.roll(h, 3, axis=1)) == pool(h)  # move the mouth, and pooling cannot tell
assert np.allclose(weighted_place(h), places[h == 1])  # the weighted sum knows where it was

# %% [markdown]
r"""
After pooling, the two pictures are the same four numbers: "an eye, an eye, a nose, a mouth". No later layer
can tell them apart. The weighted sum has also boiled a whole map down to almost nothing, but it has kept
*where*. Capsule networks use a weighted sum in place of the maximum, and the choosing of its weights is
called **routing**.

To be fair to CNNs, real ones pool over small regions, a little at each layer. They keep a coarse idea of
position, and can learn to reject scrambled faces. The complaint is that they have to learn it from examples,
and again for each size and angle.

## Parts vote for the whole

Here is another way. Start with a pose of just one number, the width. Say that a face is twice as wide as its
mouth, and three times as wide as an eye. A mouth 100 pixels wide can then say, "if I am in a face, that face
is 200 wide". We call that prediction the part's **vote**:

$$
\hat u_{\mathrm{mouth}} = 2 \, u_{\mathrm{mouth}}, \qquad \hat u_{\mathrm{eye}} = 3 \, u_{\mathrm{eye}}.
$$

Here $u$ is the part's own width. The hat marks a prediction, and $\hat u$ is read "u hat". We will call the
multipliers, 2 and 3, the weights $W$.
"""

# %% tags=["eq:face-votes"]
width_weights = np.array([2, 3])
widths = np.array([[100, 66], [200, 131], [50, 33], [50, 131]])  # (mouth, eye) in four pictures


def gap(u):
    """How far the two votes differ, as a fraction of the larger."""
    u_hat = width_weights * u
    return abs(u_hat[0] - u_hat[1]) / u_hat.max()


for u in widths:
    print(f"widths {u!s:10} vote for {width_weights * u!s:10} which differ by {gap(u):.0%}")
    assert np.isclose(gap(7 * u), gap(u))  # zooming in changes nothing

# %% tags=["confirm"]
assert (widths * width_weights)[:3].tolist() == [[200, 198], [400, 393], [100, 99]]

# %% [markdown]
r"""
The first three pictures are faces, near and far, and in each the two votes nearly agree. The last has a small
mouth and a huge eye, and its votes are far apart. Notice that the same two weights served at every scale.
They describe *faces*, and not pictures of faces, so they would only have to be learned once.

## A pose as a matrix

To do the same with place and angle too, we need a way to multiply poses. Take a point $(p, q)$ on the outline
of a standard mouth. To draw it in the picture, we enlarge it by the size $\rho$, turn it anticlockwise by the
angle $\theta$, and then move it by $(x, y)$. One matrix product does all three, if we give the point a third
entry that is always 1:

$$
\underbrace{\begin{pmatrix} \rho\cos\theta & -\rho\sin\theta & x \\ \rho\sin\theta & \rho\cos\theta & y \\ 0 & 0 & 1 \end{pmatrix}}_{\text{the pose } M}
\begin{pmatrix} p \\ q \\ 1 \end{pmatrix} =
\begin{pmatrix} \rho \, (p\cos\theta - q\sin\theta) + x \\ \rho \, (p\sin\theta + q\cos\theta) + y \\ 1 \end{pmatrix}.
$$

The top left $2 \times 2$ block turns and enlarges. The last column meets the 1, and so is simply added. This
$3 \times 3$ array, called a *homogeneous* matrix, is what `pose` returns.

Try the point $(1, 0)$. Doubled, it is $(2, 0)$. Given a quarter turn, it is $(0, 2)$. Moved 5 to the right,
it is $(5, 2)$.
"""

# %%
M = pose(x=5, y=0, size=2, degrees=90)
print(M, "\ntakes the point (1, 0) to", (M @ [1, 0, 1])[:2])

# %% [markdown]
r"""
## Votes with full poses

Poses chain by multiplying. Let $P$ be the part's pose *within a standard face*: our dictionary `tidy` holds
these. Let $F$ be the face's pose in the picture. A point of the part is first placed in the face, by $P$, and
then the face is placed in the picture, by $F$. The matrix nearest the point acts first, so the part's pose in
the picture is

$$
M = F P.
$$

That is computer graphics: from the whole to its parts. Vision has to go the other way, since we see $M$ and
want $F$. Multiply both sides on the right by the inverse $P^{-1}$, which undoes $P$. That leaves
$M P^{-1} = F$, so the part's vote is

$$
\hat F = M W, \qquad W = P^{-1}.
$$

All of these are $3 \times 3$. As with the widths, a vote is the part's own pose times a fixed weight.
"""

# %% tags=["eq:part-whole"]
W = {name: np.linalg.inv(P) for name, P in tidy.items()}
print("W for the left eye:\n", W["left eye"])


def votes(parts):
    return {name: M @ W[name] for name, M in parts.items()}


F = pose(0.3, -0.2, size=1.4, degrees=35)  # try another
turned = {name: F @ P for name, P in tidy.items()}
assert all(np.allclose(vote, F) for vote in votes(turned).values())

pictures = {"A face": tidy, "Moved, grown and turned": turned, "Scrambled": scrambled}
for ax, (title, parts) in zip(panels(3, width=3.2), pictures.items(), strict=True):
    face(parts, votes=votes(parts), title=title, ax=ax)

# %% [markdown]
r"""
Read the printed $W$ as a pose. The left eye is saying, "the face is 5 times my size, at my angle, and in my
own units its centre is 2 to my right and 2 below me".

In the figure, each thin outline is the face that the part of that colour votes for, with a tick at the top of
its head. In the first two pictures all four outlines lie on top of each other. In the third, every part
imagines a different face. Four poses are most unlikely to coincide by chance, so **agreement is strong
evidence of a face**. And we get more than a yes or a no: the pose that they agree on tells us where the face
is.

## Invariance and equivariance

We never showed those weights a turned face, and yet they coped with one. Two words say exactly what happened.
Let $T$ be a change of viewpoint, such as turning the camera, and let $f$ be anything that we compute from a
picture. Then $f$ is

- **invariant** if it ignores the change: $f(T \, \mathrm{picture}) = f(\mathrm{picture})$;
- **equivariant** if it changes in step: $f(T \, \mathrm{picture}) = T' f(\mathrm{picture})$, where $T'$ is
  the matching change to the output.

Pooling is invariant, and pays for that by throwing the pose away. Voting gives us both properties. A change
of viewpoint turns every part's $M$ into $T M$, so every vote $M W$ becomes $T M W$. The votes all move
together. Their mean is therefore equivariant, with $T' = T$, and the answer to "do they agree?" is invariant.
That answer is our verdict on whether a face is there, which we call its **presence**.

Moving one part *alone* is not a change of viewpoint. Neither rule applies, and we want the answer to change.
"""


# %% tags=["eq:equivariance"]
def find_face(parts):
    """The mean vote, and whether all the votes agree with it."""
    F_hat = np.array(list(votes(parts).values()))
    return F_hat.mean(axis=0), np.allclose(F_hat, F_hat.mean(axis=0))


T = pose(1, 2, size=0.5, degrees=70)  # try another
before, agreed = find_face(turned)
after, still_agreed = find_face({name: T @ M for name, M in turned.items()})
_, nose_moved = find_face(turned | {"nose": T @ turned["nose"]})  # | replaces one entry of a dict
print(
    f"Agreement at first: {agreed}. All moved: {still_agreed}. Only the nose moved: {nose_moved}."
)

assert np.allclose(after, T @ before)  # the pose is equivariant
assert still_agreed == agreed  # the presence is invariant

# %% [markdown]
r"""
That is the aim of a capsule network: **poses equivariant, presence invariant**. It is an aim, and not a
guarantee. We handed our parts their true poses. A network has to read poses from pixels, and we will have to
check whether it does.

> **Aside: if you read other tutorials.** Some swap the two words. It is the pose that should change when the
> viewpoint does.

## Summary

- Max pooling says whether a part is there, and forgets where.
- A part's pose times a fixed matrix is a vote for the whole's pose.
- The votes of a real whole agree from every viewpoint. Those of scrambled parts do not.

## Exercises

Replace the line `raise NotImplementedError` with your answer, and run the cell. The check below it tells you
how you did, and gives a hint if it recognises the mistake.

**1.** Graphics again, and then vision. A mouth has pose `M`. Supposing that it is in a face, return the pose
that the *nose* must have. You may use `tidy` and `W`.
"""


# %%
def nose_from_mouth(M):
    raise NotImplementedError


@Exercise
def check_1(answer):
    for F in (pose(1, -2, 3, 50), pose(-1, 0.5, 0.7, 200)):
        mouth = F @ tidy["mouth"]
        got = answer(mouth)
        assert np.shape(got) == (3, 3), "Return a 3 × 3 pose."
        assert not same(got, answer(2 * mouth)), "The answer has to depend on M."
        assert not same(got, F), "That is the face. Now place the nose in it."
        assert not same(got, mouth @ tidy["mouth"] @ tidy["nose"]), (
            "Part to whole needs an inverse."
        )
        assert not same(got, F @ W["nose"]), "Whole to part needs no inverse."
        assert not same(got, mouth * W["mouth"] * tidy["nose"]), "Poses chain with @, and not *."
        assert same(got, F @ tidy["nose"]), "Find the face, and then its nose. Mind the order."


check_1(nose_from_mouth)

# %% [markdown] tags=["solution"]
r"""
The mouth votes for the face $F = M W_{\mathrm{mouth}}$, and that face has its nose at $F P_{\mathrm{nose}}$.
"""


# %% tags=["solution"]
def nose_from_mouth(M):
    return M @ W["mouth"] @ tidy["nose"]


# %% tags=["confirm"]
check_1.confirm(
    nose_from_mouth,
    hints=[
        (lambda M: None, "Return a 3"),
        (lambda M: turned["nose"], "depend on M"),
        (lambda M: M @ W["mouth"], "That is the face"),
        (lambda M: M @ tidy["mouth"] @ tidy["nose"], "needs an inverse"),
        (lambda M: M @ W["mouth"] @ W["nose"], "no inverse"),
        (lambda M: M * W["mouth"] * tidy["nose"], "with @"),
        (lambda M: tidy["nose"] @ W["mouth"] @ M, "order"),
    ],
)

# %% [markdown]
r"""
**2.** Real votes never agree exactly, so we need a number. Write a measure of how far a stack of votes, with
shape `(parts, 3, 3)`, disagree. It should be 0 when they all agree, and grow as they move apart. And it
should be invariant: the same when the whole picture is moved, turned or *enlarged*.
"""


# %%
def disagreement(F_hat):
    raise NotImplementedError


@Exercise
def check_2(answer):
    agreeing = np.array([pose(1, 2, 1.5, 30)] * 4)
    assert np.shape(answer(agreeing)) == () and answer(agreeing) is not None, "Return one number."
    assert abs(answer(agreeing)) < 1e-7, "It should be 0 when all the votes are equal."
    changes = {"place": pose(1, 0), "angle": pose(0, 0, 1, 40), "size": pose(0, 0, 2)}
    for what, change in changes.items():
        noticed = []
        for part in range(4):
            F_hat = agreeing.copy()
            F_hat[part] = F_hat[part] @ change
            noticed.append(answer(F_hat) > 1e-6)
        assert any(noticed), f"It misses a vote that has the wrong {what}."
        assert all(noticed), "It misses some parts. Every vote should count."
    near, far = (np.array([*agreeing[:3], agreeing[3] @ pose(x, 0)]) for x in (0.1, 1))
    assert answer(near) < answer(far), "A near miss should score less than a wide one."
    F_hat = np.array([pose(k, 1 - k, 1 + k, 25 * k) for k in range(4)])
    assert same(answer(pose(1, 2, 0.5, 70) @ F_hat), answer(F_hat)), (
        "It changes with the viewpoint. Can one vote's inverse cancel T?"
    )


check_2(disagreement)

# %% [markdown] tags=["solution"]
r"""
The plain spread of the votes grows with the picture. Instead, look at each vote from the first one. In
$(T\hat F_0)^{-1} (T\hat F_i) = \hat F_0^{-1} T^{-1} T \hat F_i = \hat F_0^{-1} \hat F_i$ the viewpoint
cancels, and the result is the identity matrix (the pose that changes nothing, `np.eye(3)`) exactly when the
two votes agree.
"""


# %% tags=["solution"]
def disagreement(F_hat):
    return np.abs(np.linalg.inv(F_hat[0]) @ F_hat - np.eye(3)).sum()


# %% tags=["confirm"]
check_2.confirm(
    disagreement,
    hints=[
        (lambda F_hat: F_hat.std(axis=0).sum(), "viewpoint"),
        (lambda F_hat: float(not np.allclose(F_hat, F_hat[0])), "near miss"),
        (lambda F_hat: disagreement(F_hat[:2]), "Every vote"),
        (lambda F_hat: np.abs((np.linalg.inv(F_hat[0]) @ F_hat)[:, :2, 2]).sum(), "wrong angle"),
        (lambda F_hat: np.abs(np.linalg.inv(F_hat[0]) @ F_hat).sum(), "should be 0"),
    ],
)

# %% [markdown]
r"""
Next: [2. A capsule](02_a_capsule.ipynb).
"""
