"""The features of an image's patches, as GS-Bias defines them."""

from typing import Any

import torch.nn.functional as F
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor

from dance_lightning.backbone.shortcuts import LeadingTokens
from dance_lightning.errors import InputError


def patch_features(visual: Any, images: Tensor) -> Tensor:
    """``[N, 3, H, W]`` normalised images to ``[N, P, d]`` unit features.

    A ViT gives its last patch tokens, normed and projected like the class token. RN50 gives its third stage as it is,
    which has the text's size by chance and does not lie in the text's space.
    """
    blocks = getattr(getattr(visual, "transformer", None), "resblocks", [None])
    if isinstance(last := blocks[-1], LeadingTokens):
        kept: list[Tensor] = []
        with last.register_forward_pre_hook(lambda _, inputs: kept.append(inputs[0])):
            visual(images)
        return F.normalize(visual.ln_post(last.block(kept[0])[:, 1:]) @ visual.proj, dim=2)
    if isinstance(visual, ModifiedResNet) and visual.layer3[-1].conv3.out_channels == visual.output_dim:
        return F.normalize(visual.layer3(visual.layer2(visual.layer1(visual.stem(images)))).flatten(2).mT, dim=2)
    raise InputError("Patch features are defined for RN50 and for ViTs with a class token. Choose such a backbone.")
