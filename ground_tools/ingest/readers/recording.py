"""A user's own recording: raw counts, NPY or TIFF files, as a sidecar describes them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pyproj.exceptions import ProjError

from flightsw.bands import MAX_COUNT, UNCALIBRATED, Band
from flightsw.base.errors import InputError, require
from flightsw.base.schema import MAX_DOCUMENT_BYTES
from flightsw.geolocation import Geolocation
from flightsw.passfile import Frames, PassHeader
from flightsw.pipeline.acquisition.frame_track import ground_of, track_of
from ground_tools.ingest.encoding import Image, clipping_band, counts_layer, mwir_layer, values_layer
from ground_tools.ingest.nodata import without_undeclared_nodata
from ground_tools.ingest.physical import check_images
from ground_tools.ingest.product import (
    Found,
    IngestOptions,
    Layer,
    Product,
    layered_product,
    posix_time_s,
    single_file,
)
from ground_tools.ingest.rasters import band_image, check_same_grid, is_tiff, open_raster, place_raster
from ground_tools.ingest.readers.sidecar import RecordedBand, RecordedFrames, Sidecar, Ties
from ground_tools.ingest.readers.sidecar_arrays import array_images, read_numbers
from ground_tools.ingest.ties import (
    Angles,
    Placement,
    interpolated,
    interpolated_angles,
    place_grid,
    place_swath,
    sun_at,
    sun_elevation_deg,
)

SIDECAR_SUFFIXES = (".yaml", ".yml")


def find_recordings(files: Sequence[Path]) -> list[Found]:
    """Returns a recording for each YAML file that lists bands. Its files are those that the sidecar mentions."""
    found = []
    for path in files:
        if path.suffix.lower() in SIDECAR_SUFFIXES and path.stat().st_size <= MAX_DOCUMENT_BYTES:
            text = path.read_text("utf-8-sig", "replace")
            if re.search(r"^bands\s*:", text, re.MULTILINE) and re.search(r"\brole\s*:", text):
                words = set(re.split(r"[\s,{}\"']+", text))
                mentioned = (file for file in files if file.name in words)
                found.append(Found((path, *mentioned), functools.partial(open_recording, path)))
    return found


def named_sidecar(path: Path, options: IngestOptions) -> Found | None:
    """Returns any YAML file as a sidecar, so that the user is told what is wrong with a faulty one."""
    return single_file(path, open_recording) if path.suffix.lower() in SIDECAR_SUFFIXES else None


def open_recording(path: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    sidecar = Sidecar.read(path)
    try:
        return _product(sidecar, path, options, stack)
    except (InputError, ProjError) as error:
        raise InputError(f"{path}: {error}") from None


def _product(sidecar: Sidecar, path: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    by_file: dict[Path, list[RecordedBand]] = {}
    for band in sidecar.bands:
        by_file.setdefault(path.parent / (band.file or sidecar.file), []).append(band)
    images: dict[RecordedBand, Image] = {}
    datasets = []
    for file, bands in by_file.items():
        require(file.is_file(), f"{file} does not exist")
        if is_tiff(file):
            datasets.append(dataset := open_raster(file, stack))
            planes = [band_image(dataset, index) for index in dataset.indexes]
        else:
            planes = array_images(file, sidecar.layout, len(bands), sidecar.frames.lines if sidecar.frames else None)
        for place, band in enumerate(bands):
            index = place if band.index is None else band.index
            require(index < len(planes), f"{band.role} is band {index}, from 0, but {file.name} has {len(planes)}")
            images[band] = planes[index]
    require(len(images) == len(sidecar.bands), "a band is listed twice")
    shapes = {image.shape for image in images.values()}
    require(len(shapes) == 1, f"the bands differ in size: {', '.join(f'{s[1]} x {s[0]}' for s in sorted(shapes))}")
    (shape,) = shapes
    stated = (sidecar.layout.lines or shape[0], sidecar.layout.width or shape[1])
    frames, ground = _frames(sidecar, shape)
    require(
        stated in (shape, frames and (frames.lines, shape[1])),
        f"the recording is {shape[1]} x {shape[0]}, not the layout's {stated[1]} x {stated[0]}",
    )

    times_s, period_s = _line_times_s(sidecar, path.parent, shape[0])
    start_s = posix_time_s(sidecar.start_time_utc, "start_time_utc") if sidecar.start_time_utc else None
    sun = (
        None
        if start_s is None
        else sun_at(start_s, (period_s or 0) * (frames.lines / (frames.step_lines or 1) if frames else 1))
    )
    if sidecar.tie_points:
        placed = _place_ties(sidecar.tie_points, path.parent, ground, sun)
    elif sidecar.transform:
        placed = place_grid(ground, sidecar.crs, sidecar.transform, sun)
        require(placed.ties, "crs and transform place no pixel on the Earth")
    elif datasets and not sidecar.navigation:
        check_same_grid(datasets)
        placed = place_raster(datasets[0], sun)
    else:
        placed = Placement()
    ties: Geolocation | None = placed.ties
    facts, notes = {"sun_elevation_deg": sun_elevation_deg(placed.ties), **placed.facts}, placed.notes
    if sidecar.navigation:
        from ground_tools.ingest.readers.sidecar_navigation import navigated  # slow to import

        ties, facts, notes = navigated(sidecar.navigation, path.parent, shape, start_s, period_s, times_s)
        if frames:
            facts["pixel_size_m"] = _frame_pixel_size_m(shape, frames, ties)
    facts |= {
        key: value for key in ("pixel_size_m", "sun_elevation_deg") if (value := getattr(sidecar, key)) is not None
    }
    if facts["sun_elevation_deg"] is None:
        facts["sun_elevation_deg"] = options.sun_elevation_deg
    if frames:
        facts |= {"frames": frames, "strip_lines": frames.lines}
    unchecked = options.unchecked or bool(options.profile and options.profile.sensor.calibration)  # they are raw
    layers = _layers(images, IngestOptions(sun_elevation_deg=facts["sun_elevation_deg"], unchecked=unchecked))
    return layered_product(
        sidecar.name or path.stem,
        shape,
        layers,
        ties,
        times_s=times_s,
        notes=notes,
        start_time_s=start_s,
        simulated=sidecar.simulated,
        line_period_s=period_s,
        **facts,
    )


def _layers(sources: dict[RecordedBand, Image], options: IngestOptions) -> list[Layer]:
    require(len({band.role for band in sources}) == len(sources), "bands names a role twice")
    images = {band.role: _as_stated(band, source) for band, source in sources.items()}
    images |= without_undeclared_nodata({band.role: images[band.role] for band in sources if band.fill is None})
    bands = {
        band: dataclasses.replace(band.band, scale=images[band.role].scale, offset=images[band.role].offset)
        for band in sources
    }
    if not options.unchecked:  # with it, even a dark frame is taken
        values = {band.role: images[band.role].in_unit_of(band) for band in bands.values() if band.role != "mwir"}
        check_images(values, "the recording", dataclasses.replace(options, offset=0.0))
    return [_layer(recorded, band, images[band.role]) for recorded, band in bands.items()]


def _as_stated(recorded: RecordedBand, source: Image) -> Image:
    """Returns the image with the sidecar's scale, offset and fill, or the file's own where the sidecar gives none."""
    scaling = source if (recorded.scale, recorded.offset) == (1, 0) else recorded
    nodata = source.nodata if recorded.fill is None else recorded.fill
    return dataclasses.replace(source, scale=scaling.scale, offset=scaling.offset, nodata=nodata)


def _layer(recorded: RecordedBand, band: Band, image: Image) -> Layer:
    clips_at = recorded.saturation
    if clips_at is None and image.dtype.kind != "f":
        clips_at = np.iinfo(image.dtype).max
    if band.role == "mwir":
        require(band.unit == UNCALIBRATED or band.wavelength_um, "mwir radiance needs wavelength_um")
        return mwir_layer(image, band.unit, band.wavelength_um, clips_at)
    if clips_at is not None and image.dtype in (np.uint8, np.uint16):
        return counts_layer(image, dataclasses.replace(band, saturation=min(int(clips_at), MAX_COUNT)))
    top = None if clips_at is None else float(band.values(np.array(clips_at)))
    values = image.values if band.linear else lambda rows: band.values(image.stored(rows))
    return values_layer(clipping_band(band.role, top, band.wavelength_um), values)


def _line_times_s(sidecar: Sidecar, folder: Path, lines: int) -> tuple[np.ndarray | None, float | None]:
    """Returns each line's time if the sidecar lists them, and the line period."""
    if sidecar.frames:
        return _row_times_s(sidecar, sidecar.frames, folder, lines)
    if sidecar.line_times_s is None:
        return None, sidecar.line_period_s
    times_s = read_numbers(sidecar.line_times_s, folder, "line_times_s", 1)
    require(len(times_s) == lines, f"line_times_s has {len(times_s):,} times for {lines:,} lines")
    require((np.diff(times_s, prepend=0) >= 0).all(), "line_times_s must be seconds after the start, in order")
    return times_s, sidecar.line_period_s or float(np.ptp(times_s)) / max(lines - 1, 1) or None


