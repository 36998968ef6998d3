"""DPE: Dual Prototype Evolving for Test-Time Generalization of Vision-Language Models (Zhang et al., NeurIPS 2024).

The order of the step is that of the authors' code, which fills the cache before the residual step, so that a sample
retrieves itself. DANCE keeps this step and replaces its three parts: `summarise`, `admission_score` and `similarity`.
"""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from dance_lightning.methods.base import CacheTrace, Inputs, Method, Output, Settings
from dance_lightning.methods.parts.logits import affinity, entropy, scaled_entropy, text_logits
from dance_lightning.methods.parts.queues import ClassQueues
from dance_lightning.methods.parts.residual import alignment_loss, average_text, normalise, residual_step
from dance_lightning.methods.parts.selection import Summary, plain_summary, pooled_summary

CONFIDENT = 0.1  # the text keeps a step whose final Ĥ is below this
MAX_CAPACITY = 1024

Query = Literal["plain", "fused", "reselected"]

# The authors' settings, the same for both backbones: alpha, beta, lr, lambda_align.
PUBLISHED = {
    "aircraft": (6, 2, 6e-4, 0.2),
    "caltech101": (15, 5, 6e-4, 0.2),
    "cars": (3, 7, 1e-4, 1.5),
    "dtd": (6, 3, 6e-4, 0.2),
    "eurosat": (3, 8, 5e-5, 0.2),
    "flowers102": (2.5, 5, 1e-4, 0.2),
    "food101": (3, 1, 2e-4, 0.2),
    "pets": (4, 7, 5e-5, 0.2),
    "sun397": (6, 3, 2e-4, 0.2),
    "ucf101": (9, 8, 4e-4, 0.2),
    "imagenet": (6, 5, 6e-4, 0.5),
    "imagenet_a": (6, 5, 3e-4, 2.5),
    "imagenet_v2": (3, 8, 5e-4, 0.5),
    "imagenet_r": (3, 8, 6e-4, 0),
    "imagenet_sketch": (7, 7.45, 6e-4, 0.2),
}
IMAGENET_SETS = tuple(name for name in PUBLISHED if name.startswith("imagenet"))


class DPESettings(Settings):
    capacity: int = Field(3, ge=1, le=MAX_CAPACITY)
    """K, the number of features that each class keeps."""
    alpha: float = Field(6.0, ge=0, le=1000)
    """α, the weight of the cache term."""
    beta: float = Field(5.0, ge=0, le=1000)
    """β, how sharply the cache term falls with similarity."""
    lr: float = Field(2e-4, ge=0, le=1)
    """The learning rate of the residual step."""
    lambda_align: float = Field(0.2, ge=0, le=1000)
    """λ, the weight of the loss that aligns the visual prototypes with the text."""
    query: Query = "plain"
    """What is classified: view 0 (plain), the summary (fused), or a summary under the adapted text (reselected)."""


class DPE(Method):
    """The queues and the averaged text last from sample to sample. The residuals start from zero each time."""

    settings_type: ClassVar[type[Settings]] = DPESettings
    settings: DPESettings
    queues: ClassQueues
    averaged: Tensor

    def __init__(self, text_features: Tensor, settings: DPESettings) -> None:
        super().__init__(text_features, settings)
        classes, dim = self.text.shape
        self.queues = ClassQueues(classes, settings.capacity, dim, self.text.device)
        self.register_buffer("averaged", torch.zeros_like(self.seen))  # m, the steps that the text has kept

    @classmethod
    def preset(cls, dataset: str | None, backbone: str) -> dict[str, Any]:
        if dataset not in PUBLISHED:
            return {}
        preset: dict[str, Any] = dict(zip(("alpha", "beta", "lr", "lambda_align"), PUBLISHED[dataset], strict=True))
        return preset | {"query": "reselected"} if dataset == "imagenet_a" else preset

    @classmethod
    def inputs(cls, dataset: str | None, backbone: str) -> Inputs:
        return Inputs(views=64 if dataset in IMAGENET_SETS else 1, recipe="mix")

    def adapt(self, views: Tensor) -> Output:
        # 1. Summarise the views under the current text.
        sample = self._summary(views, normalise(self.text))
        label = sample.label

        # 2. Offer the sample to the queue of its pseudo-label.
        admitted = self.queues.push(label, sample.feature, self.admission_score(sample), self.seen)
        cached = self.queues.cached_classes()  # [N]

        # 3. One residual step on the text W [C, d] and the prototypes F [N, d], with loss H(z) + λ·NCE(F̃, W̃).
        def loss(text: Tensor, prototypes: Tensor) -> Tensor:
            cache = self._cache_logits(self.similarity(sample.feature, prototypes), cached)
            confidence = entropy(text_logits(sample.feature, text) + cache)
            return confidence + self.settings.lambda_align * alignment_loss(prototypes, text.index_select(0, cached))

        text, prototypes = residual_step(loss, (self.text, self.queues.prototypes[cached]), self.settings.lr)

        # 4. Predict with both updated: z_c = 100·f·w̃_c + g(sim(f, F̃_c)).
        query = self._query(views, sample, text)
        similarity = self.similarity(query, prototypes)
        from_text, from_cache = text_logits(query, text), self._cache_logits(similarity, cached)
        logits = from_text + from_cache

        # 5. A confident step is averaged into the text.
        if scaled_entropy(logits) < CONFIDENT:
            average_text(self.text, text, self.averaged)
        return Output(logits, CacheTrace(from_text, from_cache, int(cached[similarity.argmax()]), label, admitted))

    def summarise(self, views: Tensor, logits: Tensor) -> Summary:
        """One summary of ``[V, d]`` views with ``[V, C]`` logits: the mean of those of lowest entropy."""
        return pooled_summary(views, logits)

    def admission_score(self, sample: Summary) -> Tensor:
        """The priority of a sample in its queue: low entropy alone."""
        return -sample.entropy

    def similarity(self, query: Tensor, keys: Tensor) -> Tensor:
        """``[n]`` similarities of a ``[d]`` query to ``[n, d]`` keys: the dot product."""
        return keys @ query

    def _summary(self, views: Tensor, text: Tensor) -> Summary:
        return (plain_summary if len(views) == 1 else self.summarise)(views, text_logits(views, text))

    def _query(self, views: Tensor, sample: Summary, text: Tensor) -> Tensor:
        if self.settings.query == "reselected":
            return self._summary(views, text).feature
        return sample.feature if self.settings.query == "fused" else views[0]

    def _cache_logits(self, similarity: Tensor, cached: Tensor) -> Tensor:
        """``[C]``: g(similarity) for the cached classes, and nothing for an empty queue."""
        term = affinity(similarity, self.settings.alpha, self.settings.beta)
        return term.new_zeros(len(self.text)).index_add(0, cached, term)
