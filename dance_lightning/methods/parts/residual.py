"""The residual step on text and visual prototypes, and the text averaging that keeps what it learns."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

ADAM_EPSILON = 1e-3
NCE_TEMPERATURE = 0.01


def residual_step(loss: Callable[..., Tensor], matrices: Sequence[Tensor], lr: float) -> list[Tensor]:
    """Norm(X + ΔX) for each ``[n, d]`` matrix X, after one step of a fresh AdamW on zero residuals ΔX.

    ``loss`` takes the normalised matrices. On a first step Adam's corrected moments are g and g², and weight decay
    acts on a zero, so AdamW's update is exactly ΔX = −lr·g / (|g| + ε) and no optimiser has to be built.
    """
    with torch.enable_grad():
        leaves = [matrix.detach().requires_grad_() for matrix in matrices]  # at ΔX = 0, ∂/∂ΔX is ∂/∂X
        gradients = torch.autograd.grad(loss(*map(normalise, leaves)), leaves, materialize_grads=True)
    return [
        normalise(torch.addcdiv(matrix, gradient, gradient.abs().add_(ADAM_EPSILON), value=-lr))
        for matrix, gradient in zip(matrices, gradients, strict=True)
    ]


def normalise(matrix: Tensor) -> Tensor:
    """Norm(X), row by row. Its backward pass costs half that of ``F.normalize``."""
    return matrix * matrix.square().sum(-1, keepdim=True).rsqrt()


def alignment_loss(prototypes: Tensor, text: Tensor) -> Tensor:
    """NCE(F, W): row c of the prototypes should pick row c of the text. Both are ``[N, d]`` with unit rows."""
    return F.cross_entropy(prototypes @ text.T / NCE_TEMPERATURE, torch.arange(len(text), device=text.device))


def average_text(text: Tensor, adapted: Tensor, count: Tensor) -> None:
    """In place: m ← m + 1, then T ← (m·T + T̃) / (m + 1). T is ``[C, d]`` and is not renormalised."""
    count += 1
    text.lerp_(adapted, 1 / (count + 1))
