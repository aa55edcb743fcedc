"""Efficient-CapsNet in PyTorch, tuned: its own convolutions, batch norm and batched products."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F
from torch_capsnet import Params, capsule_loss

from capsules_np.papers.attention.features import BLOCKS, EPSILON
from capsules_np.papers.attention.model import AttentionCapsNet


def squash(s: Tensor) -> Tensor:
    norm = torch.linalg.vector_norm(s, dim=-1, keepdim=True)
    return s * (-torch.expm1(-norm) / norm)


def class_capsules(model: AttentionCapsNet, params: Params, h: Tensor, training: bool) -> Tensor:
    scale, shift = h.new_ones(h.shape[1]), h.new_zeros(h.shape[1])
    for name, (_, stride) in BLOCKS.items():
        w, b = params[f"{name}.w"], params[f"{name}.b"]
        mean, var, gain, bias = (params[f"{name}.{key}"] for key in ("mean", "var", "gain", "bias"))
        if training:  # PyTorch's fused batch norm is faster here than folding it by hand
            h = F.relu(F.conv2d(h, w, b, stride), inplace=True)
            h = F.batch_norm(h, mean, var, gain, bias, training=True)
        else:
            h = F.conv2d(h, w * scale[:, None, None], b + w.sum((2, 3)) @ shift, stride).relu_()
            scale = gain * (var + EPSILON).rsqrt()
            shift = bias - mean * scale
    w = params["primary.w"]
    s = (h.permute(0, 2, 3, 1) * w).sum((1, 2))
    s = (s if training else s * scale + shift * w.sum((0, 1))) + params["primary.b"]
    n, (i, j, d, k) = len(s), params["votes.W"].shape
    u = squash(s.view(n, i, k))
    u_hat = torch.bmm(u.transpose(0, 1), params["votes.W"].view(i, j * d, k).transpose(1, 2))
    u_hat = u_hat.view(i, n, j, d)
    c = (u_hat * (u_hat.sum(0) / math.sqrt(d))).sum(3).softmax(2)
    return squash(((c + params["routing.prior"][:, None])[..., None] * u_hat).sum(0))


def scores(model: AttentionCapsNet, params: Params, x: Tensor) -> Tensor:
    height, width = (2 * side + 9 for side in params["primary.w"].shape[:2])  # all that is read
    v = class_capsules(model, params, x[:, :, :height, :width], False)
    return torch.linalg.vector_norm(v, dim=-1)


def loss(model: AttentionCapsNet, params: Params, x: Tensor, T: Tensor) -> Tensor:
    return capsule_loss(model, params, class_capsules(model, params, x, True), x, T)
