"""Writes a simulated pass for a profile's sensor, and its truth as a GeoTIFF."""

from __future__ import annotations

import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path

import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from flightsw.base.errors import require
from flightsw.base.files import replacing
from flightsw.config.loading import DEFAULT_PROFILE, load_profile
from flightsw.config.profile import Profile
from flightsw.passfile import MAX_LINES, PassWriter
from ground_tools.ingest import is_pass
from ground_tools.progress import track
from ground_tools.simulate.scenes import Simulation
from ground_tools.simulate.tiles import tile_count

MIN_SIDE = 32
DEFAULT_LINES, DEFAULT_WIDTH = 768, 1024
_TRUTH_TAGS = {"FLIGHTSW_TRUTH": "1"}  # its format version
_TRUTH_FORMAT = {"driver": "GTiff", "count": 1, "dtype": "uint8", "compress": "deflate", "bigtiff": "if_safer"}
_GDAL_CACHE_BYTES = 8 << 20


def truth_path(pass_path: Path) -> Path:
    return pass_path.with_name(f"{pass_path.stem}-truth.tif")


def simulate(
    out: Path | str,
    profile: str | Path | Profile = DEFAULT_PROFILE,
    seed: int = 0,
    lines: int = DEFAULT_LINES,
    width: int | None = None,
    night: bool = False,
    sets: Sequence[str] = (),
) -> Path:
    """Writes the pass `out` and, at `truth_path(out)`, its truth. It replaces only an earlier pass and its truth.

    The width is by default the sensor's swath if the profile states one, and otherwise 1,024 pixels.
    """
    out = Path(out)
    require(not (sets and isinstance(profile, Profile)), "settings apply to a profile's name or file, not a loaded one")
    profile = profile if isinstance(profile, Profile) else load_profile(profile, sets)
    if width is None:
        width = profile.design_load.width if profile.sensor.swath_km else DEFAULT_WIDTH
    require(0 <= seed < 1 << 32, "the seed must be 0 to 4294967295")
    require(MIN_SIDE <= lines <= MAX_LINES, f"a simulated pass has {MIN_SIDE} to {MAX_LINES:,} lines")
    require(width >= MIN_SIDE, f"a simulated pass is at least {MIN_SIDE} pixels wide")
    require(
        not out.exists() or (out.is_file() and is_pass(out)), f"{out} exists and is not a pass; choose another --out"
    )
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):  # a swath's truth has no grid
        require(_replaceable(truth_path(out)), f"{truth_path(out)} exists and is not a truth map; choose another --out")
        _write(Simulation(profile, seed, lines, width, night), out)
    return out


def _write(simulation: Simulation, out: Path) -> None:
    header, ties = simulation.header_and_ties()
    out.parent.mkdir(parents=True, exist_ok=True)
    size, free = header.lines * header.line_bytes, shutil.disk_usage(out.parent).free
    require(size < free, f"the pass would take {size / 1e9:,.1f} GB, and {out.parent} has {free / 1e9:,.1f} GB free")
    grid = {"crs": header.crs, "transform": rasterio.Affine(*header.transform)} if header.transform else {}
    with (
        rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES),
        replacing(out) as partial_pass,
        replacing(truth_path(out)) as partial_truth,
        partial_pass.open("wb") as file,
        rasterio.open(partial_truth, "w", width=header.width, height=header.lines, **_TRUTH_FORMAT, **grid) as truths,
    ):
        truths.update_tags(**_TRUTH_TAGS)
        writer = PassWriter(file, header, ties)
        for counts, truth in track(simulation.strips(), "Simulating", tile_count(header.lines)):
            truths.write(truth, 1, window=Window(0, writer.next_line, header.width, len(truth)))
            writer.write(counts)
        writer.finish()


def _replaceable(truth: Path) -> bool:
    try:
        with rasterio.open(truth, driver="GTiff") as file:
            return _TRUTH_TAGS.keys() <= file.tags().keys()
    except rasterio.RasterioIOError:
        return not truth.exists()
