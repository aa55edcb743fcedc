"""The decoder: mask all but one class capsule, and reconstruct the image from that one."""

from dataclasses import dataclass

from capsules_np._arrays import Array, Params, check_shape
from capsules_np.layers.activations import SigmoidCache, sigmoid_backward, sigmoid_forward
from capsules_np.layers.dense import PerceptronCache, perceptron_backward, perceptron_forward


@dataclass(frozen=True)
class MaskCache:
    keep: Array  # (n, j, 1)
    shape: tuple[int, ...]


def mask_forward(v: Array, keep: Array) -> tuple[Array, MaskCache]:
    """Zero the capsules whose `keep` is 0, and concatenate all of them.

    v (n, j, d), keep (n, j) -> (n, j·d).
    """
    n, j, d = check_shape("v", v, ("n", "j", "d"))
    check_shape("keep", keep, (n, j))
    keep = keep.astype(v.dtype)[:, :, None]
    return (v * keep).reshape(n, j * d), MaskCache(keep, v.shape)


def mask_backward(dmasked: Array, cache: MaskCache) -> Array:
    """Only the capsules that were kept get a gradient."""
    n, j, d = cache.shape
    check_shape("dmasked", dmasked, (n, j * d))
    return dmasked.reshape(n, j, d) * cache.keep


@dataclass(frozen=True)
class DecoderCache:
    mask: MaskCache
    layers: PerceptronCache
    sigmoid: SigmoidCache


def decoder_forward(params: Params, v: Array, keep: Array) -> tuple[Array, DecoderCache]:
    """v (n, j, d), and keep (n, j) with a 1 at the capsule to decode -> x_hat (n, pixels)."""
    h, mask = mask_forward(v, keep)
    h, layers = perceptron_forward(params, h, name="decoder", layers=3)
    x_hat, sigmoid = sigmoid_forward(h)
    return x_hat, DecoderCache(mask, layers, sigmoid)


def decoder_backward(dx_hat: Array, cache: DecoderCache) -> tuple[Params, Array]:
    """Return the gradients of the decoder's parameters, and dv."""
    dh = sigmoid_backward(dx_hat, cache.sigmoid)
    grads, dh = perceptron_backward(dh, cache.layers)
    return grads, mask_backward(dh, cache.mask)


@dataclass(frozen=True)
class ReconstructionLossCache:
    error: Array


def reconstruction_loss_forward(x_hat: Array, x: Array) -> tuple[Array, ReconstructionLossCache]:
    """L = mean_n Σ_pixels (x̂ − x)²: summed over the pixels, not averaged.

    x_hat (n, ...), x of the same shape -> a scalar.
    """
    check_shape("x", x, x_hat.shape)
    error = x_hat - x.astype(x_hat.dtype, copy=False)
    per_image = (error**2).reshape(len(x), -1).sum(axis=1)
    return per_image.mean(), ReconstructionLossCache(error)


def reconstruction_loss_backward(dloss: float, cache: ReconstructionLossCache) -> Array:
    """dx̂ = 2 dloss / n · (x̂ − x)."""
    return 2 * float(dloss) / len(cache.error) * cache.error