def _frames(sidecar: Sidecar, shape: tuple[int, ...]) -> tuple[Frames | None, tuple[int, ...]]:
    """Returns the header's frames, and the shape of the ground that the sidecar's map is on."""
    if not sidecar.frames:
        return None, shape
    rows, step = sidecar.frames.lines, sidecar.frames.step_lines
    require(shape[0] % rows == 0, f"its {shape[0]:,} lines are not a whole number of frames of {rows:,}")
    ground_lines = round((shape[0] // rows - 1) * (step or rows)) + rows
    return Frames(rows, step, sidecar.frames.step_columns), (ground_lines, shape[1])


def _row_times_s(
    sidecar: Sidecar, frames: RecordedFrames, folder: Path, lines: int
) -> tuple[np.ndarray | None, float | None]:
    """A pass counts the frames' rows as its lines, so it spreads them over the time until the next frame."""
    period_s = frames.period_s or (sidecar.line_period_s or 0) * (frames.step_lines or 0)
    if sidecar.line_times_s is None:
        return None, period_s / frames.lines or None
    times_s, count = read_numbers(sidecar.line_times_s, folder, "line_times_s", 1), lines // frames.lines
    times_s = times_s[:: frames.lines] if len(times_s) == lines else times_s
    require(len(times_s) == count, f"line_times_s has {len(times_s):,} times for {count:,} frames")
    require((np.diff(times_s, prepend=0) >= 0).all(), "line_times_s must be seconds after the start, in order")
    period_s = period_s or float(np.ptp(times_s)) / max(count - 1, 1)
    ends_s = np.append(times_s, times_s[-1] + period_s)
    return np.interp(np.arange(lines) / frames.lines, np.arange(count + 1), ends_s), period_s / frames.lines or None


def _frame_pixel_size_m(shape: tuple[int, ...], frames: Frames, navigation: Geolocation | None) -> float | None:
    header = PassHeader("", shape[1], shape[0], (Band("mwir"),), frames.lines, frames=frames)
    ground, ties = ground_of(header, navigation, track_of(header, navigation))
    assert ties
    area_m2 = ties.footprint_m2(np.linspace(0, ground.lines - 1, 33), np.array(ground.width / 2))
    return float(f"{np.sqrt(np.nanmedian(area_m2)):.4g}") if np.isfinite(area_m2).any() else None


def _place_ties(ties: Ties, folder: Path, shape: tuple[int, ...], sun: Angles | None) -> Placement:
    steps = (ties.line_step, ties.column_step)
    given = {name: value for name, value in vars(ties).items() if not name.endswith("_step") and value is not None}
    require({"latitude", "longitude"} <= given.keys(), "tie_points needs latitude and longitude")
    planes = {name: read_numbers(value, folder, f"tie_points.{name}", 2) for name, value in given.items()}
    grid = planes["latitude"].shape
    for name, plane in planes.items():
        limit = 90 if name == "latitude" else 360
        require(plane.shape == grid, f"tie_points.{name} and tie_points.latitude differ in shape")
        require(not (np.abs(plane) > limit).any(), f"tie_points.{name} must be within {limit} degrees of zero")
    locate = interpolated(planes["latitude"], planes["longitude"], *steps)
    covered = all(
        (count - 2) * step < size <= count * step + 1 for count, step, size in zip(grid, steps, shape, strict=True)
    )
    sizes = f"{grid[0]} rows of {grid[1]} at steps of {steps[0]} and {steps[1]}"
    require(covered, f"tie_points has {sizes}, which do not fit {shape[0]} lines of {shape[1]} pixels")
    bodies = [body for body in ("sun", "view") if f"{body}_zenith" in planes]
    placed = place_swath(shape, locate, interpolated_angles(planes.__getitem__, bodies, *steps, sun=sun))
    require(placed.ties, "tie_points places no pixel: its positions are unknown or all the same")
    return placed
