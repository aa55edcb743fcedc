"""The E-step of EM routing: each child is shared among the parents that explain its votes."""

import math
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.layers.activations import sigmoid_forward, softmax_forward


@dataclass(frozen=True)
class EStepCache:
    R: Array
    deviation: Array  # V − μ, (n, i, j, h)
    squared: Array  # (V − μ)²
    var: Array
    z: Array


def e_step_forward(V: Array, mu: Array, var: Array, z: Array) -> tuple[Array, EStepCache]:
    """R_ij = a_j p_ij / Σ_k a_k p_ik: a softmax of ln a_j + ln p_ij, with a = sigmoid(z) and

        ln p_ij = −½ Σ_h [ln(2π σ_j^h²) + (V_ij^h − μ_j^h)² / σ_j^h²].

    V (n, i, j, h), μ (n, j, h), σ² (n, j, h), z (n, j) -> R (n, i, j).
    """
    n, _, j, h = check_shape("V", V, ("n", "i", "j", "h"))
    check_shape("mu", mu, (n, j, h))
    check_shape("var", var, (n, j, h))
    check_shape("z", z, (n, j))

    deviation = V - mu[:, None]
    squared = deviation**2
    log_p = np.einsum("nijh,njh->nij", squared, -0.5 / var)
    log_p -= 0.5 * np.log(2 * math.pi * var).sum(axis=2)[:, None]
    log_a = -np.logaddexp(0, -z)
    R, _ = softmax_forward(log_a[:, None] + log_p, axis=2)  # over parents
    return R, EStepCache(R, deviation, squared, var, z)


def e_step_backward(dR: Array, cache: EStepCache) -> tuple[Array, Array, Array, Array]:
    """dR -> (dV, dμ, dσ², dz)."""
    R, var = cache.R, cache.var
    check_shape("dR", dR, R.shape)
    dlogits = R * (dR - (R * dR).sum(axis=2, keepdims=True))
    dlog_a = dlogits.sum(axis=1)
    dz = dlog_a * sigmoid_forward(-cache.z)[0]
    dV = cache.deviation * (-1 / var)[:, None]
    dV *= dlogits[:, :, :, None]
    dmu = -dV.sum(axis=1)
    scatter = np.einsum("nij,nijh->njh", dlogits, cache.squared)
    dvar = (scatter / var - dlog_a[:, :, None]) / (2 * var)
    return dV, dmu, dvar, dz
