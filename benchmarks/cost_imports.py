"""Makes four bundles as a user would, with `import-model`, for cost_fit.py to test the cost model on.

python benchmarks/cost_imports.py DIR      needs the train extra; prints cost_fit.py's options for them
"""

from __future__ import annotations

import sys
import warnings
from pathlib import Path

import torch
import yaml
from torch import nn

from flightsw.config.loading import load_profile
from ground_tools.models.importer.importer import import_model
from ground_tools.simulate import simulate

CHANNELS = ["red", "nir", "swir1", "swir2"]


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU6())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.top = nn.Sequential(convolution(4, 12), convolution(12, 12))
        self.below = nn.Sequential(
            nn.MaxPool2d(2), convolution(12, 24), convolution(24, 24), nn.Upsample(scale_factor=2)
        )
        self.merge = nn.Sequential(convolution(36, 12), nn.Conv2d(12, 1, 1))

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        top = self.top(tiles)
        return self.merge(torch.cat([top, self.below(top)], 1))


def mobile_net() -> nn.Sequential:
    layers: list[nn.Module] = [convolution(4, 16, stride=2)]
    for inputs, outputs, stride in ((16, 32, 1), (32, 64, 2), (64, 64, 1)):
        layers += [convolution(inputs, inputs, stride=stride, groups=inputs), convolution(inputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 1))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(convolution(width, width), nn.Conv2d(width, width, 3, padding=1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu(features + self.layers(features))


def res_net() -> nn.Sequential:
    body = [convolution(4, 20, 5, stride=2), Residual(20), convolution(20, 40, stride=2), Residual(40), nn.AvgPool2d(3)]
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(160, 24), nn.ReLU(), nn.Linear(24, 1))


def perceptron() -> nn.Sequential:
    return nn.Sequential(nn.Linear(4, 40), nn.Tanh(), nn.Linear(40, 20), nn.ReLU(), nn.Linear(20, 1))


MODELS = {
    "imported-unet": (UNet, (4, 32, 32), {"combiner": "segment", "tile": 32, "stride": 24, "halo": 4, "batch": 2}),
    "imported-mobilenet": (mobile_net, (4, 32, 32), {"combiner": "window", "tile": 32, "stride": 16, "batch": 4}),
    "imported-resnet": (res_net, (4, 24, 24), {"combiner": "window", "tile": 24, "stride": 12, "batch": 4}),
    "imported-perceptron": (perceptron, (4,), {"combiner": "pixel", "batch": 512}),
}


def main(folder: Path) -> None:
    torch.manual_seed(0)
    scene = simulate(folder / "calibration.pass", lines=128, width=128)
    for name, (network, shape, head) in MODELS.items():
        model, contract = folder / f"{name}.onnx", folder / f"{name}.yaml"
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(network().eval(), (torch.zeros(1, *shape),), model, opset_version=17, dynamo=False)
        contract.write_text(yaml.safe_dump({"channels": CHANNELS, "targets": ["fire"], **head}))
        print(f"--bundle={import_model(model, contract, folder / name, [scene], profile=load_profile()).bundle.folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
