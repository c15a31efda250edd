"""DenseMAE's encoder and its two heads. docs/thermal-models.md lists the sizes that the paper leaves open."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional

STEM_WIDTH = 32
HEAD_WIDTH = 32
GROUPS = 8
HALO = 16
_PRIOR_LOGIT = -5.0


class HalfSafeGroupNorm(nn.GroupNorm):
    """Exports as means over one axis at a time, of values scaled down first, so no FP16 sum can overflow.

    The large epsilon stays a normal FP16 number when scaled, and stops a flat tile from amplifying its rounding.
    """

    _SHRINK = 1 / 8

    def __init__(self, channels: int) -> None:
        super().__init__(GROUPS, channels, eps=0.05)
        size = channels // GROUPS
        self.register_buffer("averaging", torch.full((channels, size, 1, 1), 1 / size), persistent=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not torch.onnx.is_in_onnx_export():
            return super().forward(features)
        centred = (features - self._group_mean(features)) * self._SHRINK
        deviation = torch.sqrt(self._group_mean(centred * centred) + self.eps * self._SHRINK**2)
        return centred * (self.weight[:, None, None] / deviation) + self.bias[:, None, None]

    def _group_mean(self, features: torch.Tensor) -> torch.Tensor:
        means = features.mean(2, keepdim=True).mean(3, keepdim=True)
        return functional.conv2d(means, self.averaging, groups=GROUPS)


def _encoder_layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation)
    return nn.Sequential(convolution, HalfSafeGroupNorm(outputs), nn.GELU())


def _head_layer(inputs: int, outputs: int, size: int, dilation: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, 1, dilation * (size // 2), dilation, groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


def _logits(inputs: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, 1, 1)
    nn.init.constant_(layer.bias, _PRIOR_LOGIT)
    return layer


class Encoder(nn.Module):
    """Gives the stem's full-resolution features, and the embedding at half resolution."""

    def __init__(self, embedding: int) -> None:
        super().__init__()
        self.stem = _encoder_layer(1, STEM_WIDTH)
        self.stage1 = _encoder_layer(STEM_WIDTH, 48, stride=2)
        self.stage2 = nn.Sequential(_encoder_layer(48, 48), _encoder_layer(48, 48, dilation=2))
        self.stage3 = _encoder_layer(48, 48, dilation=4)
        self.project = nn.Conv2d(48, embedding, 1)

    def forward(self, tiles: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        shallow = self.stem(tiles)
        features = self.stage1(shallow)
        features = features + self.stage2(features)
        return shallow, self.project(features + self.stage3(features))


class _DepthwiseResidual(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(_head_layer(width, width, 3, dilation, width), _head_layer(width, width, 1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.layers(features)


class DenseMae(nn.Module):
    """With `refined`, the DW-Res head and the high-resolution refinement; without, TRT-Head."""

    def __init__(self, embedding: int, refined: bool) -> None:
        super().__init__()
        self.encoder = Encoder(embedding)
        if refined:
            blocks = [_DepthwiseResidual(HEAD_WIDTH, dilation) for dilation in (1, 2, 1)]
        else:
            blocks = [_head_layer(HEAD_WIDTH, HEAD_WIDTH, 3) for _ in range(3)]
        self.head = nn.Sequential(nn.Conv2d(embedding, HEAD_WIDTH, 1), *blocks, _logits(HEAD_WIDTH))
        self.refine = (
            nn.Sequential(nn.Conv2d(STEM_WIDTH + 1, 16, 3, padding=1), nn.SiLU(), nn.Conv2d(16, 1, 1))
            if refined
            else None
        )

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        """Returns a logit for every pixel of the tile, halo included."""
        shallow, embedding = self.encoder(tiles)
        coarse = functional.interpolate(self.head(embedding), scale_factor=2, mode="bilinear")
        if self.refine is None:
            return coarse
        return coarse + self.refine(torch.cat([shallow, (coarse / 4).to(shallow.dtype)], 1))


class Autoencoder(nn.Module):
    """The encoder with the light decoder that only pretraining uses. It predicts the input at half resolution."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = nn.Sequential(nn.Conv2d(encoder.project.out_channels, 32, 1), nn.GELU(), nn.Conv2d(32, 1, 1))

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        return self.decoder(self.encoder(tiles)[1])
