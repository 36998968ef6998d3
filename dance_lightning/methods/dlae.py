"""DLAE: Dynamic Logits Adjustment and Exploration for Test-Time Adaptation in Vision-Language Models (CVPR 2026).

It is DPE with two more parts, Algorithms A1 and A2 of the supplement. `WithDLAE` plugs them into any method with a
cache. Where the authors' code and those algorithms differ, the code is the default.
"""

from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from dance_lightning.methods.base import Inputs, Settings
from dance_lightning.methods.cached import CacheMethod, Fraction, Weight, is_imagenet, published
from dance_lightning.methods.dpe import DPE, DPESettings
from dance_lightning.methods.parts.device import ONE, ZERO, may_hold, scalar
from dance_lightning.methods.parts.logits import entropy, text_logits
from dance_lightning.methods.parts.queues import ClassQueues
from dance_lightning.methods.parts.residual import normalise
from dance_lightning.methods.parts.selection import Summary

# Ageing saturates, far above any entropy and short of float32's overflow.
MAX_EXPONENT, LOWEST_SCORE = 80.0, -1e37

# The authors' dla_alpha, scf_beta and tcf_eta: for RN50, then for ViT-B-16.
PUBLISHED_PARTS = {
    "aircraft": ((2, 0.5, 5e-3), (2.5, 0.5, 5e-3)),
    "caltech101": ((0, 0, 1e-6), (0.3, 0.3, 5e-4)),
    "cars": ((3.3, 0.5, 5e-3), (3.2, 0.5, 0.01)),
    "dtd": ((2.1, 0.5, 0.02), (2, 0.5, 0.02)),
    "eurosat": ((2, 1.5, 1e-6), (1, 0.3, 1e-6)),
    "flowers102": ((2.5, 0, 1e-5), (2, 0.5, 1e-5)),
    "food101": ((3.5, 0.5, 5e-3), (3, 0.5, 5e-3)),
    "pets": ((1.8, 0, 1e-6), (1, 0, 1e-6)),
    "sun397": ((3.3, 0.5, 5e-3), (3.2, 0.5, 0.01)),
    "ucf101": ((2.7, 0.5, 1e-5), (3, 0.5, 1e-5)),
    "imagenet": ((0.8, 0.001, 0), (0.8, 0.001, 0)),
    "imagenet_a": ((0.5, 0.5, 1e-5), (1, 0.3, 1e-5)),
    "imagenet_v2": ((3, 0.5, 0), (2.5, 0.5, 2e-3)),
    "imagenet_r": ((1.1, 0.3, 5e-3), (0.8, 0.3, 1e-5)),
    "imagenet_sketch": ((3, 0.5, 1e-6), (3, 1, 5e-3)),
}
# Their alpha, beta, lr and lambda_align, where these are not DPE's.
PUBLISHED = {
    "eurosat": (5, 8, 5e-5, 0.2),
    "flowers102": (8, 5, 2e-4, 0.2),
    "pets": (4, 7, 1e-4, 0.3),
    "sun397": (3, 7, 1e-4, 1.5),
}


class LogitAdjustment(nn.Module):
    """Dynamic Logits Adjustment (Algorithm A1): the classes that are predicted most have their logits scaled down."""

    counts: Tensor  # [C] n_c
    confidences: Tensor  # [C] μ_c

    def __init__(self, text: Tensor, alpha: float) -> None:
        super().__init__()
        self.alpha = alpha
        self.register_buffer("counts", text.new_ones(len(text)))
        self.register_buffer("confidences", text.new_zeros(len(text)))

    def factor(self, raw: Summary) -> Tensor:
        """``[C]`` B(c) = exp(−α·p̂(c)·(1 − d)), from the summary of the unadjusted logits."""
        surprise = (raw.probabilities() - self.confidences)[raw.label]  # d, line 12
        counts = self.counts
        return torch.exp(scalar(self.alpha) * (surprise - ONE) * counts / counts.sum())  # lines 10 and 14

    def record(self, sample: Summary) -> None:
        label, counts, confidences = sample.label, self.counts, self.confidences
        confidences[label] = confidences.lerp(sample.probabilities(), counts.reciprocal())[label]  # line 21
        counts[label] += ONE  # line 22


class ConsistencyFilters(nn.Module):
    """The two filters that make a cache the Consistency-Guided Exploratory Cache (Algorithm A2)."""

    first_text: Tensor  # [C, d] t[0]
    aged: Tensor  # [C, K] when a slot last aged. The queues' own stamps stay, since they identify its image.

    def __init__(self, text: Tensor, capacity: int, settings: "PlugInSettings") -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("first_text", normalise(text))
        self.register_buffer("aged", text.new_zeros(len(text), capacity, dtype=torch.long))

    def semantic(self, sample: Summary, text: Tensor) -> Summary:
        """Lines 3 to 5: if the adjustment changed the label, h falls with the similarity of the two classes."""
        before = sample.unadjusted_label
        if before is None or not may_hold(flipped := before != sample.label):
            return sample
        cosine = torch.linalg.vecdot(text[before], text[sample.label])
        return replace(sample, own_entropy=sample.entropy() * torch.exp(-self.settings.scf_beta * cosine * flipped))

    def temporal(self, queues: ClassQueues, label: Tensor, text: Tensor, now: Tensor) -> None:
        """Lines 7 to 12: an item that the text has moved away from has its h multiplied by exp(η·age)."""
        stale = queues.features[label] @ (self.first_text[label] - text[label]).flatten() > ZERO
        if self.settings.tcf_when == "full":
            stale &= queues.filled(label).all()
        if may_hold(stale.any()):
            scores, aged = queues.scores[label], self.aged[label]
            age = now - queues.stamps[label].maximum(aged)
            growth = (scalar(self.settings.tcf_eta) * age).clamp_max(MAX_EXPONENT).expm1()
            lowered = (scores - scores.abs() * growth).clamp_min(LOWEST_SCORE)  # −h·exp(η·age), for a score of −h
            queues.scores[label] = lowered.where(stale, scores)
            self.aged[label] = now.where(stale, aged)


