"""Writes a simulated pass or recording for a profile's sensor, and its truth as a GeoTIFF."""

from __future__ import annotations

import json
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import rasterio
import yaml
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from flightsw.base.errors import require
from flightsw.base.files import replacing
from flightsw.config.loading import DEFAULT_PROFILE, load_profile
from flightsw.config.profile import Profile
from flightsw.geolocation import Geolocation
from flightsw.passfile import MAX_LINES, PassHeader, PassWriter
from flightsw.pipeline.acquisition.frame_track import ground_of, track_of
from ground_tools.ingest import is_pass
from ground_tools.ingest.readers.recording import SIDECAR_SUFFIXES
from ground_tools.progress import track
from ground_tools.science.tables import MARK, is_replaceable, write_tables
from ground_tools.simulate.raw_sensor import RawSensor
from ground_tools.simulate.scenes import Simulation
from ground_tools.simulate.tiles import tile_count

MIN_SIDE = 32
DEFAULT_LINES, DEFAULT_WIDTH = 768, 1024
_TRUTH_TAGS = {"FLIGHTSW_TRUTH": "1"}  # its format version
_TRUTH_FORMAT = {"driver": "GTiff", "count": 1, "dtype": "uint8", "compress": "deflate", "bigtiff": "if_safer"}
_GDAL_CACHE_BYTES = 8 << 20


def truth_path(pass_path: Path) -> Path:
    return pass_path.with_name(f"{pass_path.stem}-truth.tif")


def true_profile_path(pass_path: Path) -> Path:
    return pass_path.with_name(f"{pass_path.stem}-profile.yaml")


def _counts_path(sidecar: Path) -> Path:
    return sidecar.with_suffix(".raw")


def simulate(
    out: Path | str,
    profile: str | Path | Profile = DEFAULT_PROFILE,
    seed: int = 0,
    lines: int | None = None,
    width: int | None = None,
    night: bool = False,
    sets: Sequence[str] = (),
    raw: bool = False,
) -> Path:
    """Writes the pass `out` and, at `truth_path(out)`, its truth. It replaces only what an earlier call wrote.

    If `out` ends in .yaml it is a recording's sidecar, with the counts beside it. The counts are those that the
    profile's tables, offsets and frames imply. With `raw`, a sensor that states none is given uneven elements and
    offsets, and the profile that corrects it is written at `true_profile_path(out)`.

    `lines` and the truth are of the ground. The width is by default the sensor's, or if it has none 1,024 pixels.
    """
    out, parent = Path(out), profile
    require(not ((sets or raw) and isinstance(profile, Profile)), "settings and raw need a profile's name or file")
    profile = profile if isinstance(profile, Profile) else load_profile(profile, sets)
    sensor, calibration = profile.sensor, profile.read_calibration()
    if width is None:
        stated = profile.design_load.width if sensor.swath_km or sensor.frames else DEFAULT_WIDTH
        width = calibration.shape[-1] if calibration else stated
    if lines is None:
        lines = max(DEFAULT_LINES, 4 * sensor.frames.lines if sensor.frames else 0)
    require(0 <= seed < 1 << 32, "the seed must be 0 to 4294967295")
    require(MIN_SIDE <= lines <= MAX_LINES, f"a simulated pass has {MIN_SIDE} to {MAX_LINES:,} lines")
    require(width >= MIN_SIDE, f"a simulated pass is at least {MIN_SIDE} pixels wide")
    if out.suffix in SIDECAR_SUFFIXES:
        require(
            is_replaceable(out, _counts_path(out)),
            f"{out} or its counts exist, and are not simulated; choose another --out",
        )
    else:
        require(not out.exists() or is_pass(out), f"{out} exists and is not a pass; choose another --out")
    true_files = true_profile_path(out), out.with_name(f"{out.stem}-calibration.npz")
    require(not raw or is_replaceable(*true_files), f"{true_files[0]} or its tables exist; choose another --out")
    require(
        not (raw and true_files[0].resolve() == Path(str(parent)).resolve()),
        f"{parent} would be replaced; choose another --out",
    )
    simulation, camera = Simulation(profile, seed, lines, width, night), None
    if raw or calibration or sensor.band_offsets or sensor.frames:
        simulation.header_and_ties()  # checks the size
        camera = RawSensor.of(profile, simulation.channels, width, uneven=raw)
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):  # a swath's truth has no grid
        require(_replaceable(truth_path(out)), f"{truth_path(out)} exists and is not a truth map; choose another --out")
        _write(simulation, camera, out)
    if raw and camera:
        write_tables(*true_files, str(parent), sets, camera.elements, camera.offsets)
    return out


