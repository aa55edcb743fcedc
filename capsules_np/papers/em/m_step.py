"""The M-step of EM routing: fit each parent's Gaussian to the votes assigned to it."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape


def negligible(x: Array) -> float:
    """The threshold below which a weight counts as 0: 1e-19 in float32, 1e-154 in float64.

    Above it, a reciprocal cannot overflow, and a product of two weights cannot be a denormal
    number, with which arithmetic is slow.
    """
    return float(np.sqrt(np.finfo(x.dtype).tiny))


def weights_of(R: Array, a: Array) -> tuple[Array, Array, Array]:
    """With r_ij = R_ij a_i: S_j = Σ_i r_ij, its reciprocal, and the weights r_ij / S_j."""
    r = R * a[:, :, None]
    S = np.einsum("nij->nj", r)
    inverse_S = np.divide(1, S, out=np.zeros_like(S), where=negligible(S) < S)
    return S, inverse_S, r * inverse_S[:, None]


@dataclass(frozen=True)
class MStepCache:
    R: Array
    a: Array
    S: Array  # how much data each parent has, (n, j)
    inverse_S: Array  # 0 where it has none
    weight: Array  # r / S, (n, i, j)
    deviation: Array  # V − μ, (n, i, j, h)
    squared: Array  # (V − μ)²
    var: Array
    unit_cost: Array  # Σ_h (β_u + ln σ^h), (n, j)
    lam: float
    cost_scale: float


def m_step_forward(
    V: Array,
    a: Array,
    R: Array,
    beta_u: Array,
    beta_a: Array,
    *,
    lam: float = 1.0,
    var_floor: float = 1e-4,
    cost_scale: float = 1.0,
) -> tuple[tuple[Array, Array, Array], MStepCache]:
    """With r_ij = R_ij a_i and S_j = Σ_i r_ij:

        μ_j = Σ_i r_ij V_ij / S_j            (0 where S_j = 0)
        σ_j² = Σ_i r_ij (V_ij − μ_j)² / S_j + var_floor
        z_j = λ (β_a − cost_scale · Σ_h (β_u + ln σ_j^h) S_j)

    V (n, i, j, h), a (n, i), R (n, i, j), β (j,) -> μ (n, j, h), σ² (n, j, h), z (n, j).
    The activation is sigmoid(z). We return z, because the E-step needs the logarithm of the
    activation, and the activation itself can round to 0.
    """
    n, i, j, h = check_shape("V", V, ("n", "i", "j", "h"))
    check_shape("a", a, (n, i))
    check_shape("R", R, (n, i, j))
    check_shape("beta_u", beta_u, (j,))
    check_shape("beta_a", beta_a, (j,))
    if not var_floor >= 0:
        raise ValueError(f"var_floor must not be negative, got {var_floor}")
    lam, var_floor, cost_scale = float(lam), float(var_floor), float(cost_scale)

    S, inverse_S, weight = weights_of(R, a)
    mu = np.einsum("nij,nijh->njh", weight, V)
    deviation = V - mu[:, None]
    squared = deviation**2
    var = np.einsum("nij,nijh->njh", weight, squared) + var_floor
    unit_cost = h * beta_u + 0.5 * np.log(var).sum(axis=2)
    z = lam * (beta_a - cost_scale * unit_cost * S)
    cache = MStepCache(
        R, a, S, inverse_S, weight, deviation, squared, var, unit_cost, lam, cost_scale
    )
    return (mu, var, z), cache


def m_step_backward(
    upstream: tuple[Array, Array, Array], cache: MStepCache
) -> tuple[Array, Array, Array, Array, Array]:
    """(dμ, dσ², dz) -> (dV, da, dR, dβ_u, dβ_a).

    σ² depends on μ, but that path adds no gradient, because the weighted deviations sum to 0.
    """
    dmu, dvar, dz = upstream
    S, weight, var = cache.S, cache.weight, cache.var
    check_shape("dmu", dmu, var.shape)
    check_shape("dvar", dvar, var.shape)
    check_shape("dz", dz, S.shape)

    dcost = -cache.lam * cache.cost_scale * dz
    dbeta_a = cache.lam * dz.sum(axis=0)
    dbeta_u = var.shape[2] * (dcost * S).sum(axis=0)
    dvar = dvar + (dcost * S)[:, :, None] / (2 * var)

    dV = cache.deviation * (2 * dvar)[:, None]
    dV += dmu[:, None]
    dV *= weight[:, :, :, None]

    dweight = np.einsum("njh,nijh->nij", dmu, cache.deviation)
    dweight += np.einsum("njh,nijh->nij", dvar, cache.squared)
    dr = (dweight - (weight * dweight).sum(axis=1, keepdims=True)) * cache.inverse_S[:, None]
    dr += (dcost * cache.unit_cost)[:, None]
    return dV, (dr * cache.R).sum(axis=2), dr * cache.a[:, :, None], dbeta_u, dbeta_a
