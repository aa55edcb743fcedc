"""The object autoencoder's losses: the likelihood of the parts' poses, and two sparsity priors."""

import math
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape

UNEXPLAINED = 1e-4  # the density of a part that no object explains, which bounds what it can cost


@dataclass(frozen=True)
class ObjectMixtureCache:
    gap: Array  # x − V, (n, k, m, h)
    squared: Array  # ‖x − V‖² / σ², (n, k, m)
    F: Array  # each vote's density at its part, (n, k, m)
    p: Array  # each part's density, (n, m)
    d: Array
    a: Array
    sigma: Array

    @property
    def R(self) -> Array:
        """The share of part m that object k explains, (n, k, m)."""
        return self.a[:, :, None] * self.F / self.p[:, None]


def object_mixture_forward(
    x: Array, d: Array, V: Array, a: Array, sigma: Array
) -> tuple[Array, ObjectMixtureCache]:
    """L = −mean_n Σ_m d_m ln(ε + Σ_k a_k N(x_m | V_km, σ_km²)). The a_k need not sum to 1.

    The parts' poses x (n, m, h) and presences d (n, m), and the objects' votes V (n, k, m, h),
    presences a (n, k) and spreads σ (k, m) -> a scalar.
    """
    n, k, m, h = check_shape("V", V, ("n", "k", "m", "h"))
    check_shape("x", x, (n, m, h))
    check_shape("d", d, (n, m))
    check_shape("a", a, (n, k))
    check_shape("sigma", sigma, (k, m))
    gap = x[:, None] - V
    squared = np.einsum("nkmh,nkmh->nkm", gap, gap) / sigma**2
    log_F = -squared / 2 - h * np.log(math.sqrt(2 * math.pi) * sigma)
    F = np.exp(np.maximum(log_F, -35))  # far below ε, but avoids slow denormal numbers
    p = UNEXPLAINED + np.einsum("nk,nkm->nm", a, F)
    return -(d * np.log(p)).sum(axis=1).mean(), ObjectMixtureCache(gap, squared, F, p, d, a, sigma)


def object_mixture_backward(
    dloss: float, cache: ObjectMixtureCache
) -> tuple[Array, Array, Array, Array, Array]:
    """Return (dx, dd, dV, da, dsigma). A vote and its spread learn as far as they explain."""
    scale, sigma, h = -float(dloss) / len(cache.d), cache.sigma, cache.gap.shape[3]
    da = np.einsum("nm,nkm->nk", scale * cache.d / cache.p, cache.F)
    dlog_F = scale * cache.d[:, None] * cache.R
    dV = (dlog_F / sigma**2)[:, :, :, None] * cache.gap
    dsigma = (dlog_F * (cache.squared - h)).sum(axis=0) / sigma
    return -dV.sum(axis=1), scale * np.log(cache.p), dV, da, dsigma


BETWEEN, WITHIN = 500, 0.3  # the weights of the two


@dataclass(frozen=True)
class PriorLossCache:
    overused: Array  # mean_n a_nk − ρ, (k,)
    crowded: Array  # Σ_k a_nk − ρ k, (n,)


def prior_loss_forward(a: Array, *, rho: float) -> tuple[Array, PriorLossCache]:
    """L = 500 mean_k (mean_n a_nk − ρ)² + 0.3 mean_n (Σ_k a_nk − ρ k)².

    Presences a (n, k) -> a scalar. ρ is the share of the objects that should be on.
    """
    _, k = check_shape("a", a, ("n", "k"))
    overused, crowded = a.mean(axis=0) - rho, a.sum(axis=1) - rho * k
    loss = BETWEEN * (overused**2).mean() + WITHIN * (crowded**2).mean()
    return loss, PriorLossCache(overused, crowded)


def prior_loss_backward(dloss: float, cache: PriorLossCache) -> Array:
    """Return da. Each presence is in one mean over the images, and one sum over the objects."""
    k, n = len(cache.overused), len(cache.crowded)
    return 2 * float(dloss) / n * (BETWEEN / k * cache.overused + WITHIN * cache.crowded[:, None])
