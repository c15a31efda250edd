"""On-board wildfire detection: the software that runs on the unit."""

import sys

from flightsw.base.kernels import KernelFinder

__version__ = "0.3.0"

sys.meta_path.insert(0, KernelFinder)
