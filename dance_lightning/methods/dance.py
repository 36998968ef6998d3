"""DANCE: Diversity-attended Dynamic Caching with Asymmetric Quantization (Zou et al., Findings of ACL 2026).

Equation numbers are the paper's. Eq. 9 and 10, the residual step and the prediction, are DPE's: see `DPE.adapt`.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from dance_lightning.methods.base import Inputs, Output
from dance_lightning.methods.cached import Capacity, Fraction, Weight, is_imagenet
from dance_lightning.methods.dlae import PlugInSettings, WithDLAE
from dance_lightning.methods.dpe import DPE, DPESettings
from dance_lightning.methods.language import Language
from dance_lightning.methods.parts.device import ONE, scalar
from dance_lightning.methods.parts.logits import scaled_entropy
from dance_lightning.methods.parts.prompt_selection import PromptSelection
from dance_lightning.methods.parts.selection import Summary, best_tenth


def stable_summary(views: Tensor, logits: Tensor, alpha_cons: float) -> Summary:
    """Stable view selection (Section 3.3), from ``[V, d]`` views and their ``[V, C]`` logits."""
    entropies = scaled_entropy(logits)  # e_a
    consistency = (views @ views.mean(0) + 1) / 2  # Eq. 2
    kept = best_tenth(-entropies + alpha_cons * consistency)  # Eq. 3
    weights = (-entropies[kept]).softmax(0)
    fused = weights @ logits[kept]
    return Summary(weights @ views[kept], fused, fused, entropies[kept].mean())  # Eq. 4


def diversity_score(entropy: Tensor, nearest: Tensor, lambda_nov: float, alpha_nov: float) -> Tensor:
    """The admission score (Section 3.4), from a sample's Ĥ and its greatest similarity to its class's queue."""
    novelty = ONE - nearest  # Eq. 5 and 11
    return scalar(lambda_nov) * torch.exp(scalar(-alpha_nov) * entropy) * novelty - entropy  # Eq. 6


def aq_similarity(query: Tensor, keys: Tensor, scale: Literal["l1", "printed"] = "l1") -> Tensor:
    """Asymmetric quantization (Section 3.5): ``[n]`` similarities of a real ``[d]`` query to ``[n, d]`` binary keys.

    Eq. 8 as printed, Norm(f)·b / d, is at most 1/√d ≈ 0.04 rather than the stated 1, which switches the cache off.
    Dividing by ‖f‖₁ ranks keys in the same way and fills [−1, 1].

    >>> query = torch.tensor([0.6, -0.8])
    >>> aq_similarity(query, torch.stack([query, -query]))
    tensor([ 1., -1.])
    """
    codes = keys.detach().sign()  # Eq. 7; no gradient passes
    if scale == "printed":
        return codes @ F.normalize(query, dim=0) / len(query)  # Eq. 8
    return codes @ query / torch.linalg.vector_norm(query, 1)


class DanceSettings(PlugInSettings, DPESettings):
    capacity: Capacity = 10
    """K, the number of features that each class keeps."""
    alpha_cons: Weight = 0.5
    """The weight of consistency in view selection (Eq. 3)."""
    lambda_nov: Weight = 0.2
    """The weight of novelty in admission (Eq. 6)."""
    alpha_nov: Weight = 0.2
    """How fast entropy suppresses novelty (Eq. 6)."""
    aq_scale: Literal["l1", "printed"] = "l1"
    """Divide Eq. 8 by the query's L1 norm, or by d as printed."""
    stable_views: bool = True
    """Component 1. Off: DPE's mean of the views of lowest entropy."""
    diverse_admission: bool = True
    """Component 2. Off: DPE's admission by entropy alone."""
    aq_retrieval: bool = True
    """Component 3. Off: DPE's dot product."""
    select_prompts: bool = False
    """The language-side extension (Appendix D): select each class's prompts online. Off: their plain average."""
    prompt_share: Fraction = 0.3
    """With select_prompts: the share of a class's prompts that is selected."""


class Dance(WithDLAE, DPE):
    """DPE with three parts replaced. Each can be switched back, which gives the ablation of Table 3."""

    settings_type = DanceSettings
    uses_autograd = False
    settings: DanceSettings

    @classmethod
    def inputs(cls, dataset: str | None, backbone: str) -> Inputs:
        return Inputs(views=64, recipe="crop" if is_imagenet(dataset) else "mix")  # TPT's, which the paper cites

    def read(self, language: Language) -> None:
        if self.settings.select_prompts:
            self.selection = PromptSelection(language.prompt_features(), self.text, self.settings.prompt_share)

    def adapt(self, views: Tensor) -> Output:
        output = super().adapt(views)
        if self.settings.select_prompts:
            self.selection.update(views[0], int(output.logits.argmax()), self.text)
        return output

    def summarise(self, views: Tensor, logits: Tensor) -> Summary:
        if not self.settings.stable_views:
            return super().summarise(views, logits)
        return stable_summary(views, logits, self.settings.alpha_cons)

    def admission_score(self, sample: Summary) -> Tensor:
        if not self.settings.diverse_admission:
            return super().admission_score(sample)
        queues = self.queues
        similarities = self.similarity(sample.feature, queues.features[sample.label])
        # An empty slot repeats the first. An empty queue gives 0, since its keys are zero.
        nearest = similarities.where(queues.filled(sample.label), similarities[..., :1]).max()
        return diversity_score(sample.entropy(), nearest, self.settings.lambda_nov, self.settings.alpha_nov)

    def similarity(self, query: Tensor, keys: Tensor) -> Tensor:
        if not self.settings.aq_retrieval:
            return super().similarity(query, keys)
        return aq_similarity(query, keys, self.settings.aq_scale)

    def similarity_gradient(self, query: Tensor) -> Tensor | None:
        return None if self.settings.aq_retrieval else super().similarity_gradient(query)
