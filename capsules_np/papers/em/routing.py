"""The votes of matrix capsules, and their EM routing.

A vote is a child's pose matrix, times a learned part-to-whole matrix. The routing is Procedure 1 of
Hinton, Sabour and Frosst (2018), and its two steps are in `m_step` and `e_step`.
The network's layers call `fast_routing`, which gives the same results.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.capsnet.votes import VotesCache, votes_backward, votes_forward
from capsules_np.layers.activations import SigmoidCache, sigmoid_backward, sigmoid_forward
from capsules_np.papers.em.e_step import EStepCache, e_step_backward, e_step_forward
from capsules_np.papers.em.m_step import MStepCache, m_step_backward, m_step_forward


def pose_votes_forward(M: Array, W: Array) -> tuple[Array, VotesCache]:
    """V_ij = M_i W_ij, which is einsum("nipq,ijqr->nijpr", M, W).

    M (n, i, 4, 4), W (i, j, 4, 4) -> V (n, i, j, 4, 4).
    """
    i, j, _, _ = check_shape("W", W, ("i", "j", 4, 4))
    n, *_ = check_shape("M", M, ("n", i, 4, 4))
    # Products of 4 x 4 matrices are slow. But a pose is also a vector of 16 entries, and W a
    # 16 x 16 matrix that treats each row of the pose alike. So these are CapsNet's votes.
    maps = np.einsum("pP,ijqr->ijPqpr", np.eye(4, dtype=W.dtype), W, order="C")
    V, cache = votes_forward(M.reshape(n, i, 16), maps.reshape(i, j, 16, 16).swapaxes(2, 3))
    return V.reshape(n, i, j, 4, 4), cache


def pose_votes_backward(dV: Array, cache: VotesCache) -> tuple[Array, Array]:
    """dM_i = Σ_j dV_ij W_ijᵀ, and dW_ij = Σ_n M_iᵀ dV_ij."""
    n, i, j, _, _ = check_shape("dV", dV, (len(cache.u), *cache.W.shape[:2], 4, 4))
    du, dmaps = votes_backward(np.ascontiguousarray(dV.reshape(n, i, j, 16)), cache)
    return du.reshape(n, i, 4, 4), np.einsum("ijprpq->ijqr", dmaps.reshape(i, j, 4, 4, 4, 4))


@dataclass(frozen=True)
class EMRoutingCache:
    """Each tuple has one entry for each iteration; `e_steps` has one fewer."""

    R: tuple[Array, ...]  # the assignments that the M-step was given, (n, i, j)
    mu: tuple[Array, ...]  # (n, j, h)
    var: tuple[Array, ...]  # σ², (n, j, h)
    a: tuple[Array, ...]  # the parents' activations, (n, j)
    m_steps: tuple[MStepCache, ...]
    e_steps: tuple[EStepCache, ...]
    sigmoid: SigmoidCache


def em_routing_forward(
    V: Array,
    a: Array,
    beta_u: Array,
    beta_a: Array,
    *,
    lambdas: Sequence[float] = (1, 2, 3),
    var_floor: float = 1e-4,
    cost_scale: float = 1.0,
) -> tuple[tuple[Array, Array], EMRoutingCache]:
    """One M-step for each λ, with an E-step between them.

    V (n, i, j, h), a (n, i), β (j,) -> the parents' poses μ (n, j, h) and activations (n, j).
    `cost_scale` multiplies the cost.
    """
    n, i, j, _ = check_shape("V", V, ("n", "i", "j", "h"))
    if len(lambdas) == 0:
        raise ValueError("lambdas must hold one value for each iteration, but is empty")
    R = np.full((n, i, j), 1 / j, np.result_type(V, np.float32))

    steps, e_steps = [], []
    for t, lam in enumerate(lambdas):
        (mu, var, z), m_step = m_step_forward(
            V, a, R, beta_u, beta_a, lam=lam, var_floor=var_floor, cost_scale=cost_scale
        )
        a_out, sigmoid = sigmoid_forward(z)
        steps.append((R, mu, var, a_out, m_step))
        if t < len(lambdas) - 1:  # the assignments are not used after the last M-step
            R, e_step = e_step_forward(V, mu, var, z)
            e_steps.append(e_step)

    Rs, mus, variances, activations, m_steps = zip(*steps, strict=True)
    cache = EMRoutingCache(Rs, mus, variances, activations, m_steps, tuple(e_steps), sigmoid)
    return (mu, a_out), cache


def em_routing_backward(
    upstream: tuple[Array, Array], cache: EMRoutingCache
) -> tuple[Array, Array, Array, Array]:
    """(dμ, da_out) -> (dV, da, dβ_u, dβ_a), through every step.

    Each input is used by several steps, so its gradient is the sum of theirs.
    """
    dmu, da_out = upstream
    dz = sigmoid_backward(da_out, cache.sigmoid)
    dvar = np.zeros_like(cache.var[-1])  # the last σ² is not an output
    dV, da, dR, dbeta_u, dbeta_a = m_step_backward((dmu, dvar, dz), cache.m_steps[-1])
    for t in reversed(range(len(cache.e_steps))):
        dV_e, dmu, dvar, dz = e_step_backward(dR, cache.e_steps[t])
        dV_m, da_m, dR, dbeta_u_m, dbeta_a_m = m_step_backward((dmu, dvar, dz), cache.m_steps[t])
        dV += dV_e
        dV += dV_m
        da += da_m
        dbeta_u += dbeta_u_m
        dbeta_a += dbeta_a_m
    return dV, da, dbeta_u, dbeta_a
