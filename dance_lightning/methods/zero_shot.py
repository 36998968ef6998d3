"""CLIP as it is: the baseline that every run also reports."""

from torch import Tensor

from dance_lightning.methods.base import Inputs, Method, Output
from dance_lightning.methods.parts.logits import text_logits


class ZeroShot(Method):
    """The unadapted text on the plain image."""

    def adapt(self, views: Tensor) -> Output:
        return Output(text_logits(views[0], self.text))


class Ensemble(ZeroShot):
    """The papers' prompt ensemble: zero-shot with CLIP's eighty templates, and no descriptions."""

    @classmethod
    def inputs(cls, dataset: str | None, backbone: str) -> Inputs:
        return Inputs(prompts="templates", templates="eighty")
