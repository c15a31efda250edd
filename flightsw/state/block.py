"""One block of lines, as it arrived. Its counts are in the ring."""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from flightsw.bands import Band
from flightsw.base.runs import Runs


class Block(NamedTuple):
    """Every set of runs that belongs to a block counts its lines from `first_line`."""

    first_line: int
    lines: int  # fewer than a whole block at the end of the pass or after a stop, and none beyond
    bands: Mapping[str, Band]
    night: bool
    times_us: np.ndarray  # by line
    lost: Runs  # the lines of the pass that never came, were corrupt or discarded, or lie after a stop
    listed: Mapping[str, Runs] = {}  # by band: readings that were known to be bad before they came
