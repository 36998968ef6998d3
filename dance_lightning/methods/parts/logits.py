"""Logits, and the entropies by which methods judge them."""

import math

import torch
from torch import Tensor

LOGIT_SCALE = 100.0


def text_logits(features: Tensor, text: Tensor) -> Tensor:
    """z = 100·W f. ``features`` is ``[d]`` or ``[V, d]`` and ``text`` is ``[C, d]``; gives ``[C]`` or ``[V, C]``."""
    return LOGIT_SCALE * (features @ text.T)


def affinity(similarity: Tensor, alpha: float, beta: float) -> Tensor:
    """g(s) = α·exp(−β(1 − s)), element by element."""
    return alpha * torch.exp(beta * (similarity - 1))


def entropy(logits: Tensor) -> Tensor:
    """H(z): the entropy in nats of the softmax over the last axis."""
    log_p = logits.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def scaled_entropy(logits: Tensor) -> Tensor:
    """Ĥ(z) = H(z) / log₂C. The mixed bases are those of the published code, so Ĥ is at most ln 2.

    >>> scaled_entropy(torch.zeros(10))
    tensor(0.6931)
    """
    return entropy(logits) / math.log2(logits.shape[-1])


def mean_prediction(logits: Tensor) -> Tensor:
    """``[V, C]`` to the ``[C]`` logits whose softmax is the mean of the views' softmaxes."""
    return logits.log_softmax(-1).logsumexp(0)
