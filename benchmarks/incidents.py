"""Times `incidents` on made-up downlinks of 100 alerts each: python -m benchmarks.incidents [PASSES...]"""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ground_tools.incidents import incidents
from tests.support.made_passes import MadePass, write_downlinks

ALERTS = 100
_LATTICE = np.mgrid[20:1000:100, 20:1000:100].reshape(2, -1).T

#: From a pass's number and a generator: its western edge, and its alerts' lines and columns.
LAYOUTS: dict[str, Callable[[int, np.random.Generator], tuple[float, np.ndarray]]] = {
    "standing": lambda _, rng: (20, _LATTICE + rng.integers(0, 2, _LATTICE.shape)),
    "moving": lambda number, _: (20 + number * 0.002, _LATTICE),
    "scattered": lambda _, rng: (20, rng.integers(0, 998, (ALERTS, 2))),
    "mostly new": lambda number, _: (number * 1.013 % 350 - 175, _LATTICE),
}


def main() -> None:
    for name, layout in LAYOUTS.items():
        for count in map(int, sys.argv[1:] or ("100", "1000")):
            with tempfile.TemporaryDirectory() as scratch:
                paths = write_series(Path(scratch), layout, count)
                start_s = time.process_time()
                found = incidents(paths, Path(scratch) / "out")
                spent_s = time.process_time() - start_s
            print(f"{name:12}{count * ALERTS:8,} alerts{len(found):8,} incidents{spent_s:7.1f} CPU s", flush=True)


def write_series(folder: Path, layout: Callable[..., tuple[float, np.ndarray]], count: int) -> list[Path]:
    """Writes passes that are 100 minutes apart."""
    rng, passes = np.random.default_rng(0), []
    for number in range(count):
        west, pixels = layout(number, rng)
        made = MadePass(number * 100 / 1440, (1000, 1000), west=west)
        for line, column in pixels.tolist():
            made.fire(line, column, 2, 2)
        passes.append(bytes(made))
    return write_downlinks(folder, passes)


if __name__ == "__main__":
    main()
