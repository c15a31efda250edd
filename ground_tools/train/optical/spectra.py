"""A network's input bands: which it reads, and the contrasts between them from which it learns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import require

_VISIBLE = ("blue", "green", "red")


def chosen_bands(asked: Sequence[str], default: Sequence[str]) -> tuple[str, ...]:
    """Returns the bands that a head reads, in order of wavelength."""
    others = sorted(set(asked) - {*OPTICAL_ROLES, "tir"})
    require(not others, f"--bands has {', '.join(others)}; this recipe reads {', '.join(OPTICAL_ROLES)}")
    require(not asked or {"nir", "swir2"} <= set(asked), "--bands must include nir and swir2, which the gates test")
    return tuple(role for role in default if role in asked or not asked)


def contrasts(roles: Sequence[str]) -> torch.Tensor:
    """Returns the square matrix that turns log bands into their mean and the ratios of neighbouring ones.

    The bands themselves are so alike that a network learns slowly from them.
    """
    bands = torch.eye(len(roles))
    steps = [(5 if roles[b] in _VISIBLE else 2) * (bands[b] - bands[a]) for a, b in pairwise(range(len(roles)))]
    return torch.stack([bands.mean(0), *steps])


@torch.no_grad()
def mix_inputs(layers: Iterable[torch.nn.Module], matrix: torch.Tensor) -> None:
    """Changes a network's first layers so that it gives for an input what it gave for `matrix` times that input."""
    for weights in (layer.get_parameter("weight") for layer in layers):
        weights.copy_(torch.einsum("ochw,cb->obhw", weights, matrix))
