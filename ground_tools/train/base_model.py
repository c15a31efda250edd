"""Starts a network from the weights of a bundle, to fine-tune it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper

from flightsw.base.errors import InputError, require
from flightsw.bundle import Bundle, Head


def base_head(folder: Path, label: str) -> Head:
    """Returns the head of a bundle that decides `label`."""
    heads = [head for head in Bundle.load(folder).heads if any(target.label == label for target in head.targets)]
    require(heads, f"the bundle {folder} has no {label} head to start from")
    return heads[0]


def load_weights(network: torch.nn.Module, folder: Path, label: str, roles: Sequence[str] = ()) -> None:
    """Gives `network` the float weights of the bundle's head for `label`, which must have the same layers.

    With `roles`, the network's `first_layers` read those bands. A dropped band hands its weights to the next.
    """
    head = base_head(folder, label)
    graph = onnx.load(folder / Bundle.load(folder).model(head, "onnx").path, load_external_data=False).graph
    inline = [tensor for tensor in graph.initializer if tensor.data_location != onnx.TensorProto.EXTERNAL]
    stored = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in inline}
    try:
        weights = {name: stored[f"network.{name}"] for name in network.state_dict()}
        for name, module in network.named_modules():
            if roles and module in network.first_layers:  # type: ignore[operator]
                key = f"{name}.weight"
                weights[key] = torch.einsum("ochw,cb->obhw", weights[key], _band_map(head, roles))
        network.load_state_dict(weights)
    except (KeyError, RuntimeError):
        raise InputError(
            f"the {label} head of {folder} has other layers than this recipe's; train without --from"
        ) from None


def _band_map(head: Head, roles: Sequence[str]) -> torch.Tensor:
    """Returns a matrix with a row for each band of `head`, marking the one of `roles` that stands in for it."""
    earlier = [channel.band for channel in head.channels]
    matrix = torch.zeros(len(earlier), len(roles))
    for row in range(len(earlier)):
        nearest = next(role for role in (*earlier[row:], *earlier[::-1]) if role in roles)
        matrix[row, roles.index(nearest)] = 1
    return matrix
