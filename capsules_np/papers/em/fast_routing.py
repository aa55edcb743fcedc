"""`em_routing`, with every pass over the votes written as a matrix product.

Both steps read the votes only through sums of V and of V². The M-step's are two weighted sums, and
the E-step's log density is linear in the two:

    σ² = Σ_i w_i V_i² − μ²            −(V − μ)² / 2σ² = V μ / σ² − V² / 2σ² − μ² / 2σ²

So V² is made once, for all the rounds and for both passes. Each form subtracts large numbers that
are nearly equal, so the votes are first measured from their own mean, which keeps them small.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, check_shape
from capsules_np.capsnet.routing import agreement, weighted_sum
from capsules_np.layers.activations import sigmoid_forward
from capsules_np.layers.windows import WindowsCache
from capsules_np.papers.em.competition import over_parents, softmax_over_parents
from capsules_np.papers.em.m_step import weights_of


@dataclass(frozen=True)
class Round:
    R: Array  # the assignments that the M-step was given, (n, i, j)
    S: Array  # how much data each parent has, (n, j)
    inverse_S: Array
    weight: Array
    mu: Array  # measured from the centre, (n, j, h)
    var: Array
    unit_cost: Array
    z: Array
    lam: float


@dataclass(frozen=True)
class FastRoutingCache:
    D: Array  # the votes, measured from the centre, (n, i, j, h)
    squared: Array
    centre: Array  # (n, j, h)
    a: Array
    rounds: tuple[Round, ...]
    cost_scale: float
    windows: WindowsCache | None

    @property
    def R(self) -> tuple[Array, ...]:
        return tuple(each.R for each in self.rounds)


def fast_em_routing_forward(
    V: Array,
    a: Array,
    beta_u: Array,
    beta_a: Array,
    *,
    lambdas: Sequence[float] = (1, 2, 3),
    var_floor: float = 1e-4,
    cost_scale: float = 1.0,
    windows: WindowsCache | None = None,
) -> tuple[tuple[Array, Array], FastRoutingCache]:
    """The arguments and the results are those of `em_routing_forward`.

    With `windows`, each n is a window, and all the windows that see a child compete for it.
    """
    n, i, j, h = check_shape("V", V, ("n", "i", "j", "h"))
    check_shape("a", a, (n, i))
    check_shape("beta_a", beta_a, check_shape("beta_u", beta_u, (j,)))
    if len(lambdas) == 0 or not var_floor >= 0:
        raise ValueError(f"need some lambdas, and var_floor >= 0, got {lambdas} and {var_floor}")
    var_floor, cost_scale = float(var_floor), float(cost_scale)
    R = np.ones((n, j, i), np.result_type(V, np.float32)).swapaxes(1, 2)  # as `agreement` stores it
    R /= over_parents(R, np.add, windows)

    S, inverse_S, weight = weights_of(R, a)
    centre = weighted_sum(weight, V)
    D = centre.repeat(i, axis=1).reshape(n, j, i, h).swapaxes(1, 2)
    np.subtract(V, D, out=D)  # broadcasting over rows of 16 would take twice as long
    squared, mu, rounds = D * D, np.zeros_like(centre), list[Round]()
    for lam in map(float, lambdas):
        var = np.maximum(weighted_sum(weight, squared) - mu**2, 0) + var_floor
        mu = np.where(inverse_S[:, :, None] > 0, mu, -centre)  # with no data, the true μ is 0
        log_sigma = 0.5 * np.einsum("njh->nj", np.log(var))
        unit_cost = h * beta_u + log_sigma
        z = lam * (beta_a - cost_scale * unit_cost * S)
        rounds.append(Round(R, S, inverse_S, weight, mu, var, unit_cost, z, lam))
        if len(rounds) < len(lambdas):
            logits = agreement(squared, -0.5 / var)
            if len(rounds) > 1:  # in the first round, μ is the centre
                logits += agreement(D, mu / var) - 0.5 * (mu**2 / var).sum(axis=2)[:, None]
            logits -= (np.logaddexp(0, -z) + log_sigma)[:, None]
            R = softmax_over_parents(logits, windows)
            S, inverse_S, weight = weights_of(R, a)
            mu = weighted_sum(weight, D)

    cache = FastRoutingCache(D, squared, centre, a, tuple(rounds), cost_scale, windows)
    return (centre + mu, sigmoid_forward(z)[0]), cache


def fast_em_routing_backward(
    upstream: tuple[Array, Array], cache: FastRoutingCache
) -> tuple[Array, Array, Array, Array]:
    """(dμ, da_out) -> (dV, da, dβ_u, dβ_a). No result depends on which centre is taken.

    Every step adds p_ij (x_j + y_j D_ij) to dV_ij, so the terms are collected and added at the end.
    """
    (dmu, da_out), D, squared, last = upstream, cache.D, cache.squared, cache.rounds[-1]
    check_shape("dmu", dmu, last.mu.shape)
    check_shape("da_out", da_out, last.z.shape)
    a_out = sigmoid_forward(last.z)[0]
    dz, dvar = da_out * a_out * (1 - a_out), np.zeros_like(last.var)
    da, dbeta_u, dbeta_a = np.zeros_like(last.R[..., 0]), 0 * dz[0], 0 * dz[0]
    terms = []
    for t, this in reversed(list(enumerate(cache.rounds))):
        # The M-step.
        dcost = -this.lam * cache.cost_scale * dz
        dbeta_a += this.lam * dz.sum(axis=0)
        dbeta_u += D.shape[3] * (dcost * this.S).sum(axis=0)
        dvar = dvar + (dcost * this.S)[:, :, None] / (2 * this.var)
        dmean = dmu - 2 * this.mu * dvar
        terms.append((this.weight, dmean, 2 * dvar))
        dr = agreement(D, dmean) + agreement(squared, dvar)
        dr -= np.einsum("nij,nij->nj", this.weight, dr)[:, None]
        dr *= this.inverse_S[:, None]
        dr += (dcost * this.unit_cost)[:, None]
        da += np.einsum("nij,nij->ni", dr, this.R)
        if t == 0:
            break

        # The E-step that gave it its assignments.
        mu, var, z = cache.rounds[t - 1].mu, cache.rounds[t - 1].var, cache.rounds[t - 1].z
        dlog_R = dr * this.R * cache.a[:, :, None]
        dlogits = dlog_R - this.R * over_parents(dlog_R, np.add, cache.windows)
        terms.append((dlogits, mu / var, -1 / var))
        total = np.einsum("nij->nj", dlogits)[:, :, None]
        first, second = weighted_sum(dlogits, D), weighted_sum(dlogits, squared)
        dmu = (first - total * mu) / var
        dvar = ((second - mu * (2 * first - total * mu)) / var - total) / (2 * var)
        dz = total[:, :, 0] * sigmoid_forward(-z)[0]

    p, x, y = zip(*terms, strict=True)
    by_parent = np.stack([each.swapaxes(1, 2) for each in p], axis=2).swapaxes(2, 3)  # (n, j, i, t)
    dV = by_parent @ np.stack(y, axis=2)
    dV *= D.swapaxes(1, 2)
    dV += by_parent @ np.stack(x, axis=2)
    return dV.swapaxes(1, 2), da, dbeta_u, dbeta_a
