"""Noticing, without labels, that a stream's classes come in runs, as those of a sorted folder or a video do."""

import torch
from torch import Tensor, nn

from dance_lightning.methods.parts.logits import ramp

LONG, MEDIUM, SHORT = 2048, 128, 3  # the samples that the running means span
IN_RUNS = (0.1, 0.25)  # the answer rises from 0 to 1 between these correlations


class RunDetector(nn.Module):
    """Correlates each sample's ``[C]`` probabilities with those of the one before. A shuffled stream gives 0."""

    usual: Tensor  # [C] their long mean
    recent: Tensor  # [C] their short mean
    last: Tensor  # [C]
    moments: Tensor  # [2] the medium means of (p_t − usual)·(p_t−1 − usual) and of ‖p_t − usual‖²
    count: Tensor

    def __init__(self, text: Tensor) -> None:
        super().__init__()
        for name, shape in {"usual": len(text), "recent": len(text), "last": len(text), "moments": 2}.items():
            self.register_buffer(name, text.new_zeros(shape))
        self.register_buffer("count", text.new_zeros((), dtype=torch.long))

    def observe(self, p: Tensor) -> tuple[float, Tensor]:
        """How surely the stream comes in runs, from 0 to 1, and the short mean before this sample."""
        count, recent = int(self.count.add_(1)), self.recent.clone()
        deviations = torch.stack([self.last, p]) - self.usual.lerp_(p, 1 / min(count, LONG))
        lagged, variance = self.moments.lerp_(deviations @ deviations[1], 1 / min(count, MEDIUM)).tolist()
        self.last.copy_(p)
        self.recent.lerp_(p, 1 / SHORT)
        return ramp(lagged / (variance + 1e-9), *IN_RUNS), recent
