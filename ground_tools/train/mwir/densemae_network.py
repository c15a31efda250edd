"""DenseMAE's encoder and its two heads. docs/models.md lists the sizes that the paper leaves open."""

from __future__ import annotations

import copy

import torch
from torch import nn
from torch.nn import functional

STEM_WIDTH = 32
HEAD_WIDTH = 32
GROUPS = 8
HALO = 16
_PRIOR_LOGIT = -5.0


class PlainGroupNorm(nn.GroupNorm):
    """Exports as two means, since TensorRT 8.5 needs a cuDNN plugin for ONNX's own normalisation.

    The large epsilon stops a flat tile from amplifying its rounding.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(GROUPS, channels, eps=0.05)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not torch.onnx.is_in_onnx_export():
            return super().forward(features)
        channels, lines, width = map(int, features.shape[1:])
        groups = features.reshape(-1, GROUPS, channels // GROUPS * lines * width)
        centred = groups - groups.mean(2, keepdim=True)
        normal = centred / torch.sqrt((centred * centred).mean(2, keepdim=True) + self.eps)
        return normal.reshape(-1, channels, lines, width) * self.weight[:, None, None] + self.bias[:, None, None]


def _encoder_layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation)
    return nn.Sequential(convolution, PlainGroupNorm(outputs), nn.GELU())


def head_layer(inputs: int, outputs: int, size: int, dilation: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, 1, dilation * (size // 2), dilation, groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


def logits_layer(inputs: int) -> nn.Conv2d:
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
        self.layers = nn.Sequential(head_layer(width, width, 3, dilation, width), head_layer(width, width, 1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.layers(features)


class Refinement(nn.Module):
    """Corrects upsampled logits from the stem's full-resolution features."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(STEM_WIDTH + 1, 16, 3, padding=1), nn.SiLU(), nn.Conv2d(16, 1, 1))

    def forward(self, shallow: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
        return coarse + self.layers(torch.cat([shallow, coarse / 4], 1))


class DenseMae(nn.Module):
    """With `refined`, the DW-Res head and the high-resolution refinement; without, TRT-Head."""

    def __init__(self, embedding: int, refined: bool) -> None:
        super().__init__()
        self.encoder = Encoder(embedding)
        if refined:
            blocks = [_DepthwiseResidual(HEAD_WIDTH, dilation) for dilation in (1, 2, 1)]
        else:
            blocks = [head_layer(HEAD_WIDTH, HEAD_WIDTH, 3) for _ in range(3)]
        self.head = nn.Sequential(nn.Conv2d(embedding, HEAD_WIDTH, 1), *blocks, logits_layer(HEAD_WIDTH))
        self.refine = Refinement() if refined else None

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        """Returns a logit for every pixel of the tile, halo included."""
        shallow, embedding = self.encoder(tiles)
        coarse = functional.interpolate(self.head(embedding), scale_factor=2, mode="bilinear")
        return coarse if self.refine is None else self.refine(shallow, coarse)

    @property
    def last_layer(self) -> nn.Module:
        return (self.head if self.refine is None else self.refine.layers)[-1]


class Autoencoder(nn.Module):
    """The encoder with the light decoder that only pretraining uses. It predicts the input at half resolution.

    With `distilled` it also keeps a teacher, whose weights are a moving average of the encoder's.
    """

    def __init__(self, encoder: Encoder, distilled: bool = False) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = nn.Sequential(nn.Conv2d(encoder.project.out_channels, 32, 1), nn.GELU(), nn.Conv2d(32, 1, 1))
        self.teacher = copy.deepcopy(encoder).requires_grad_(False) if distilled else None

    def forward(self, tiles: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the prediction, and the embedding that it came from."""
        embedding = self.encoder(tiles)[1]
        return self.decoder(embedding), embedding
