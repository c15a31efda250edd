"""The thermal EmberNet: a small unpadded network that judges the core of a tile against the rest of it."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional

from flightsw.bundle import Head
from ground_tools.train.layers import Crop, layer

_CELL = 4  # the side of the squares over which the context is pooled


class ThermalEmberNet(nn.Module):
    """Fine detail within 5 pixels, weighed against the pooled clutter of the whole tile.

    The head's stride must be a multiple of 4, and its halo 8 or 12.
    """

    def __init__(self, head: Head) -> None:
        super().__init__()
        cells = head.halo // 2 - 1  # by which the context's two wide layers shrink the pooled tile
        self.stem = nn.Conv2d(len(head.channels), 16, 5)
        self.detail = nn.Sequential(Crop(head.halo - 5), *_layer(16, 16, 3), *_layer(16, 32, 3, dilation=2))
        self.centre, self.average = Crop(head.halo - 2), _Average()
        self.context = nn.Sequential(
            *_layer(32, 16, 1), *_layer(16, 32, cells - cells // 2 + 1), *_layer(32, 16, cells // 2 + 1)
        )
        self.decide = nn.Sequential(*_layer(64, 32, 1), *_layer(32, 16, 1), nn.Conv2d(16, 1, 1))
        with torch.no_grad():  # it starts by seeing the first channel's peaks and pits
            self.stem.weight[:, 0] *= 0.4
            self.stem.weight[:, 0, 2, 2] += torch.tensor([0.8, 0.8, -0.6, 0.8] * 4)
            self.stem.weight[:, 1:] = 0

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        features = functional.relu6(self.stem(tiles))
        pooled = torch.cat([self.average(features), functional.max_pool2d(features, _CELL)], 1)
        context = functional.interpolate(self.context(pooled), scale_factor=_CELL, mode="bilinear")
        return self.decide(torch.cat([self.centre(features), self.detail(features), context], 1))


class _Average(nn.Module):
    """Outside training it is a convolution, because XNNPACK has no INT8 average pooling."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("box", torch.full((16, 1, 4, 4), 1 / 16), persistent=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.training:
            return functional.avg_pool2d(features, 4)
        return functional.conv2d(features, self.box, stride=4, groups=16)


class ContrastGains(nn.Module):
    """Contrast is a small part of the input's range, so the stem learns it through gains, apart from the level."""

    def __init__(self, largest: float) -> None:
        super().__init__()
        self.gains = largest / 16 * torch.tensor([16.0] * 6 + [6.0] * 5 + [2.0] * 3 + [0.3] * 2)[:, None, None, None]

    def forward(self, filters: torch.Tensor) -> torch.Tensor:
        level = filters.mean((2, 3), keepdim=True)
        return (filters - level) * self.gains + level / 2


def _layer(inputs: int, outputs: int, size: int, dilation: int = 1) -> tuple[nn.Module, ...]:
    return *layer(inputs, outputs, size, dilation=dilation), nn.ReLU6()
