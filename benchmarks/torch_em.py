"""Matrix capsules in PyTorch, tuned: windows last in memory, and nothing tiled.

It routes element by element, since batched products of the votes took PyTorch twice as long.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from capsules_np.models import EMCapsNet
from capsules_np.papers.em.capsule_layers import coordinates
from capsules_np.papers.em.model import CAPSULE_KERNEL as K
from capsules_np.papers.em.model import LAST_MARGIN

Params = dict[str, Tensor]


def route(V: Tensor, a: Tensor, betas, lambdas, floor: float, scale: float, share_out):
    """V (i, j, h, n) and a (i, n) -> μ (j, h, n) and activations (j, n)."""
    beta_u, beta_a = (beta[:, None] for beta in betas)
    R = share_out(torch.zeros_like(V[:, :, 0]))
    for t, lam in enumerate(lambdas):
        r = R * a[:, None]
        S = r.sum(0)
        weight = (r / S.clamp_min(torch.finfo(S.dtype).tiny ** 0.5))[:, :, None]
        mu = (weight * V).sum(0)
        squared = (V - mu).square()
        var = (weight * squared).sum(0) + floor
        log_sigma = 0.5 * var.log().sum(1)
        z = lam * (beta_a - scale * (V.shape[2] * beta_u + log_sigma) * S)
        if t < len(lambdas) - 1:
            R = share_out(F.logsigmoid(z) - log_sigma + (squared * (-0.5 / var)).sum(2))
    return mu, z.sigmoid()


def votes(M: Tensor, W: Tensor) -> Tensor:
    """M (i, 16, n) and W (i, j, 4, 4) -> (i, j, 16, n), as one product for each child."""
    i, j = W.shape[:2]
    as_maps = torch.einsum("pP,ijqr->ijprPq", torch.eye(4, dtype=W.dtype), W).reshape(i, j * 16, 16)
    return torch.bmm(as_maps, M).view(i, j, 16, -1)


def conv_capsules(model: EMCapsNet, M: Tensor, a: Tensor, W: Tensor, betas, stride: int):
    """M (B, 16, rows, columns, n) and a (B, rows, columns, n) -> the same for the parents."""
    B, rows, columns, n = a.shape
    oh, ow, C = (rows - K) // stride + 1, (columns - K) // stride + 1, W.shape[3]
    M_in = M.unfold(2, K, stride).unfold(3, K, stride).permute(5, 6, 0, 1, 2, 3, 4)
    children = torch.arange(B * rows * columns).view(B, rows, columns)
    child = children.unfold(1, K, stride).unfold(2, K, stride).permute(3, 4, 0, 1, 2).flatten()

    def per_link(x: Tensor) -> Tensor:
        return x.index_select(0, child).view(K * K * B, 1, -1)

    def share_out(logits: Tensor) -> Tensor:
        with torch.no_grad():
            top = logits.new_full((children.numel(), n), -math.inf)
            top.scatter_reduce_(0, child[:, None].expand(-1, n), logits.amax(1).view(-1, n), "amax")
        e = (logits - per_link(top)).exp()
        return e / per_link(torch.zeros_like(top).index_add(0, child, e.sum(1).view(-1, n)))

    V = votes(M_in.reshape(K * K * B, 16, -1), W.flatten(0, 2))
    lambdas = [model.lambda_step * (t + 1) for t in range(model.iterations)]
    scale = oh * ow * C / (rows * columns * B)
    a_in = per_link(a.reshape(-1, n))[:, 0]
    mu, a = route(V, a_in, betas, lambdas, model.var_floor, scale, share_out)
    return mu.view(C, 16, oh, ow, n), a.view(C, oh, ow, n)


def scores(model: EMCapsNet, params: Params, x: Tensor) -> Tensor:
    def betas(layer: str):
        return params[f"{layer}.beta_u"], params[f"{layer}.beta_a"]

    h = F.relu(
        F.conv2d(
            model.input_gain * (x - model.background), params["conv.w"], params["conv.b"], stride=2
        )
    )
    y = torch.addmm(
        params["primary.b"][:, None], params["primary.w"].T, h.permute(1, 2, 3, 0).flatten(1)
    )
    y = y.view(-1, 17, *h.shape[2:], len(x))
    M, a = y[:, :16], y[:, 16].sigmoid()
    for layer, stride in (("caps1", 2), ("caps2", 1)):
        M, a = conv_capsules(model, M, a, params[f"{layer}.W"], betas(layer), stride)

    D, rows, columns, n = a.shape
    offsets = torch.from_numpy(coordinates(rows, columns)).to(x.dtype).view(-1, 16).T[:, :, None]
    V = votes(M.reshape(D, 16, -1), params["class.W"]).view(D, -1, 16, rows * columns, n) + offsets
    V = V.permute(0, 3, 1, 2, 4).flatten(0, 1)
    lambdas = [model.class_lambda_step * (t + 1) for t in range(model.iterations)]
    settings = lambdas, model.var_floor, V.shape[1] / len(V), lambda logits: logits.softmax(1)
    return route(V, a.view(-1, n), betas("class"), *settings)[1].T


def loss(model: EMCapsNet, params: Params, x: Tensor, T: Tensor) -> Tensor:
    a = scores(model, params, x)
    shortfall = (1 - T) * F.relu(LAST_MARGIN - ((T * a).sum(1, keepdim=True) - a))
    return shortfall.square().sum() / len(x)
