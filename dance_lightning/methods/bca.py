"""BCA: Bayesian Test-Time Adaptation for Vision-Language Models (Zhou et al., CVPR 2025).

It follows two ports by third parties, which agree. The authors' code was not available.
"""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from dance_lightning.methods.base import Method, Output, Settings
from dance_lightning.methods.cached import Fraction, is_imagenet
from dance_lightning.methods.parts.device import best_class
from dance_lightning.methods.parts.logits import as_logits, text_logits
from dance_lightning.methods.parts.residual import normalise
from dance_lightning.methods.parts.selection import pooled_summary


class BCASettings(Settings):
    centre_threshold: Fraction = 0.35
    """τ₁, the confidence above which a sample moves its class's centre."""
    centre_count: int = Field(50_000, ge=1, le=10**9)
    """n₁, the number of samples that the text counts as in its centre."""
    prior_threshold: Fraction = 0.35
    """τ₂, the confidence above which a sample moves its centre's class distribution."""
    prior_count: int = Field(10, ge=1, le=10**9)
    """n₂, the number of samples that the first distribution counts as."""


class BCA(Method):
    """``text`` holds the centres μ. They and their class distributions Π are running means over confident samples."""

    settings_type = BCASettings
    uses_autograd = False
    settings: BCASettings
    priors: Tensor  # [C, C] Π
    centre_counts: Tensor  # [C] k
    prior_counts: Tensor  # [C] l

    def __init__(self, text_features: Tensor, settings: BCASettings) -> None:
        super().__init__(text_features, settings)
        classes, device = len(self.text), self.text.device
        self.register_buffer("priors", torch.eye(classes, device=device))
        self.register_buffer("centre_counts", torch.full((classes,), settings.centre_count, device=device))
        self.register_buffer("prior_counts", torch.full((classes,), settings.prior_count, device=device))

    @classmethod
    def preset(cls, dataset: str | None, backbone: str) -> dict[str, Any]:
        return {"centre_threshold": 0.3, "centre_count": 30_000, "prior_threshold": 0.3} if is_imagenet(dataset) else {}

    def adapt(self, views: Tensor) -> Output:
        # 1. Predict q = softmax(z)ᵀ Π, before any update.
        sample = pooled_summary(views, text_logits(views, self.text))
        posterior = sample.logits.softmax(0) @ self.priors
        label = best_class(posterior)

        # 2. A confident sample joins the running means of its class.
        def join(means: Tensor, counts: Tensor, value: Tensor, threshold: float) -> Tensor:
            confident = posterior[label] > threshold
            counts[label] += confident
            return means[label].lerp(value, confident / counts[label])

        settings = self.settings
        self.text[label] = normalise(join(self.text, self.centre_counts, sample.feature, settings.centre_threshold))
        self.priors[label] = join(self.priors, self.prior_counts, posterior, settings.prior_threshold)
        return Output(as_logits(posterior))