def _write(simulation: Simulation, camera: RawSensor | None, out: Path) -> None:
    ground, ties = simulation.header_and_ties()
    header = camera.header_for(ground) if camera else ground
    if header.frames:
        ground, _ = ground_of(header, ties, track_of(header, ties))
        simulation = replace(simulation, lines=ground.lines, width=ground.width)
    out.parent.mkdir(parents=True, exist_ok=True)
    size, free = header.lines * header.line_bytes, shutil.disk_usage(out.parent).free
    require(size < free, f"the pass would take {size / 1e9:,.1f} GB, and {out.parent} has {free / 1e9:,.1f} GB free")
    grid = {"crs": ground.crs, "transform": rasterio.Affine(*ground.transform)} if ground.transform else {}
    with (
        rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES),
        replacing(truth_path(out)) as partial_truth,
        rasterio.open(partial_truth, "w", width=ground.width, height=ground.lines, **_TRUTH_FORMAT, **grid) as truths,
    ):
        truths.update_tags(**_TRUTH_TAGS)

        def strips() -> Iterator[np.ndarray]:
            top = 0
            for counts, truth in track(simulation.strips(ideal=bool(camera)), "Simulating", tile_count(ground.lines)):
                truths.write(truth, 1, window=Window(0, top, ground.width, len(truth)))
                top += len(truth)
                yield counts

        noise = [channel.noise_counts for channel in simulation.channels]
        counts = camera.strips(header, strips(), noise, simulation.seed) if camera else strips()
        if out.suffix in SIDECAR_SUFFIXES:
            _write_recording(out, header, counts)
        else:
            write_strips(out, header, ties, counts)


def write_strips(out: Path, header: PassHeader, ties: Geolocation | None, strips: Iterable[np.ndarray]) -> Path:
    with replacing(out) as partial, partial.open("wb") as file:
        writer = PassWriter(file, header, ties)
        for counts in strips:
            writer.write(counts)
        writer.finish()
    return out


def _write_recording(out: Path, header: PassHeader, strips: Iterable[np.ndarray]) -> None:
    frames, start = header.frames, datetime.fromtimestamp(header.start_time_s or 0, UTC)
    sidecar = {
        "name": header.name,
        "simulated": True,
        "file": _counts_path(out).name,
        "layout": {"width": header.width, "dtype": "uint16", "interleave": "line"},
        "bands": [{key: value for key, value in vars(band).items() if value is not None} for band in header.bands],
        "frames": frames and {**vars(frames), "period_s": (header.line_period_s or 0) * frames.lines},
        "start_time_utc": start.isoformat(),
        "line_period_s": None if frames else header.line_period_s,
        **{key: getattr(header, key) for key in ("pixel_size_m", "sun_elevation_deg", "crs", "transform")},
    }
    stated = json.loads(json.dumps({key: value for key, value in sidecar.items() if value is not None}))
    with replacing(out) as text, replacing(_counts_path(out)) as partial, partial.open("wb") as file:
        file.writelines(counts.astype("<u2").tobytes() for counts in strips)
        text.write_text(MARK + yaml.safe_dump(stated, sort_keys=False, default_flow_style=None))


def _replaceable(truth: Path) -> bool:
    try:
        with rasterio.open(truth, driver="GTiff") as file:
            return _TRUTH_TAGS.keys() <= file.tags().keys()
    except rasterio.RasterioIOError:
        return not truth.exists()
