"""Writes a simulated pass for a profile's sensor, and its truth as a GeoTIFF."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from flightsw.base.errors import InputError, require
from flightsw.base.files import replacing
from flightsw.config.loading import DEFAULT_PROFILE, load_profile
from flightsw.geolocation import TiePoints
from flightsw.passfile import PassHeader, PassWriter
from ground_tools.ingest import is_pass
from ground_tools.progress import track
from ground_tools.simulate.optical import landsat
from ground_tools.simulate.optical.landscape import ROLES
from ground_tools.simulate.placement import placed

MIN_SIDE = 32
MAX_LINES = 100_000
MAX_WHOLE_SCENE_PIXELS = 1 << 24
_TRUTH_TAGS = {"FLIGHTSW_TRUTH": "1"}  # its format version

#: The header, the tie points, and strips of counts (lines, bands, width) with their truth.
Simulated = tuple[PassHeader, TiePoints | None, Iterable[tuple[np.ndarray, np.ndarray]]]


def _landsat(seed: int, lines: int, width: int, night: bool) -> Simulated:
    header = PassHeader(landsat.name(seed), width, lines, tuple(landsat.BANDS.values()))
    fields, ties = placed((lines, width), landsat.facts(night))
    return PassHeader(**{**vars(header), **fields}), ties, landsat.strips(seed, lines, width, night)


def _whole_scene(module: str, seed: int, lines: int, width: int, night: bool) -> Simulated:
    limit = MAX_WHOLE_SCENE_PIXELS
    require(lines * width <= limit, f"a simulated {module} pass is limited to {limit:,} pixels")
    make = importlib.import_module(f"{__package__}.thermal.{module}").demo_scene
    scene, truth = make(seed, lines, width, night)
    fields, ties = placed((lines, width), scene.header)
    header = PassHeader(scene.name, width, lines, tuple(map(scene.band, scene.values)), **fields)
    return header, ties, [(np.stack([band.counts(scene.values[band.role]) for band in header.bands], 1), truth)]


#: The bands that each simulator makes.
SIMULATORS: dict[tuple[str, ...], Callable[[int, int, int, bool], Simulated]] = {
    ROLES: _landsat,
    ("mwir",): partial(_whole_scene, "mwir"),
    ("t4", "t11", "swir"): partial(_whole_scene, "master"),
}


def truth_path(pass_path: Path) -> Path:
    return pass_path.with_name(f"{pass_path.stem}-truth.tif")


def simulate(
    out: Path | str,
    profile: str | Path = DEFAULT_PROFILE,
    seed: int = 0,
    lines: int = 768,
    width: int = 1024,
    night: bool = False,
) -> Path:
    """Writes the pass `out` and, at `truth_path(out)`, its truth. It replaces only an earlier pass and its truth."""
    out = Path(out)
    require(0 <= seed < 1 << 32, "the seed must be 0 to 4294967295")
    require(MIN_SIDE <= lines <= MAX_LINES, f"a simulated pass has {MIN_SIDE} to {MAX_LINES:,} lines")
    require(width >= MIN_SIDE, f"a simulated pass is at least {MIN_SIDE} pixels wide")
    require(
        not out.exists() or (out.is_file() and is_pass(out)), f"{out} exists and is not a pass; choose another --out"
    )
    require(_replaceable(truth_path(out)), f"{truth_path(out)} exists and is not a truth map; choose another --out")
    header, ties, strips = _simulator(profile)(seed, lines, width, night)
    out.parent.mkdir(parents=True, exist_ok=True)
    grid = {"width": width, "height": lines, "crs": header.crs, "transform": rasterio.Affine(*header.transform or ())}
    with (
        replacing(out) as partial_pass,
        replacing(truth_path(out)) as partial_truth,
        partial_pass.open("wb") as file,
        rasterio.open(partial_truth, "w", "GTiff", count=1, dtype="uint8", compress="deflate", **grid) as truth_file,
    ):
        truth_file.update_tags(**_TRUTH_TAGS)
        writer = PassWriter(file, header, ties)
        for counts, truth in track(strips, "Simulating", -(-lines // landsat.TILE)):
            truth_file.write(truth, 1, window=Window(0, writer.next_line, width, len(truth)))
            writer.write(counts)
        writer.finish()
    return out


def _simulator(profile: str | Path) -> Callable[[int, int, int, bool], Simulated]:
    needed = load_profile(profile).sensor.required_bands
    for roles, simulator in SIMULATORS.items():
        if set(needed) <= set(roles):
            return simulator
    raise InputError(f"no simulator makes the bands of {profile} together: {', '.join(needed)}")


def _replaceable(truth: Path) -> bool:
    try:
        with rasterio.open(truth, driver="GTiff") as file:
            return _TRUTH_TAGS.keys() <= file.tags().keys()
    except rasterio.RasterioIOError:
        return not truth.exists()
