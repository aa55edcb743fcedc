"""The geometric network in PyTorch. Both sides find the parts by the same NumPy code."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch_capsnet import Params

from capsules_np.papers.geometric.loss import TINY
from capsules_np.papers.geometric.model import UNIT, GeometricCapsNet
from capsules_np.papers.geometric.parts import Parts, find_parts, ink_of, patch_offsets
from capsules_np.papers.geometric.routing import LEAST_EXPONENT
from capsules_np.papers.geometric.votes import as_real


def votes(model: GeometricCapsNet, params: Params, ink: Tensor, parts: Parts) -> Tensor:
    """-> (n, j, i, 4)."""
    z, q = (torch.from_numpy(frame)[..., None] for frame in (parts.z, parts.q))
    offsets = torch.from_numpy(patch_offsets(model.patch_size, model.spacing)).to(q.dtype)
    grid = torch.view_as_real(z + q * offsets) * (2 / (ink.shape[1] - 1)) - 1  # square images
    h = F.grid_sample(ink[:, None], grid, align_corners=True).flatten(0, 2)
    for layer in range(1, len(model.hidden) + 2):
        h = torch.addmm(params[f"voter{layer}.b"], h, params[f"voter{layer}.w"])
        h = F.relu(h, inplace=True) if layer <= len(model.hidden) else h
    d, w = torch.view_as_complex(h.view(*parts.z.shape, -1, 2, 2)).unbind(3)
    V = torch.stack([z / UNIT + q * d, q * w.sgn()], dim=3)
    return torch.view_as_real(V).flatten(3).transpose(1, 2)


def presences(model: GeometricCapsNet, V: Tensor, a: Tensor) -> Tensor:
    """V (n, j, i, 4) and a (n, 1, i) -> (n, j)."""
    V = V - V.mean(2, keepdim=True)
    own, ones = -model.lam * V.square().sum(3, keepdim=True), torch.ones_like(V[..., :1])
    left, right = torch.cat([2 * model.lam * V, own, ones], 3), torch.cat([V, ones, own], 3)
    K = (left @ right.transpose(2, 3)).clamp(min=LEAST_EXPONENT).exp()
    K = K * (1 - torch.eye(V.shape[2], dtype=V.dtype))
    c = torch.full_like(V[..., 0], 1 / model.classes)
    for _ in range(model.iterations):
        e = ((a * c)[:, :, None] @ K)[:, :, 0]
        c = e / (model.epsilon + e.sum(1, keepdim=True))
    return (a * c).sum(2)


def scores(model: GeometricCapsNet, params: Params, x: Tensor) -> Tensor:
    ink = ink_of(x.permute(0, 2, 3, 1).numpy())
    parts = find_parts(ink, model.parts)
    a = torch.from_numpy(parts.shares[:, None]).to(x.dtype)
    return presences(model, votes(model, params, torch.from_numpy(ink), parts), a)


def loss(model: GeometricCapsNet, params: Params, x: Tensor, T: Tensor) -> Tensor:
    ink, parts, centre = model.training_view(x.permute(0, 2, 3, 1).numpy())
    V = votes(model, params, torch.from_numpy(ink), parts)
    a = torch.from_numpy(parts.shares[:, None]).to(x.dtype)
    presence_loss = -(T * (presences(model, V, a) + TINY).log()).sum()
    upright = torch.from_numpy(as_real(centre / UNIT, np.ones_like(centre))).to(x.dtype)
    squared = (V - upright[:, None, None]).square().sum(3)
    pose_loss = (a * T[:, :, None] * (4 * squared).log1p()).sum()
    return (presence_loss + model.pose_weight * pose_loss) / len(x)
