"""How n remembered features lie among themselves, whatever the text says of them."""

import torch
from torch import Tensor, nn

from dance_lightning.methods.parts.device import inner_products
from dance_lightning.methods.parts.residual import normalise


class Whitening(nn.Module):
    """u = Norm(L⁻¹(f − μ)), where L Lᵀ = Σ + r·(tr Σ / d)·I. No few directions then decide which images are alike."""

    mean: Tensor  # [d] μ
    factor: Tensor  # [d, d] Lᵀ

    def __init__(self, text: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", text.new_zeros(text.shape[1]))
        self.register_buffer("factor", torch.eye(text.shape[1], device=text.device))

    def measure(self, features: Tensor) -> Tensor:
        """Keep the mean of ``[n, d]`` features, and give their ``[d, d]`` covariance over its mean eigenvalue."""
        centred = (features - self.mean.copy_(features.mean(0))).T.contiguous()
        scatter = inner_products(centred, centred)
        return scatter / (scatter.diagonal().mean() + 1e-12)

    def factorise(self, covariance: Tensor, ridge: float) -> None:
        shrunk = covariance.clone()
        shrunk.diagonal().add_(ridge)
        self.factor.copy_(torch.linalg.cholesky(shrunk).T)

    def forward(self, features: Tensor) -> Tensor:
        """``[n, d]`` features to ``[n, d]`` unit keys."""
        return normalise(torch.linalg.solve_triangular(self.factor.T, (features - self.mean).T, upper=False).T)


def novelty_weights(keys: Tensor) -> Tensor:
    """``[n]`` weights of mean 1, inverse to Σ_j max(0, u_i·u_j)³: a large class weighs little more than a small one."""
    weights = 1 / inner_products(keys, keys).clamp_min_(0).pow_(3).sum(1).clamp_min(1)
    return weights / weights.mean()


def neighbour_weights(similarities: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """From ``[..., n]`` similarities, the ``[..., k]`` nearest, and weights of sum 1 by their lead over the next."""
    values, nearest = similarities.topk(count + 1)
    lead = values[..., :-1] - values[..., -1:] + 1e-6
    return nearest[..., :-1], lead / lead.sum(-1, keepdim=True)
