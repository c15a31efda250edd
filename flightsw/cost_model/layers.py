"""A network as the cost model sees it: a list of layers, each of a kind and a size."""

from __future__ import annotations

import enum
from typing import NamedTuple


class UnknownGraph(Exception):
    """The graph cannot be costed. The message says why."""


class Kind(enum.Enum):
    CONVOLUTION = enum.auto()  # matrix products too
    DEPTHWISE = enum.auto()
    ARITHMETIC = enum.auto()  # an instruction or two for each value
    FUNCTION = enum.auto()  # an exponential, a root or the like, for each value
    REDUCTION = enum.auto()  # pooling, means and extremes
    NORMALISATION = enum.auto()
    INTERPOLATION = enum.auto()
    COPY = enum.auto()
    VIEW = enum.auto()  # changes only the shape


class Layer(NamedTuple):
    """Sizes are for one whole call. The last three fields are for convolutions alone."""

    kind: Kind
    quantised: bool
    values_read: int  # of its largest input, weights aside
    values_written: int
    channels: int  # of its output
    positions: int = 0  # at which the filter is applied
    taps: int = 0
    inputs: int = 0  # the channels that feed each output


def kinds_by_operator(**operators: str) -> dict[str, Kind]:
    """Turns lists of operators, each under the name of its kind, into a table of kinds."""
    return {operator: Kind[kind] for kind, listed in operators.items() for operator in listed.split()}
