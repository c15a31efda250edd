"""TinyFireNet's layers as published, and an equal form of them that XNNPACK takes in one piece."""

from __future__ import annotations

import copy

import torch
from torch import nn
from torch.nn import functional

from flightsw.base.errors import require

WIDTHS = (32, 64, 128, 256)
GROUPS = 8


class TinyFireNet(nn.Module):
    """64 x 64 x 7 to the logits of background, fire and scar: 407,171 parameters."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.Sequential(
            *(
                # Pooling before the ReLU gives the published result for a quarter of the work.
                nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(GROUPS, b), nn.MaxPool2d(2), nn.ReLU())
                for a, b in zip((7, *WIDTHS), WIDTHS, strict=False)
            )
        )
        self.classifier = nn.Sequential(nn.Linear(WIDTHS[-1], 64), nn.ReLU(), nn.Dropout(0.3), nn.Linear(64, 3))

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.blocks(tiles).mean((2, 3)))

    def for_tflite(self) -> TinyFireNet:
        network = copy.deepcopy(self)
        network.blocks = nn.Sequential(*(_ChannelsLastBlock(block[0], block[1]) for block in network.blocks))
        return network.eval()


class _ChannelsLastBlock(nn.Module):
    """A positive gain commutes with a maximum, so only the pooled quarter of the pixels is normalised."""

    def __init__(self, convolution: nn.Conv2d, norm: nn.GroupNorm) -> None:
        super().__init__()
        require(bool((norm.weight > 0).all()), "a GroupNorm gain is not positive; train again with another seed")
        self.convolution = convolution
        self.normalise = _KeepFloatNorm(norm)

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        features = self.convolution(tiles)
        return self.normalise(features, functional.max_pool2d(features, 2))


class _KeepFloatNorm(nn.Module):
    """GroupNorm with no reshape or transpose: 1 x 1 convolutions gather channels into groups and spread them back."""

    def __init__(self, norm: nn.GroupNorm) -> None:
        super().__init__()
        size = norm.num_channels // norm.num_groups
        members = torch.eye(norm.num_groups).repeat_interleave(size, 0)[:, :, None, None]
        self.register_buffer("gather", members.transpose(0, 1).contiguous() / size)
        self.register_buffer("spread", members * norm.weight.detach()[:, None, None, None])
        self.register_buffer("bias", norm.bias.detach())
        self.epsilon = norm.eps

    def forward(self, features: torch.Tensor, pooled: torch.Tensor) -> torch.Tensor:
        mean, square = (
            functional.conv2d(x.mean((2, 3), keepdim=True), self.gather) for x in (features, features * features)
        )
        scale = torch.rsqrt((square - mean * mean).relu() + self.epsilon)
        shift = functional.conv2d(mean * scale, -self.spread, self.bias)
        return (pooled * functional.conv2d(scale, self.spread) + shift).relu()
