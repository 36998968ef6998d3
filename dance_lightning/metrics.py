"""The diagnostics of a stream, as torchmetrics classes. They use labels, so no method ever sees them.

``logits`` are ``[B, C]`` and ``labels`` are ``[B]`` class indices. Every value is a fraction; runs report percent.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics import Metric


class _StreamMetric(Metric):
    """A stream is scored by one rank alone, so ``compute`` must not wait for the others."""

    full_state_update = False

    def __init__(self) -> None:
        super().__init__(sync_on_compute=False)


class _Share(_StreamMetric):
    """The share of samples for which something holds. NaN while there are none."""

    hits: Tensor
    total: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("hits", torch.tensor(0), dist_reduce_fx="sum")
        self.add_state("total", torch.tensor(0), dist_reduce_fx="sum")

    def _count(self, holds: Tensor) -> None:
        self.hits += holds.sum()
        self.total += len(holds)

    def compute(self) -> Tensor:
        return self.hits / self.total


class Accuracy(_Share):
    """Top-1 accuracy over samples (micro). Of the final logits it is the accuracy, and of CLIP's the zero-shot one."""

    higher_is_better = True

    def update(self, logits: Tensor, labels: Tensor) -> None:
        self._count(logits.argmax(1) == labels)


class CacheAccuracy(Accuracy):
    """How often the cache term alone picks the true class. Update it with the cache logits."""


class RetrievalAt1(_Share):
    """Retr@1: how often the most similar key is of the true class. ``retrieved`` is that key's class, ``[B]``."""

    higher_is_better = True

    def update(self, retrieved: Tensor, labels: Tensor) -> None:
        self._count(retrieved == labels)


class HurtHit(_Share):
    """The share of all samples where the text term alone is right and the final prediction is wrong.

    >>> HurtHit()(torch.tensor([[1, 0], [1, 0]]), torch.tensor([[0, 1], [1, 0]]), torch.tensor([0, 0]))
    tensor(0.5000)
    """

    higher_is_better = False

    def update(self, text_logits: Tensor, logits: Tensor, labels: Tensor) -> None:
        self._count((text_logits.argmax(1) == labels) & (logits.argmax(1) != labels))


class MisCachingRate(_Share):
    """The share of admitted samples whose pseudo-label is wrong. ``admitted`` is ``[B]`` bool."""

    higher_is_better = False

    def update(self, admitted: Tensor, pseudo_labels: Tensor, labels: Tensor) -> None:
        self._count((pseudo_labels != labels)[admitted])


class CalibrationError(_StreamMetric):
    """ECE: Σ_b (n_b / n)·|accuracy_b − confidence_b| over equal bins of the top softmax probability.

    torchmetrics' own keeps every sample, and guesses from their range whether its inputs are logits.
    """

    higher_is_better = False
    gaps: Tensor  # [bins] correct samples minus summed confidence
    total: Tensor

    def __init__(self, bins: int = 15) -> None:
        super().__init__()
        self.add_state("gaps", torch.zeros(bins), dist_reduce_fx="sum")
        self.add_state("total", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, logits: Tensor, labels: Tensor) -> None:
        confidence, predictions = logits.softmax(1).max(1)
        bins = (confidence * len(self.gaps)).long().clamp(max=len(self.gaps) - 1)
        self.gaps.index_add_(0, bins, (predictions == labels).float() - confidence)
        self.total += len(labels)

    def compute(self) -> Tensor:
        return self.gaps.abs().sum() / self.total


class PrototypeDrift(_StreamMetric):
    """The mean over cached classes of 1 − cos(prototype, mean feature of that true class so far).

    A cached class of which no true sample has come yet has no such mean, and is left out.
    """

    higher_is_better = False
    sums: Tensor  # [C, d]
    prototypes: Tensor  # [C, d], the latest

    def __init__(self, classes: int, dim: int) -> None:
        super().__init__()
        self.add_state("sums", torch.zeros(classes, dim), dist_reduce_fx="sum")
        self.add_state("prototypes", torch.zeros(classes, dim), dist_reduce_fx="mean")

    def update(self, features: Tensor, labels: Tensor, prototypes: Tensor) -> None:
        """``features`` is ``[B, d]``. ``prototypes`` is ``[C, d]``, with zero rows for classes that are not cached."""
        self.sums.index_add_(0, labels, features)
        self.prototypes.copy_(prototypes)

    def compute(self) -> Tensor:
        both = self.sums.any(1) & self.prototypes.any(1)
        return 1 - F.cosine_similarity(self.prototypes[both], self.sums[both]).mean()
