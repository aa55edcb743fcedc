"""CapsNet in PyTorch, tuned: batched products, nothing tiled, and either memory layout."""

import torch
from torch import Tensor
from torch.nn import functional as F

from capsules_np.models import CapsNet

Params = dict[str, Tensor]


def squash(s: Tensor) -> Tensor:
    norm = torch.linalg.vector_norm(s, dim=-1, keepdim=True)
    return s * (norm / (1 + norm**2))


def class_capsules(model: CapsNet, params: Params, x: Tensor) -> Tensor:
    h = F.relu(F.conv2d(x - model.background, params["conv.w"], params["conv.b"]), inplace=True)
    grid = F.conv2d(h, params["primary.w"], params["primary.b"], stride=model.primary_stride)
    n, (i, j, d, k) = len(x), params["votes.W"].shape
    u = squash(grid.permute(0, 2, 3, 1).reshape(n, i, k))
    u_hat = torch.bmm(u.transpose(0, 1), params["votes.W"].view(i, j * d, k).transpose(1, 2))
    u_hat = u_hat.view(i, n, j, d).permute(1, 2, 0, 3).contiguous()  # (n, j, i, d)
    b = u_hat.new_zeros(n, j, 1, i)
    for t in range(model.iterations):
        v = squash(b.softmax(dim=1) @ u_hat)  # (n, j, 1, d)
        if t < model.iterations - 1:
            b = b + (u_hat @ v.transpose(2, 3)).transpose(2, 3)
    return v[:, :, 0]


def scores(model: CapsNet, params: Params, x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(class_capsules(model, params, x), dim=-1)


def loss(model: CapsNet, params: Params, x: Tensor, T: Tensor) -> Tensor:
    return capsule_loss(model, params, class_capsules(model, params, x), x, T)


def capsule_loss(model, params: Params, v: Tensor, x: Tensor, T: Tensor) -> Tensor:
    lengths = torch.linalg.vector_norm(v, dim=-1)
    margin = T * F.relu(0.9 - lengths) ** 2 + 0.5 * (1 - T) * F.relu(lengths - 0.1) ** 2
    h = (v * T[:, :, None]).flatten(1)
    h = F.relu(torch.addmm(params["decoder1.b"], h, params["decoder1.w"]), inplace=True)
    h = F.relu(torch.addmm(params["decoder2.b"], h, params["decoder2.w"]), inplace=True)
    x_hat = torch.addmm(params["decoder3.b"], h, params["decoder3.w"]).sigmoid()
    squared_error = F.mse_loss(x_hat, x.permute(0, 2, 3, 1).flatten(1), reduction="sum")
    return (margin.sum() + model.reconstruction_weight * squared_error) / len(x)
