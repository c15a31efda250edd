"""Measures the checks of units on square crops of the real scenes: sound ones, and ones with a fault put in.

python -m benchmarks.unit_checks [--split test | tuning] [--crops 6]

It needs FLIGHTSW_DATA. The checks were set on the scenes outside the test set.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import InputError
from ground_tools.datasets import data_folder, mwir, optical
from ground_tools.ingest import IngestOptions
from ground_tools.ingest.encoding import Image
from ground_tools.ingest.physical import check_images

SIDES = (8, 16, 32, 64, 128, 256, 512)
Values = dict[str, np.ndarray]


def changed(roles: tuple[str, ...], times: float = 1, plus: float = 0) -> Callable[[Values], Values]:
    return lambda values: values | {role: values[role] * times + plus for role in roles if role in values}


def swapped(one: str, other: str) -> Callable[[Values], Values]:
    return lambda values: values | {one: values[other], other: values[one]}


#: Each fault, with the bands that a scene needs for it.
FAULTS: dict[str, tuple[set[str], Callable[[Values], Values]]] = {
    "sound, optical": ({"nir"}, dict),
    "sound, thermal": ({"t4", "t11"}, dict),
    "every scale ten times too small": ({"nir"}, changed(OPTICAL_ROLES, 0.1)),
    "every scale ten times too large": ({"nir"}, changed(OPTICAL_ROLES, 10)),
    "swir2's scale ten times too small": ({"swir1"}, changed(("swir2",), 0.1)),
    "an offset taken off twice": ({"nir"}, changed(OPTICAL_ROLES, plus=-0.1)),
    "swir1 and swir2 swapped": ({"swir1"}, swapped("swir1", "swir2")),
    "red and nir swapped": ({"nir"}, swapped("red", "nir")),
    "t4 and t11 swapped": ({"t4", "t11"}, swapped("t4", "t11")),
}


def scenes(test: bool) -> Iterator[Values]:
    for source in optical.SOURCES.values():
        if (source.fold == optical.TEST_FOLD) == test:
            yield dict(source.read().values)
    for thermal in mwir.SOURCES:
        if (thermal.split == "test") == test:
            values = mwir.load(data_folder(), thermal).values
            yield {role: values[role] for role in ("t4", "t11") if role in values}


def crops(values: Values, side: int, count: int, rng: np.random.Generator) -> Iterator[Values]:
    lines, width = next(iter(values.values())).shape
    for _ in range(min(count, (lines // side) * (width // side))):
        top, left = rng.integers(lines - side + 1), rng.integers(width - side + 1)
        yield {role: plane[top : top + side, left : left + side] for role, plane in values.items()}


def refusal(values: Values, options: IngestOptions) -> str:
    images = {role: Image(role, plane.shape, plane.dtype, plane.__getitem__) for role, plane in values.items()}
    try:
        check_images(images, "the crop", options)
    except InputError as error:
        return str(error)
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", choices=("test", "tuning"), default="test")
    parser.add_argument("--crops", type=int, default=6, help="the most of each size from each scene")
    args = parser.parse_args()
    tried, refused, rng = Counter[tuple[str, int]](), Counter[tuple[str, int]](), np.random.default_rng(0)
    for values in scenes(args.split == "test"):
        for side in SIDES:
            for crop in crops(values, side, args.crops, rng):
                for name, (needs, fault) in FAULTS.items():
                    if needs <= crop.keys():
                        tried[name, side] += 1
                        refused[name, side] += bool(refusal(fault(crop), IngestOptions(offset=0.0)))
    print(f"{'refused, by the side of the crop':36}", *(f"{side:>9}" for side in SIDES))
    for name in FAULTS:
        print(f"{name:36}", *(f"{refused[name, side]}/{tried[name, side]}".rjust(9) for side in SIDES))


if __name__ == "__main__":
    main()