class PlugInSettings(Settings):
    dla: bool = False
    """DLAE's Dynamic Logits Adjustment."""
    cgec: bool = False
    """DLAE's Consistency-Guided Exploratory Cache. Its semantic filter acts only together with dla."""
    dla_alpha: Weight = 2.0
    """With dla: how strongly the classes that are predicted most are scaled down."""
    dla_when: Literal["twice", "once"] = "twice"
    """Derive the factor again for the prediction, as the authors' code does, or once a sample, as Algorithm A1 does."""
    scf_beta: Weight = 0.5
    """With cgec: how much a sample gains in the cache when the adjustment moved it to a similar class."""
    tcf_eta: Fraction = 1e-5
    """With cgec: how fast a cached item ages while the text has moved away from it."""
    tcf_when: Literal["full", "always"] = "full"
    """Age a queue only when it is full, as the authors' code does, or on every visit, as Algorithm A2 does."""


class WithDLAE(CacheMethod):
    """The two parts, each off unless the settings, a `PlugInSettings`, turn it on."""

    def __init__(self, text_features: Tensor, settings: Any) -> None:
        super().__init__(text_features, settings)
        self.adjustment = LogitAdjustment(self.text, settings.dla_alpha) if settings.dla else None
        self.filters = ConsistencyFilters(self.text, settings.capacity, settings) if settings.cgec else None

    @classmethod
    def preset(cls, dataset: str | None, backbone: str) -> dict[str, Any]:
        table = {name: resnet if backbone.startswith("RN") else vit for name, (resnet, vit) in PUBLISHED_PARTS.items()}
        return super().preset(dataset, backbone) | published(table, dataset, "dla_alpha", "scf_beta", "tcf_eta")

    def observe(self, views: Tensor, text: Tensor, first: Summary | None = None) -> Summary:
        logits = text_logits(views, text)
        raw = self.summary_of(views, logits)
        if (adjustment := self.adjustment) is None:
            return raw
        factor = first.factor if first and self.settings.dla_when == "once" else adjustment.factor(raw)
        sample = self.summary_of(views, logits * factor)  # line 15, and the views are selected again
        sample.factor, sample.unadjusted_label = factor, raw.label
        return sample

    def admit(self, sample: Summary, text: Tensor) -> Tensor:
        return super().admit(self.explore(sample, text, self.queues), text)

    def explore(self, sample: Summary, text: Tensor, queues: ClassQueues | None) -> Summary:
        """Count the sample and age its queue. Gives the sample as that queue should judge it."""
        if (adjustment := self.adjustment) is not None:
            adjustment.record(sample)
        if (filters := self.filters) is None or queues is None:
            return sample
        filters.temporal(queues, sample.label, text, self.seen)
        return filters.semantic(sample, text)


class BesideDLAE(WithDLAE):
    """Section A.1, for ReTA and MCP++: their own caches stay, and the exploratory one adds a term to their loss."""

    def __init__(self, text_features: Tensor, settings: Any) -> None:
        super().__init__(text_features, settings)
        self.explored = ClassQueues(self.text, settings.capacity) if settings.cgec else None

    def admit(self, sample: Summary, text: Tensor) -> Tensor:
        judged = self.explore(replace(sample, own_entropy=None), text, self.explored)
        if self.explored is not None:
            self.explored.push(sample.label, sample.feature, -judged.entropy(), self.seen)
        return CacheMethod.admit(self, sample, text)

    def exploration_loss(self, sample: Summary, logits: Tensor) -> Tensor | float:
        """L_conf = H(z + g(f·v)), over the prototypes v of the exploratory cache."""
        if self.explored is None:
            return 0
        similarity = normalise(self.explored.prototypes) @ sample.feature
        return entropy(logits + self.cache_logits(similarity, self.explored.cached()))


class DLAESettings(PlugInSettings, DPESettings):
    dla: bool = True
    """Dynamic Logits Adjustment."""
    cgec: bool = True
    """The Consistency-Guided Exploratory Cache. Its semantic filter acts only together with dla."""


class DLAE(WithDLAE, DPE):
    settings_type = DLAESettings
    uses_autograd = False

    @classmethod
    def preset(cls, dataset: str | None, backbone: str) -> dict[str, Any]:
        return super().preset(dataset, backbone) | published(PUBLISHED, dataset, "alpha", "beta", "lr", "lambda_align")

    @classmethod
    def inputs(cls, dataset: str | None, backbone: str) -> Inputs:
        crops = dataset == "ucf101" or (is_imagenet(dataset) and dataset != "imagenet_r")
        return Inputs(
            views=1 if dataset in ("caltech101", "eurosat", "flowers102", "pets") else 64,
            recipe="crop" if crops else "mix",
            prompts="templates" if (dataset, backbone) == ("eurosat", "ViT-B-16") else "cupl",
        )
