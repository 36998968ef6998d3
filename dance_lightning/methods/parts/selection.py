"""View selection: from the views of a sample to the one summary that the cache and the loss see."""

from typing import NamedTuple

from torch import Tensor

from dance_lightning.methods.parts.logits import entropy, mean_prediction, scaled_entropy


class Summary(NamedTuple):
    feature: Tensor  # [d], not renormalised
    logits: Tensor  # [C]
    entropy: Tensor  # scalar Ĥ

    @property
    def label(self) -> int:
        return int(self.logits.argmax())


def best_tenth(scores: Tensor) -> Tensor:
    """The indices of the M = max(1, ⌊V/10⌋) largest of ``[V]`` scores. A tie goes to the earlier view."""
    return scores.argsort(descending=True, stable=True)[: max(1, len(scores) // 10)]


def plain_summary(views: Tensor, logits: Tensor) -> Summary:
    """View 0 alone. Every selection rule comes to this when there is one view."""
    return Summary(views[0], logits[0], scaled_entropy(logits[0]))


def pooled_summary(views: Tensor, logits: Tensor) -> Summary:
    """The mean of the most confident views, with the entropy of their mean prediction. ``[V, d]``, ``[V, C]``."""
    kept = best_tenth(-entropy(logits))
    return Summary(views[kept].mean(0), logits[kept].mean(0), scaled_entropy(mean_prediction(logits[kept])))
