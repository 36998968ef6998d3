"""ReTA: Advancing Reliable Test-Time Adaptation of Vision-Language Models under Visual Variations (Liang et al., 2025).

Each class has three texts. Their votes reweight a sample's entropy in the cache, and their spread adds a loss.
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dance_lightning.methods.base import CacheTrace, Inputs, Output
from dance_lightning.methods.cached import CacheSettings, Fraction, Weight, is_imagenet, published
from dance_lightning.methods.dlae import BesideDLAE, PlugInSettings
from dance_lightning.methods.dpe import CONFIDENT
from dance_lightning.methods.language import Language
from dance_lightning.methods.parts.device import best_class, may_hold
from dance_lightning.methods.parts.logits import LOGIT_SCALE, as_logits, entropy, scaled_entropy, text_logits
from dance_lightning.methods.parts.residual import Residual, alignment_loss, autograd, average_text, normalise
from dance_lightning.methods.parts.selection import Summary, confident_rows

RANK = 64  # of the subspace in which the texts vote

# The authors' settings, the same for both backbones: alpha, beta, plain_share, vote_weight, lr, lambda_align,
# lambda_spread.
PUBLISHED = {
    "aircraft": (7, 2, 0.5, 1, 3e-4, 0.6, 0.04),
    "caltech101": (15, 5, 0.3, 1, 3e-4, 0.3, 0.01),
    "cars": (4, 7, 0.5, 1, 1.5e-4, 1.5, 0.02),
    "dtd": (8.6, 3, 0.25, 2, 4e-4, 0.2, 0.02),
    "eurosat": (3, 8, 0.99, 0.1, 2.5e-5, 0.1, 0.03),
    "flowers102": (8, 5, 0.7, 1.5, 2e-4, 0.3, 0.06),
    "food101": (3, 1, 0.5, 1, 6e-4, 0.4, 0.02),
    "pets": (4, 7, 0.99, 0.5, 6e-4, 0.3, 0.02),
    "sun397": (6, 3, 0.5, 1, 1.5e-4, 0.5, 0.03),
    "ucf101": (9, 8, 0.22, 0.1, 4e-4, 0.3, 0.02),
    "imagenet": (6, 5, 0.5, 1, 6e-4, 0.5, 0.05),
    "imagenet_a": (6, 5, 0.8, 1, 1.5e-4, 1, 0.02),
    "imagenet_v2": (3, 8, 0.3, 1, 5e-4, 0.5, 0.02),
    "imagenet_r": (0.5, 8, 0.2, 1, 6e-4, 0, 0.02),
    "imagenet_sketch": (5, 7.45, 0.2, 1, 8e-4, 0.2, 0.02),
}


def partial_texts(prompts: Tensor) -> Tensor:
    """``[2, d]`` t¹ and t²: the means of the least typical third and two thirds of ``[n, d]`` prompts."""
    ranked, third = prompts[(prompts @ prompts.sum(0)).argsort(stable=True)], len(prompts) // 3
    return normalise(torch.stack([ranked[: share * third or None].mean(0) for share in (1, 2)]))


def principal_directions(text: Tensor) -> Tensor:
    """``[min(C, d, 64), d]`` B, the leading right singular vectors of the ``[C, d]`` text."""
    return torch.linalg.svd(normalise(text).T, full_matrices=False).U[:, :RANK].T.contiguous()


def disagreement(sample: Summary, texts: Tensor, directions: Tensor) -> Tensor:
    """ln(γ·3/n*): n* of the ``[3, C, d]`` texts agree on a class, and γ is 2 if that is not the sample's label."""
    votes = (texts @ (directions @ sample.feature @ directions)).argmax(1)
    tally = torch.zeros_like(sample.logits).index_add(0, votes, texts.new_ones(3))
    return torch.log(3 / tally.max() * (1 + (tally.argmax() != sample.label)))


def spread_loss(views: Tensor, texts: Tensor, sample: Summary) -> Tensor:
    """The cross-entropy towards ŷ of the most confident views, whose logits grow with the variance of the texts."""
    mean = texts.mean(0)
    deviations = texts - mean  # [3, C, d]
    variance = (deviations - deviations.index_select(1, sample.label)).square().sum(0) / 4  # [C, d]
    logits = sample.factor * text_logits(views, mean) + LOGIT_SCALE**2 / 2 * F.linear(views.square(), variance)
    return -confident_rows(logits).log_softmax(1)[:, sample.label].mean()


