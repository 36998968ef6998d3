"""A ResNet's bottlenecks in int8, for CPUs without bfloat16. The ranges come from its batch norms, not from images.

The residual stream stays in float32: a few of its channels dwarf the others, and rounding it ruins the features.
"""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from open_clip.modified_resnet import Bottleneck
from torch import Tensor, nn

DEVIATIONS = 8  # above its mean, where a channel is cut off
WEIGHT_LEVELS = 63  # seven bits, since AVX2 adds pairs of products in 16 bits


class RoundedConvolution(nn.Module):
    """A convolution of inputs in [0, 1], with the rounding from which OpenVINO makes an integer one."""

    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.conv = conv
        self.steps = conv.weight.abs().amax((1, 2, 3)).clamp_min(1e-12) / WEIGHT_LEVELS
        self.zeros = torch.zeros(len(self.steps), dtype=torch.int32)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.fake_quantize_per_tensor_affine(x, 1 / 255, 0, 0, 255)
        weight = torch.fake_quantize_per_channel_affine(self.conv.weight, self.steps, self.zeros, 0, -127, 127)
        return F.conv2d(x, weight, self.conv.bias, self.conv.stride, self.conv.padding)


def in_integers(layers: nn.Module) -> nn.Module:
    """A copy of layers whose batch norms were folded, with the last two convolutions of each bottleneck rounded."""
    layers = copy.deepcopy(layers)
    for block in [module for module in layers.modules() if isinstance(module, Bottleneck)]:
        for before, after in ((block.conv1, block.conv2), (block.conv2, block.conv3)):
            # A ReLU commutes with scaling, so each channel can be brought to [0, 1] and back in the weights.
            ceiling = (before.output_mean.clamp_min(0) + DEVIATIONS * before.output_deviation).clamp_min(1e-6)
            before.weight /= ceiling[:, None, None, None]
            before.bias /= ceiling
            after.weight *= ceiling[:, None, None]
        block.conv2, block.conv3 = RoundedConvolution(block.conv2), RoundedConvolution(block.conv3)
    return layers
