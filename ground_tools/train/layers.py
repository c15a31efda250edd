"""The parts that the EmberNets share. Each exports to ops that XNNPACK runs in INT8 at any batch size."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval


def layer(inputs: int, outputs: int, size: int = 1, **options: int) -> tuple[nn.Module, nn.Module]:
    """Returns an unpadded convolution, and the place of its batch normalisation in a Sequential."""
    return nn.Conv2d(inputs, outputs, size, **options), nn.Identity()  # type: ignore[arg-type]


@contextlib.contextmanager
def batch_normalised(network: nn.Module) -> Iterator[None]:
    """Adds batch normalisation to each `layer`, to train from scratch, and then folds it into the convolutions."""
    places = [
        (layers, index)
        for layers in network.modules()
        if isinstance(layers, nn.Sequential)
        for index, module in enumerate(layers)
        if isinstance(module, nn.Identity)
    ]
    for layers, index in places:
        layers[index - 1].bias, layers[index] = None, nn.BatchNorm2d(layers[index - 1].out_channels)
    yield
    network.eval()
    for layers, index in places:
        layers[index - 1], layers[index] = fuse_conv_bn_eval(layers[index - 1], layers[index]), nn.Identity()


class Crop(nn.Module):
    """Outside training it is a dilated convolution, because a slice would fix a TFLite model's batch at 1."""

    def __init__(self, margin: int, channels: int = 16) -> None:
        super().__init__()
        self.margin = margin
        self.register_buffer("middle", functional.pad(torch.ones(channels, 1, 1, 1), (1, 1, 1, 1)), persistent=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.training:
            return features[..., self.margin : -self.margin, self.margin : -self.margin]
        return functional.conv2d(features, self.middle, dilation=self.margin, groups=len(self.middle))


def extremes_and_means(features: torch.Tensor) -> torch.Tensor:
    """Returns each feature's maximum and mean over a tile, as one pixel with twice the channels."""
    side = int(features.shape[-1])
    return torch.cat([functional.max_pool2d(features, side), functional.adaptive_avg_pool2d(features, 1)], 1)
