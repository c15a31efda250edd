"""The two networks that TinyFireNet's paper compares it with. Each takes seven bands and gives three classes."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

BANDS, CLASSES = 7, 3
#: MobileNetV3-Small's blocks: kernel, expanded channels, output channels, stride, squeeze-and-excite, hard swish.
_MOBILENET_BLOCKS = (
    (3, 16, 16, 2, True, False),
    (3, 72, 24, 2, False, False),
    (3, 88, 24, 1, False, False),
    (5, 96, 40, 2, True, True),
    (5, 240, 40, 1, True, True),
    (5, 240, 40, 1, True, True),
    (5, 120, 48, 1, True, True),
    (5, 144, 48, 1, True, True),
    (5, 288, 96, 2, True, True),
    (5, 576, 96, 1, True, True),
    (5, 576, 96, 1, True, True),
)
#: The paper gives only the count of 5.9 million parameters. The usual U-Net has that many at these widths.
_UNET_WIDTHS = (28, 56, 112, 224, 448)


def _convolution(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


class _SqueezeAndExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = 8 * -(-channels // 32)
        self.gains = nn.Sequential(nn.Conv2d(channels, squeezed, 1), nn.ReLU(), nn.Conv2d(squeezed, channels, 1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features * (functional.relu6(self.gains(features.mean((2, 3), keepdim=True)) + 3) * (1 / 6))


class _HardSwish(nn.Module):
    """Spelt out, because TensorRT 8.5 does not list it as one op."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features * (functional.relu6(features + 3) * (1 / 6))


class _InvertedResidual(nn.Module):
    def __init__(
        self, inputs: int, kernel: int, wide: int, outputs: int, stride: int, excite: bool, swish: bool
    ) -> None:
        super().__init__()
        activation = _HardSwish if swish else nn.ReLU
        self.layers = nn.Sequential(
            *([*_convolution(inputs, wide), activation()] if wide != inputs else []),
            *_convolution(wide, wide, kernel, stride, groups=wide),
            activation(),
            *([_SqueezeAndExcite(wide)] if excite else []),
            *_convolution(wide, outputs),
        )
        self.residual = stride == 1 and inputs == outputs

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.layers(features) if self.residual else self.layers(features)


class _Mean(nn.Module):
    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features.mean((2, 3))


def mobilenet_v3_small() -> nn.Module:
    """Returns the network with 1.5 million parameters. The paper's 2.5 million count a head of 1,000 classes."""
    inputs = (16, *(block[2] for block in _MOBILENET_BLOCKS))
    return nn.Sequential(
        *(*_convolution(BANDS, 16, 3, 2), _HardSwish()),
        *(_InvertedResidual(width, *block) for width, block in zip(inputs, _MOBILENET_BLOCKS, strict=False)),
        *(*_convolution(inputs[-1], 576), _HardSwish(), _Mean()),
        *(nn.Linear(576, 1024), _HardSwish(), nn.Dropout(0.2), nn.Linear(1024, CLASSES)),
    )


def _unet_stage(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(*_convolution(inputs, outputs, 3), nn.ReLU(), *_convolution(outputs, outputs, 3), nn.ReLU())


class TrimmedUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(_unet_stage(a, b) for a, b in pairwise((BANDS, *_UNET_WIDTHS)))
        narrowing = list(pairwise(_UNET_WIDTHS[::-1]))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in narrowing)
        self.up = nn.ModuleList(_unet_stage(a, b) for a, b in narrowing)
        self.verdict = nn.Conv2d(_UNET_WIDTHS[0], CLASSES, 1)

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        levels: list[torch.Tensor] = []
        for stage in self.down:
            levels.append(stage(functional.max_pool2d(levels[-1], 2) if levels else tiles))
        features = levels.pop()
        for enlarge, stage in zip(self.enlarge, self.up, strict=True):
            features = stage(torch.cat([levels.pop(), enlarge(features)], 1))
        return self.verdict(features)
