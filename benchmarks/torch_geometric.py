"""The geometric network in PyTorch. Both sides draw scenes and read patches by the same NumPy."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch_capsnet import Params

from capsules_np.papers.geometric.loss import TINY
from capsules_np.papers.geometric.model import UNIT, GeometricCapsNet
from capsules_np.papers.geometric.parts import Parts, ink_of
from capsules_np.papers.geometric.routing import LEAST_EXPONENT


def votes(
    model: GeometricCapsNet, params: Params, patches: np.ndarray, parts: Parts
) -> tuple[Tensor, Tensor]:
    """-> V (n, j, i, 4), and the logits of the presences (n, i)."""
    z, q = (torch.from_numpy(frame)[..., None] for frame in (parts.z, parts.q))
    h = torch.from_numpy(patches).flatten(0, 1)
    for layer in range(1, len(model.hidden) + 2):
        h = torch.addmm(params[f"voter{layer}.b"], h, params[f"voter{layer}.w"])
        h = F.relu(h, inplace=True) if layer <= len(model.hidden) else h
    y, sigma, b = h.view(*parts.z.shape, -1).split([4 * model.classes, 1, 1], dim=2)
    d, r = torch.view_as_complex(y.unflatten(2, (-1, 2, 2))).unbind(3)
    V = torch.stack([z / UNIT + q * d, q * sigma.exp() * r.sgn()], dim=3)
    return torch.view_as_real(V).flatten(3).transpose(1, 2), b[..., 0]


def size(V: Tensor) -> Tensor:
    return V[..., 2:].norm(dim=-1)


def distance(V: Tensor, pose: Tensor) -> Tensor:
    return (V - pose).square().sum(-1) / (size(V) * size(pose))


def presences(model: GeometricCapsNet, V: Tensor, p: Tensor, t: Tensor | float = 1.0) -> Tensor:
    """V (n, j, i, 4) and the parts' presences p (n, i) -> (n, j)."""
    a, s = (p / p.sum(1, keepdim=True).clamp(min=1))[:, None], size(V)[..., None]
    V = V - V.mean(2, keepdim=True)
    own, ones = -model.lam * V.square().sum(3, keepdim=True), torch.ones_like(V[..., :1])
    left, right = torch.cat([2 * model.lam * V, own, ones], 3), torch.cat([V, ones, own], 3)
    K = ((left / s) @ (right / s).transpose(2, 3)).clamp(min=LEAST_EXPONENT).exp()
    K = K * (1 - torch.eye(V.shape[2], dtype=V.dtype))
    c = torch.full_like(V[..., 0], 1 / model.classes)
    for _ in range(model.iterations):
        e = t * ((a * c)[:, :, None] @ K)[:, :, 0]
        c = e / (model.epsilon + e.sum(1, keepdim=True))
    return (a * c).sum(2)


def scores(model: GeometricCapsNet, params: Params, x: Tensor) -> Tensor:
    patches, parts = model.look(ink_of(x.permute(0, 2, 3, 1).numpy()))
    V, b = votes(model, params, patches, parts)
    p, kept = (b.sigmoid() * torch.from_numpy(parts.present)).topk(2 * model.parts)
    return presences(model, V.take_along_dim(kept[:, None, :, None], dim=2), p)


def loss(model: GeometricCapsNet, params: Params, x: Tensor, T: Tensor) -> Tensor:
    view = model.training_view(x.permute(0, 2, 3, 1).numpy())
    real, shares, pose, expected, told = (
        torch.from_numpy(array).to(x.dtype)
        for array in (view.real, view.parts.shares, view.pose, view.expected, view.told)
    )
    V, b = votes(model, params, view.patches, view.parts)
    pose, t = pose[:, None, None], 1 + 4 * told * (-distance(V, expected[:, None, None])).exp()
    presence_loss = -(T * (presences(model, V, real * b.sigmoid(), t) + TINY).log()).sum()
    each = (4 * distance(V, pose)).log1p() + (size(V) / size(pose)).log().square()
    a = real / real.sum(1, keepdim=True).clamp(min=1)
    pose_loss = (a[:, None] * T[:, :, None] * each).sum()
    part_loss = F.binary_cross_entropy_with_logits(b, real, shares, reduction="sum")
    return (presence_loss + model.pose_weight * pose_loss + part_loss) / len(x)
