"""TDA: Efficient Test-Time Adaptation of Vision-Language Models (Karmanov et al., CVPR 2024).

Nothing is trained. A positive cache of confident samples adds to the logits, and a negative cache of doubtful ones
subtracts from the classes that they were torn between.
"""

from typing import Any

import torch
from torch import Tensor

from dance_lightning.methods.base import CacheTrace, Inputs, Output
from dance_lightning.methods.cached import CacheMethod, CacheSettings, Capacity, Weight, is_imagenet, published
from dance_lightning.methods.parts.device import best_class, may_hold
from dance_lightning.methods.parts.logits import affinity
from dance_lightning.methods.parts.queues import EMPTY, ClassQueues
from dance_lightning.methods.parts.selection import Summary

DOUBT = (0.2, 0.5)  # the range of Ĥ that the negative cache takes
PLAUSIBLE = 0.03  # a negative item counts against the classes that had more probability than this

# The authors' settings, the same for both backbones: alpha, beta.
PUBLISHED = {
    "aircraft": (2, 2),
    "caltech101": (5, 5),
    "cars": (1, 7),
    "dtd": (2, 3),
    "eurosat": (4, 8),
    "flowers102": (1, 5),
    "food101": (1, 1),
    "pets": (2, 7),
    "sun397": (2, 3),
    "ucf101": (3, 8),
    "imagenet": (2, 5),
    "imagenet_a": (2, 5),
    "imagenet_v2": (1, 8),
    "imagenet_r": (1, 8),
    "imagenet_sketch": (2.363, 7.45),
}


def is_doubtful(entropy: Tensor) -> Tensor:
    return (entropy > DOUBT[0]) & (entropy < DOUBT[1])


def positive_logits(queues: ClassQueues, query: Tensor, alpha: float, beta: float) -> tuple[Tensor, Tensor]:
    """``[C]`` Σ g(f·k) over the keys k of each queue, and ``[C]`` the greatest f·k."""
    similarities, filled = queues.features @ query, queues.stamps != EMPTY  # [C, K]
    return (affinity(similarities, alpha, beta) * filled).sum(1), similarities.where(filled, -torch.inf).amax(1)


class NegativeCache(ClassQueues):
    """Queues of doubtful samples, each with the classes that it found plausible."""

    plausible: Tensor  # [C, K, C] zeros and ones

    def __init__(self, text: Tensor, capacity: int, alpha: float) -> None:
        super().__init__(text, capacity)
        self.alpha = alpha
        self.register_buffer("plausible", text.new_zeros(len(text), capacity, len(text)))

    def offer(self, sample: Summary, entropy: Tensor, stamp: Tensor) -> None:
        """Push the sample if its Ĥ is doubtful."""
        if may_hold(self.push(sample.label, sample.feature, -entropy.where(is_doubtful(entropy), torch.inf), stamp)):
            is_new = (self.stamps[sample.label] == stamp).unsqueeze(-1)
            mask = (sample.probabilities() > PLAUSIBLE).float()
            self.plausible[sample.label] = mask.where(is_new, self.plausible[sample.label])

    def logits(self, query: Tensor) -> Tensor:
        """``[C]`` α·Σ exp(−(1 − f·k)) over the items k of all queues that found the class plausible."""
        return affinity(self.features.flatten(0, 1) @ query, self.alpha, 1) @ self.plausible.flatten(0, 1)


class TDASettings(CacheSettings):
    alpha: Weight = 2.0
    """α, the weight of the positive cache."""
    negative_capacity: Capacity = 2
    """The number of doubtful features that each class keeps."""
    negative_alpha: Weight = 0.117
    """The weight of the negative cache."""


class TDA(CacheMethod):
    """Both caches last from sample to sample. The text never changes."""

    settings_type = TDASettings
    uses_autograd = False
    settings: TDASettings

    def __init__(self, text_features: Tensor, settings: TDASettings) -> None:
        super().__init__(text_features, settings)
        self.negative = NegativeCache(self.text, settings.negative_capacity, settings.negative_alpha)

    @classmethod
    def preset(cls, dataset: str | None, backbone: str) -> dict[str, Any]:
        return published(PUBLISHED, dataset, "alpha", "beta")

    @classmethod
    def inputs(cls, dataset: str | None, backbone: str) -> Inputs:
        views = 64 if is_imagenet(dataset) and dataset != "imagenet" else 1
        return Inputs(views, "mix", "templates", templates="seven" if dataset == "caltech101" else None)

    def adapt(self, views: Tensor) -> Output:
        sample = self.observe(views, self.text)
        admitted = self.admit(sample, self.text)
        self.negative.offer(sample, sample.entropy(), self.seen)

        positive, nearest = positive_logits(self.queues, sample.feature, self.settings.alpha, self.settings.beta)
        from_cache = positive - self.negative.logits(sample.feature)
        trace = CacheTrace(sample.logits, from_cache, best_class(nearest), sample.label, admitted)
        return Output(sample.logits + from_cache, trace)
