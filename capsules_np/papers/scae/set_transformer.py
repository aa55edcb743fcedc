"""A Set Transformer (Lee et al., 2019): from a set of parts to one vector for each object."""

from dataclasses import dataclass

import numpy as np

from capsules_np._arrays import Array, Params, Shapes
from capsules_np.layers.attention import AttentionCache, attention_backward, attention_forward
from capsules_np.layers.dense import (
    DenseCache,
    PerceptronCache,
    dense_backward,
    dense_forward,
    perceptron_backward,
    perceptron_forward,
    perceptron_shapes,
)
from capsules_np.layers.initial import normal
from capsules_np.layers.norms import LayerNormCache, layer_norm_backward, layer_norm_forward


def attention_block_shapes(name: str, width: int) -> Shapes:
    shapes: Shapes = {f"{name}.{w}": (width, width) for w in ("Wq", "Wk", "Wv", "Wo")}
    for norm in ("norm1", "norm2"):
        shapes[f"{name}.{norm}.gain"] = shapes[f"{name}.{norm}.bias"] = (width,)
    return shapes | perceptron_shapes(f"{name}.mlp", width, 2 * width, width)


@dataclass(frozen=True)
class AttentionBlockCache:
    name: str
    query: DenseCache
    key: DenseCache
    value: DenseCache
    attention: AttentionCache
    out: DenseCache
    norm1: LayerNormCache
    mlp: PerceptronCache
    norm2: LayerNormCache


def attention_block_forward(
    params: Params, X: Array, Y: Array, *, name: str, heads: int, present: Array
) -> tuple[Array, AttentionBlockCache]:
    """H = norm(X + attention(X Wq, Y Wk, Y Wv) Wo), and then norm(H + mlp(H)).

    X (n, queries, width), Y (n, keys, width), present (n, keys) -> like X.
    """

    def p(key: str) -> Array:
        return params[f"{name}.{key}"]

    no_bias = np.zeros(X.shape[2], X.dtype)
    Q, query = dense_forward(X, p("Wq"), no_bias)
    K, key = dense_forward(Y, p("Wk"), no_bias)
    V, value = dense_forward(Y, p("Wv"), no_bias)
    attended, attention = attention_forward(Q, K, V, heads=heads, present=present)
    attended, out = dense_forward(attended, p("Wo"), no_bias)
    H, norm1 = layer_norm_forward(X + attended, p("norm1.gain"), p("norm1.bias"))
    change, mlp = perceptron_forward(params, H, name=f"{name}.mlp", layers=2)
    Z, norm2 = layer_norm_forward(H + change, p("norm2.gain"), p("norm2.bias"))
    return Z, AttentionBlockCache(name, query, key, value, attention, out, norm1, mlp, norm2)


def attention_block_backward(dZ: Array, cache: AttentionBlockCache) -> tuple[Params, Array, Array]:
    """Return the parameters' gradients, dX and dY."""
    g: Params = {}
    dH, g["norm2.gain"], g["norm2.bias"] = layer_norm_backward(dZ, cache.norm2)
    mlp_grads, dH_mlp = perceptron_backward(dH, cache.mlp)
    dX, g["norm1.gain"], g["norm1.bias"] = layer_norm_backward(dH + dH_mlp, cache.norm1)
    dattended, g["Wo"], _ = dense_backward(dX, cache.out)
    dQ, dK, dV = attention_backward(dattended, cache.attention)
    dY_value, g["Wv"], _ = dense_backward(dV, cache.value)
    dY_key, g["Wk"], _ = dense_backward(dK, cache.key)
    dX_query, g["Wq"], _ = dense_backward(dQ, cache.query)
    grads = {f"{cache.name}.{key}": value for key, value in g.items()} | mlp_grads
    return grads, dX + dX_query, dY_key + dY_value


def set_transformer_shapes(inputs: int, width: int, blocks: int, objects: int, out: int) -> Shapes:
    shapes = perceptron_shapes("embed", inputs, width, width)
    for name in (*(f"block{t + 1}" for t in range(blocks)), "pool"):
        shapes |= attention_block_shapes(name, width)
    return shapes | {"queries": (objects, width)} | perceptron_shapes("head", width, width, out)


def set_transformer_init(params: Params, rng: np.random.Generator) -> Params:
    """The arrays that should not start as `he_init` leaves them."""
    # Each block starts close to the identity, and the outputs close to 0.
    outputs = {k: 0.2 * p for k, p in params.items() if k.endswith(("Wo", "mlp2.w", "head2.w"))}
    projections = {k: 0.7 * p for k, p in params.items() if k.endswith(("Wq", "Wk", "Wv"))}
    return outputs | projections | {"queries": normal(params["queries"].shape, 1, rng)}


@dataclass(frozen=True)
class SetTransformerCache:
    embed: PerceptronCache
    blocks: tuple[AttentionBlockCache, ...]
    pool: AttentionBlockCache
    head: PerceptronCache


def set_transformer_forward(
    params: Params, x: Array, *, present: Array, blocks: int, heads: int
) -> tuple[Array, SetTransformerCache]:
    """The parts attend to each other, and then each object's learned query attends to them.

    x (n, parts, inputs), present (n, parts) -> (n, objects, out).
    """
    H, embed = perceptron_forward(params, x * present[:, :, None], name="embed", layers=2)
    caches = []
    for t in range(blocks):
        name = f"block{t + 1}"
        H, block = attention_block_forward(params, H, H, name=name, heads=heads, present=present)
        caches.append(block)
    queries = np.broadcast_to(params["queries"], (len(x), *params["queries"].shape))
    Z, pool = attention_block_forward(params, queries, H, name="pool", heads=heads, present=present)
    y, head = perceptron_forward(params, Z, name="head", layers=2)
    return y, SetTransformerCache(embed, tuple(caches), pool, head)


def set_transformer_backward(dy: Array, cache: SetTransformerCache) -> tuple[Params, Array]:
    """Return the parameters' gradients, and dx."""
    grads, dZ = perceptron_backward(dy, cache.head)
    pool_grads, dqueries, dH = attention_block_backward(dZ, cache.pool)
    grads |= pool_grads | {"queries": dqueries.sum(axis=0)}
    for block in reversed(cache.blocks):
        block_grads, dH_as_queries, dH_as_keys = attention_block_backward(dH, block)
        dH = dH_as_queries + dH_as_keys
        grads |= block_grads
    embed_grads, dx = perceptron_backward(dH, cache.embed)
    return grads | embed_grads, dx
