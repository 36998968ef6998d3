"""What makes a step fast on each device. None of it changes what the step computes.

A GPU runs ahead of Python, and reading a value back stalls it. So a step keeps its shapes fixed and writes each ``if``
as a mask. A CPU reads for free, and there a small operation costs as much as a large one: it skips what is masked out.
"""

from functools import lru_cache

import torch
from torch import Tensor

# What torch.compile calls for a linear layer. `@` goes to MKL, which leaves AVX-512 unused on AMD's processors.
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_ONEDNN_LINEAR = _HAS_AVX512 and getattr(getattr(torch.ops.mkldnn, "_linear_pointwise", None), "default", None)
_WORTH_ONEDNN = 500_000  # multiplications; it takes 10 µs to start
_WORTH_SELECTING = 200  # rows


def reads_freely(tensor: Tensor) -> bool:
    return tensor.is_cpu and not torch.compiler.is_compiling()


def may_hold(condition: Tensor) -> bool:
    """False if a one-element condition is known to be false. Use it only to skip an update that the condition masks."""
    return not reads_freely(condition) or bool(condition)


def few_rows(mask: Tensor) -> Tensor | None:
    """The indices of the ones in a ``[C]`` mask, if it pays to work on those rows alone."""
    if len(mask) >= _WORTH_SELECTING and reads_freely(mask) and len(rows := mask.nonzero()) < 0.9 * len(mask):
        return rows[:, 0]
    return None


def best_class(scores: Tensor) -> Tensor:
    """The argmax of ``[C]`` scores, as an index: 0-d on a CPU, and ``[1]`` on a GPU, where 0-d would be read back."""
    return scores.argmax(0, keepdim=not reads_freely(scores))


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right.T`` for ``[m, k]`` and ``[n, k]`` float32 matrices. No gradient passes."""
    if _ONEDNN_LINEAR and reads_freely(left) and left.numel() * right.shape[0] > _WORTH_ONEDNN:
        return _ONEDNN_LINEAR(left, right, None, "none", [], "")
    return left @ right.T


@lru_cache(1024)
def scalar(value: float) -> Tensor:
    """A number as a tensor for any device. Converting it in each call would take longer than a small operation."""
    with torch.inference_mode(False):
        return torch.tensor(value, dtype=torch.float32, device="cpu")


ZERO, ONE = scalar(0), scalar(1)
