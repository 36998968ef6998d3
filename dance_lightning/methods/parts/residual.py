"""The residual step on text and visual prototypes, and the text averaging that keeps what it learns.

Each loss stands beside its gradient. ``autograd`` gives the gradient of any other.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from dance_lightning.methods.parts.device import ONE, few_rows, inner_products, may_hold, scalar

ADAM_EPSILON = 1e-3
NCE_TEMPERATURE = 0.01
TINY = 1e-12  # added to the length of a row, so that a zero row stays zero


def lengths(matrix: Tensor) -> Tensor:
    return torch.linalg.vector_norm(matrix, dim=-1, keepdim=True).add(scalar(TINY))


def normalise(matrix: Tensor) -> Tensor:
    """Norm(X), row by row."""
    return matrix / lengths(matrix)


class Residual:
    """Norm(X + ΔX) for a ``[..., d]`` matrix X and a residual ΔX that starts at zero. ``unit`` is Norm(X)."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix, self.lengths = matrix, lengths(matrix)
        self.unit = matrix / self.lengths

    def step(self, gradient: Tensor, lr: float) -> Tensor:
        """Norm(X + ΔX) after one step of a fresh AdamW, given G = ∂loss/∂Norm(X), which it overwrites.

        Through the normalisation, g = ∂loss/∂ΔX is the part of G across its row, over the row's length. On a first
        step Adam's corrected moments are g and g², and weight decay acts on a zero, so ΔX = −lr·g / (|g| + ε).
        """
        along = (gradient * self.unit).sum(-1, keepdim=True)
        across = gradient.addcmul_(along, self.unit, value=-1)  # ‖X‖·g
        size = across.abs().add_(self.lengths, alpha=ADAM_EPSILON)  # ‖X‖·(|g| + ε)
        moved = torch.addcdiv(self.matrix, across, size, value=-lr, out=size)
        return moved.div_(lengths(moved))


def autograd(loss: Callable[..., Tensor], *matrices: Tensor) -> tuple[Tensor, ...]:
    """The gradient of ``loss(*matrices)`` with respect to each, in tensors that may be overwritten."""
    with torch.enable_grad():
        leaves = [matrix.detach().requires_grad_() for matrix in matrices]
        return tuple(map(torch.clone, torch.autograd.grad(loss(*leaves), leaves, materialize_grads=True)))


def alignment_loss(prototypes: Tensor, text: Tensor, cached: Tensor) -> Tensor:
    """NCE(F, W): among the N cached classes, row c of the prototypes should pick row c of the text.

    Both are ``[C, d]`` with unit rows, and ``cached`` is ``[C]`` zeros and ones.
    """
    log_p = (prototypes @ text.T / NCE_TEMPERATURE + cached.log()).log_softmax(1)
    return -log_p.diagonal().where(cached > 0, 0).sum() / cached.sum()


def alignment_gradients(prototypes: Tensor, text: Tensor, cached: Tensor, weight: float) -> tuple[Tensor, Tensor]:
    """∂/∂F = E·W and ∂/∂W = Eᵀ·F of weight·NCE(F, W), where E = weight·(softmax(F Wᵀ/τ) − I) / (N·τ)."""
    if (rows := few_rows(cached)) is not None:  # E is zero for the other classes
        to_prototypes, to_text = alignment_gradients(prototypes[rows], text[rows], cached[rows], weight)
        zeros = text.new_zeros(2, *text.shape)
        return zeros[0].index_copy_(0, rows, to_prototypes), zeros[1].index_copy_(0, rows, to_text)
    error = inner_products(prototypes, text)  # [C, C], and from here on in place
    torch.softmax(torch.add(cached.log(), error, alpha=1 / NCE_TEMPERATURE, out=error), 1, out=error)
    error.diagonal().sub_(cached)
    error.mul_(cached.unsqueeze(1) * (scalar(weight / NCE_TEMPERATURE) / cached.sum()))
    return inner_products(error, text.T), inner_products(error.T, prototypes.T)


def average_text(text: Tensor, adapted: Tensor, count: Tensor, confident: Tensor) -> None:
    """If confident, in place: m ← m + 1, then T ← (m·T + T̃) / (m + 1). T is not renormalised."""
    if may_hold(confident):
        text.lerp_(adapted, confident / (count.add_(confident) + ONE))