class ReTASettings(PlugInSettings, CacheSettings):
    lr: Fraction = 4e-4
    """The learning rate of the residual step."""
    lambda_align: Weight = 0.3
    """λ_a, the weight of the loss that aligns the text with the visual prototypes."""
    lambda_spread: Weight = 0.02
    """λ_g, the weight of the loss on the spread of the three texts."""
    vote_weight: Weight = 1.0
    """r, how much disagreement among the texts counts against a sample in the cache."""
    plain_share: Fraction = 0.5
    """λ, the share of view 0 in the prediction. The most confident views have the rest."""
    pooled: bool = False
    """Take the mean of the most confident views for the sample, in place of view 0."""


class ReTA(BesideDLAE):
    """The queues and the three averaged texts last from sample to sample. ``text`` is T³, the mean of all prompts."""

    settings_type = ReTASettings
    settings: ReTASettings
    partial_texts: Tensor  # [2, C, d] T¹ and T²
    directions: Tensor
    averaged: Tensor

    def read(self, language: Language) -> None:
        texts = torch.stack([partial_texts(prompts) for prompts in language.prompt_features()], dim=1)
        self.register_buffer("partial_texts", texts)
        self.register_buffer("directions", principal_directions(self.text))
        self.register_buffer("averaged", self.seen.clone())

    @classmethod
    def preset(cls, dataset: str | None, backbone: str) -> dict[str, Any]:
        names = ("alpha", "beta", "plain_share", "vote_weight", "lr", "lambda_align", "lambda_spread")
        own = published(PUBLISHED, dataset, *names) | {"pooled": dataset == "imagenet_a"}
        return super().preset(dataset, backbone) | own

    @classmethod
    def inputs(cls, dataset: str | None, backbone: str) -> Inputs:
        return Inputs(views=64, recipe="crop" if is_imagenet(dataset) else "mix")

    def adapt(self, views: Tensor) -> Output:
        # 1. Summarise under T³, and cache the sample with the key h·(1 + w).
        T = Residual(torch.cat([self.partial_texts, self.text[None]]))  # [3, C, d]
        summarised = views if self.settings.pooled else views[:1]
        sample = self.observe(summarised, T.unit[2])
        penalty = self.settings.vote_weight * disagreement(sample, T.unit, self.directions)  # w
        sample.own_entropy = sample.entropy() * (1 + penalty)
        admitted = self.admit(sample, T.unit[2])
        prototypes, cached = normalise(self.queues.prototypes), self.queues.cached()

        # 2. One residual step on the three texts. The prototypes stay.
        (gradient,) = autograd(partial(self.loss, views, sample, penalty == 0, prototypes, cached), T.unit)
        texts = T.step(gradient, self.settings.lr)

        # 3. Mix the prediction of T̃³ with that of the mean text on the most confident views.
        query = self.observe(summarised, texts[2], sample)
        similarity = prototypes @ query.feature
        from_cache = self.cache_logits(similarity, cached)
        logits = query.logits + from_cache  # q
        views = query.feature[None] if self.settings.pooled else views
        of_views = query.factor * text_logits(views, texts.mean(0)) + self.cache_logits(views @ prototypes.T, cached)
        mixed = confident_rows(of_views).softmax(1).mean(0).lerp(logits.softmax(0), self.settings.plain_share)

        # 4. A confident step is averaged into the texts, and only then can B change.
        if may_hold(confident := scaled_entropy(logits) < CONFIDENT):
            average_text(T.matrix, texts, self.averaged, confident)
            self.partial_texts.copy_(T.matrix[:2])
            self.directions.copy_(principal_directions(self.text.copy_(T.matrix[2])))
        retrieved = best_class(similarity + cached.log())
        return Output(as_logits(mixed), CacheTrace(query.logits, from_cache, retrieved, sample.label, admitted))

    def loss(
        self, views: Tensor, sample: Summary, agreed: Tensor, prototypes: Tensor, cached: Tensor, texts: Tensor
    ) -> Tensor:
        settings, logits = self.settings, sample.logits_under(texts[2])
        aligned = texts[2] if settings.vote_weight >= 0.5 else normalise(texts.mean(0))
        return (
            entropy(logits + self.cache_logits(prototypes @ sample.feature, cached))
            + settings.lambda_align * alignment_loss(prototypes, aligned, cached)
            + settings.lambda_spread * agreed * spread_loss(views, texts, sample)
            + self.exploration_loss(sample, logits)
        )
