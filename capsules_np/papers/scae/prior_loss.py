"""The paper's two priors: every object is on as often as any other, and every image has a few."""

from dataclasses import dataclass

from capsules_np._arrays import Array, check_shape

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
