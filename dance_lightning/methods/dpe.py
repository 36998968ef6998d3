"""DPE: Dual Prototype Evolving for Test-Time Generalization of Vision-Language Models (Zhang et al., NeurIPS 2024).

The order of the step is that of the authors' code, which fills the cache before the residual step, so that a sample
retrieves itself. DANCE keeps this step and replaces its three parts: `summarise`, `admission_score` and `similarity`.
"""

from functools import partial
from typing import Any, ClassVar, Literal

from torch import Tensor

from dance_lightning.methods.base import CacheTrace, Inputs, Output, Settings
from dance_lightning.methods.cached import CacheMethod, CacheSettings, Fraction, Weight, is_imagenet, published
from dance_lightning.methods.parts.device import best_class, scalar
from dance_lightning.methods.parts.logits import LOGIT_SCALE, entropy, entropy_gradient, scaled_entropy
from dance_lightning.methods.parts.residual import (
    Residual,
    alignment_gradients,
    alignment_loss,
    autograd,
    average_text,
)
from dance_lightning.methods.parts.selection import Summary

CONFIDENT = 0.1  # the text keeps a step whose final Ĥ is below this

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


class DPESettings(CacheSettings):
    lr: Fraction = 2e-4
    """The learning rate of the residual step."""
    lambda_align: Weight = 0.2
    """λ, the weight of the loss that aligns the visual prototypes with the text."""
    query: Query = "plain"
    """What is classified: view 0 (plain), the summary f_t (fused), or a summary under the adapted text (reselected)."""


class DPE(CacheMethod):
    """The queues and the averaged text last from sample to sample. The residuals start from zero each time.

    A subclass gets the gradients of its `loss` from autograd, unless it too sets ``uses_autograd = False``.
    """

    settings_type: ClassVar[type[Settings]] = DPESettings
    uses_autograd = False
    settings: DPESettings
    averaged: Tensor

    def __init__(self, text_features: Tensor, settings: DPESettings) -> None:
        super().__init__(text_features, settings)
        self.register_buffer("averaged", self.seen.clone())  # m, the steps that the text has kept

    @classmethod
    def preset(cls, dataset: str | None, backbone: str) -> dict[str, Any]:
        preset = published(PUBLISHED, dataset, "alpha", "beta", "lr", "lambda_align")
        return preset | {"query": "reselected"} if dataset == "imagenet_a" else preset

    @classmethod
    def inputs(cls, dataset: str | None, backbone: str) -> Inputs:
        return Inputs(views=64 if is_imagenet(dataset) else 1, recipe="mix")

    def adapt(self, views: Tensor) -> Output:
        # 1. Summarise the views under the current text W [C, d].
        W = Residual(self.text)
        sample = self.observe(views, W.unit)

        # 2. Offer the sample to the queue of its pseudo-label. The queues' means are the prototypes F [C, d].
        admitted = self.admit(sample, W.unit)
        F, cached = Residual(self.queues.prototypes), self.queues.cached()

        # 3. One residual step on both.
        if self.uses_autograd:
            to_text, to_prototypes = autograd(partial(self.loss, sample, cached), W.unit, F.unit)
        else:
            to_text, to_prototypes = self.gradients(sample, cached, W.unit, F.unit)
        text, prototypes = W.step(to_text, self.settings.lr), F.step(to_prototypes, self.settings.lr)

        # 4. Predict with both updated: z_c = 100·f·w̃_c + g(sim(f, F̃_c)).
        query = self.query(views, sample, text)
        similarity = self.similarity(query.feature, prototypes)
        from_cache = self.cache_logits(similarity, cached)
        logits = query.logits + from_cache

        # 5. A confident step is averaged into the text.
        average_text(W.matrix, text, self.averaged, scaled_entropy(logits) < scalar(CONFIDENT))
        retrieved = best_class(similarity + cached.log())
        return Output(logits, CacheTrace(query.logits, from_cache, retrieved, sample.label, admitted))

    def loss(self, sample: Summary, cached: Tensor, text: Tensor, prototypes: Tensor) -> Tensor:
        """H(z) + λ·NCE(F, W), for ``[C, d]`` text and prototypes with unit rows and the ``[C]`` cached classes."""
        from_cache = self.cache_logits(self.similarity(sample.feature, prototypes), cached)
        logits = sample.logits_under(text) + from_cache
        return entropy(logits) + self.settings.lambda_align * alignment_loss(prototypes, text, cached)

    def gradients(self, sample: Summary, cached: Tensor, text: Tensor, prototypes: Tensor) -> tuple[Tensor, Tensor]:
        """∂loss/∂W and ∂loss/∂F by hand. With δ = ∂H/∂z, H adds 100·δ fᵀ and β·δ·g (∂sim/∂F)ᵀ to those of NCE."""
        to_prototypes, to_text = alignment_gradients(prototypes, text, cached, self.settings.lambda_align)
        from_cache = self.cache_logits(self.similarity(sample.feature, prototypes), cached)
        delta = entropy_gradient(sample.logits + from_cache)
        to_text.addr_(delta * sample.factor, sample.feature, alpha=LOGIT_SCALE)
        if (slope := self.similarity_gradient(sample.feature)) is not None:
            to_prototypes.addr_(delta * from_cache, slope, alpha=self.settings.beta)
        return to_text, to_prototypes

    def similarity(self, query: Tensor, keys: Tensor) -> Tensor:
        """``[n]`` similarities of a ``[d]`` query to ``[n, d]`` keys: the dot product."""
        return keys @ query

    def similarity_gradient(self, query: Tensor) -> Tensor | None:
        """``[d]`` ∂sim/∂key, or None if no gradient passes."""
        return query

    def query(self, views: Tensor, sample: Summary, text: Tensor) -> Summary:
        """What is classified, under the adapted text."""
        if self.settings.query == "reselected":
            return self.observe(views, text, sample)
        return self.observe(sample.feature[None] if self.settings.query == "fused" else views[:1], text, sample)
