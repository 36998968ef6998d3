"""The cache: one priority queue of features for each class, in preallocated tensors."""

import torch
from torch import Tensor, nn

EMPTY = -1


class ClassQueues(nn.Module):
    """Each class keeps the K features of highest score. A stored score never changes.

    Attributes:
        features: ``[C, K, d]``, zero in empty slots.
        scores: ``[C, K]``, −∞ in empty slots.
        stamps: ``[C, K]``, how many samples came before each feature; −1 in empty slots.
        prototypes: ``[C, d]``, the mean of each queue, not normalised; zero for an empty queue.
    """

    features: Tensor
    scores: Tensor
    stamps: Tensor
    prototypes: Tensor

    def __init__(self, classes: int, capacity: int, dim: int, device: torch.device | None = None) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(classes, capacity, dim, device=device))
        self.register_buffer("scores", torch.full((classes, capacity), -torch.inf, device=device))
        self.register_buffer("stamps", torch.full((classes, capacity), EMPTY, device=device))
        self.register_buffer("prototypes", torch.zeros(classes, dim, device=device))

    def push(self, label: int, feature: Tensor, score: Tensor, stamp: Tensor) -> bool:
        """Put a ``[d]`` feature in the lowest-scoring slot if it scores strictly higher. Says whether it did."""
        lowest, slot = self.scores[label].min(0)
        if not score > lowest:
            return False
        self.features[label, slot] = feature
        self.scores[label, slot] = score
        self.stamps[label, slot] = stamp
        self.prototypes[label] = self.members(label).mean(0)
        return True

    def members(self, label: int) -> Tensor:
        """The ``[n, d]`` features in one queue, with n ≤ K."""
        return self.features[label, self.stamps[label] != EMPTY]

    def cached_classes(self) -> Tensor:
        """The ``[N]`` classes whose queue is not empty, in rising order. Slot 0 is the first to fill."""
        return (self.stamps[:, 0] != EMPTY).nonzero()[:, 0]
