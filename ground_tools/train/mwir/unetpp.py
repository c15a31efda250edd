"""HR-U-Net++, DenseMAE's supervised rival. docs/models.md lists the choices that the paper leaves open."""

from __future__ import annotations

import functools

import torch
from torch import nn
from torch.nn import functional

from ground_tools.train.mwir.densemae_network import STEM_WIDTH, Refinement, head_layer, logits_layer
from ground_tools.train.mwir.segmentation import BlockPool, train_on_crops
from ground_tools.train.recipe import Recipe, Trained, TrainingRun

WIDTH = 32
DEPTHS = (2, 3, 4)


class HrUnetPlusPlus(nn.Module):
    """A nested U-Net at half resolution that pools `depth` times, with DenseMAE's high-resolution refinement."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.stem = head_layer(1, STEM_WIDTH, 3)
        # Node `index` of a level reads the earlier nodes of that level, and one from the level below.
        self.levels = nn.ModuleList(
            nn.ModuleList(_node(WIDTH * (index + 1)) for index in range(depth + 1 - level))
            for level in range(depth + 1)
        )
        self.coarse, self.refine = logits_layer(WIDTH), Refinement()

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        """Returns a logit for every pixel of the tile, halo included."""
        features = shallow = self.stem(tiles)
        outputs = []
        for nodes in self.levels:
            features = nodes[0](functional.max_pool2d(features, 2))
            outputs.append([features])
        for level in reversed(range(len(self.levels) - 1)):
            for node, below in zip(self.levels[level][1:], outputs[level + 1], strict=True):
                outputs[level].append(node(torch.cat([*outputs[level], _doubled(below)], 1)))
        return self.refine(shallow, _doubled(self.coarse(outputs[0][-1])))


def _node(inputs: int) -> nn.Sequential:
    return nn.Sequential(head_layer(inputs, WIDTH, 3), head_layer(WIDTH, WIDTH, 3))


def _doubled(features: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")


def train(job: TrainingRun, depth: int) -> Trained:
    network = HrUnetPlusPlus(depth).to(memory_format=torch.channels_last)
    title = f"HR-U-Net++ of depth {depth}, supervised from scratch."
    return train_on_crops(network, network.refine.layers[-1], BlockPool.simulate(job), job, title)


RECIPES = {
    f"hr-unetpp-{depth}": Recipe(
        functools.partial(HrUnetPlusPlus, depth), functools.partial(train, depth=depth), ("onnx",)
    )
    for depth in DEPTHS
}
