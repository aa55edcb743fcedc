"""A credibility network with one hidden layer, small enough for its E-step to be exact.

Axes: n pictures, i pixels, j parents, and s sets of parents. Parent 0 is the background.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from capsules_np._arrays import Array, check_shape

MOST_WHOLES = 12  # Each whole doubles the number of sets that the E-step sums over.
TINY = 1e-9  # Probabilities stay this far from 0 and 1, so that no picture is impossible.


@dataclass(frozen=True)
class CredibilityNetwork:
    prior: Array  # (j − 1,): the probability that each whole is present
    c: Array  # (i, j): the credibility of parent j for pixel i
    p: Array  # (i, j): the probability that pixel i is inked, if it picks parent j

    @classmethod
    def random(cls, pixels: int, wholes: int, rng: np.random.Generator) -> "CredibilityNetwork":
        """A start for EM, in which the wholes predict ink and the background is far more credible.

        From equal credibilities, EM usually gets stuck before each shape has a whole of its own.
        """
        c, p = rng.uniform(0.05, 0.1, (pixels, 1 + wholes)), np.full((pixels, 1 + wholes), 0.9)
        c[:, 0], p[:, 0] = 1, 0.1
        return cls(np.full(wholes, 0.5), c, p)

    def sets(self) -> Array:
        """w (s, j): every set of parents that could be present. The background is in them all."""
        if (wholes := len(self.prior)) > MOST_WHOLES:
            raise ValueError(
                f"{wholes} wholes make too many sets to list: use {MOST_WHOLES} or fewer"
            )
        return np.array([(1, *w) for w in product((0, 1), repeat=wholes)], float)

    def ink_probability(self, w: Array) -> Array:
        """q (s, i) = Σ_j w_j c_ij p_ij / Σ_j w_j c_ij: the probability of ink, given the set."""
        return (w @ (self.c * self.p).T) / (w @ self.c.T)

    def posterior(self, x: Array) -> tuple[Array, Array]:
        """P(set | picture) (n, s), and ln P(picture) (n,), for pixels x (n, i) of 0 or 1."""
        check_shape("x", x, ("n", len(self.c)))
        if not np.isin(x, (0, 1)).all():
            raise ValueError("every pixel of x must be 0 or 1: try x > 0.5")
        w = self.sets()
        q = self.ink_probability(w)
        log_prior = np.log(np.where(w[:, 1:], self.prior, 1 - self.prior)).sum(axis=1)
        log_joint = log_prior + x @ np.log(q).T + (1 - x) @ np.log(1 - q).T
        log_likelihood = np.logaddexp.reduce(log_joint, axis=1)
        return np.exp(log_joint - log_likelihood[:, None]), log_likelihood

    def parse(self, x: Array) -> tuple[Array, Array]:
        """P(parent j is present) (n, j), and r (n, i, j) = P(pixel i picked parent j)."""
        posterior, w = self.posterior(x)[0], self.sets()
        q, total = self.ink_probability(w), w @ self.c.T
        if_ink = np.einsum("ns,sj,si->nij", posterior, w, 1 / (total * q), optimize=True)
        if_blank = np.einsum("ns,sj,si->nij", posterior, w, 1 / (total * (1 - q)), optimize=True)
        r = self.c * np.where(x[:, :, None], self.p * if_ink, (1 - self.p) * if_blank)
        return posterior @ w, r


def em_step(net: CredibilityNetwork, x: Array) -> tuple[CredibilityNetwork, float]:
    """A better network, and the mean log-likelihood of the pictures under the old one."""
    (posterior, log_likelihood), w = net.posterior(x), net.sets()
    q, total = net.ink_probability(w), w @ net.c.T

    # E-step. This is `parse`, but it sums over the pictures first, so that the large array r is
    # never stored.
    ink, blank = posterior.T @ x, posterior.T @ (1 - x)  # (s, i)
    picked_inked = net.c * net.p * ((ink / (total * q)).T @ w)  # Σ_n r x
    picked_blank = net.c * (1 - net.p) * ((blank / (total * (1 - q))).T @ w)  # Σ_n r (1 − x)
    picked = np.maximum(picked_inked + picked_blank, TINY)
    # How often each parent would be picked according to the credibilities alone, without seeing x.
    offered = np.maximum(net.c * (((ink + blank) / total).T @ w), TINY)

    # M-step. The best c has no closed form, but this update never lowers the likelihood. It is a
    # minorise-maximise step (Hunter, 2004).
    prior, p = (posterior @ w[:, 1:]).mean(axis=0), picked_inked / picked
    c = net.c * picked / offered
    c = np.maximum(c / c.sum(axis=1, keepdims=True), TINY)  # only ratios within a row matter
    better = CredibilityNetwork(prior.clip(TINY, 1 - TINY), c, p.clip(TINY, 1 - TINY))
    return better, float(log_likelihood.mean())


def fit_by_em(
    x: Array, *, wholes: int, steps: int, seed: int
) -> tuple[CredibilityNetwork, list[float]]:
    """Run EM from a random start. Also gives the mean log-likelihood before each step."""
    _, pixels = check_shape("x", x, ("n", "pixels"))
    if not len(x):
        raise ValueError("x has no pictures to learn from")
    net, curve = CredibilityNetwork.random(pixels, wholes, np.random.default_rng(seed)), []
    for _ in range(steps):
        net, log_likelihood = em_step(net, x)
        curve.append(log_likelihood)
    return net, curve
