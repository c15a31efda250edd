"""MASTER Level 1B flight lines, in HDF4. Written to the published layout; it has not met a real file."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.base.errors import InputError, require
from ground_tools.ingest.encoding import clipping_band, values_layer
from ground_tools.ingest.product import Found, IngestOptions, Layer, Product, layered_product, posix_time_s
from ground_tools.ingest.readers.master_channels import KNOWN_SWIR_CEILING, MasterChannel, best_at_4_um, stored_ceiling
from ground_tools.ingest.readers.unsupported import OTHER_PRODUCTS, describe_unsupported
from ground_tools.ingest.readers.via_satpy.files import find_granules
from ground_tools.ingest.thermal import Channel, channel_layer
from ground_tools.ingest.ties import (
    Angles,
    Placement,
    interpolated,
    interpolated_angles,
    place_swath,
    sun_at,
    sun_elevation_deg,
)

INSTRUMENT = "MASTER"
#: Counted from 0, so one less than NASA's numbers: 3.90 um and the two at 4.06 um; 11.33 um; 2.16 um.
T4_CHANNELS, T11_CHANNEL, SWIR_CHANNEL = (30, 31, 25), 47, 20
ROLES = ("t4", "t11", "swir")
CHANNEL_COUNT = 50
FILL_VALUE = -999
_CALIBRATION = ("EffectiveCentralWavelength_IR_bands", "TemperatureCorrectionIntercept", "TemperatureCorrectionSlope")
ANGLES = {
    "sun_zenith": "SolarZenithAngle",
    "sun_azimuth": "SolarAzimuthAngle",
    "view_zenith": "SensorZenithAngle",
    "view_azimuth": "SensorAzimuthAngle",
}


def find_master(files: Sequence[Path]) -> list[Found]:
    return [Found((path,), functools.partial(_open, path)) for path in files if is_line(path)]


def is_line(path: Path) -> bool:
    return path.suffix.lower() == ".hdf" and not (find_granules([path]) or describe_unsupported([path]))


class _HdfFile:
    """An HDF4 file whose errors name it."""

    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        from pyhdf.SD import SD

        self.path = path
        with self._reading():
            self._file = SD(str(path))
            stack.callback(self._file.end)
            self.shapes = {name: tuple(info[1]) for name, info in self._file.datasets().items()}
            self.attributes = self._file.attributes()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        from pyhdf.error import HDF4Error

        try:
            yield
        except (HDF4Error, ValueError) as error:
            raise InputError(f"{self.path} is truncated, corrupt or not HDF4: {error}") from None

    @contextlib.contextmanager
    def dataset(self, name: str) -> Iterator[Any]:
        require(name in self.shapes, f"{self.path} is not MASTER Level 1B: it has no {name}.\n{OTHER_PRODUCTS}")
        with self._reading():
            dataset = self._file.select(name)
            try:
                yield dataset
            finally:
                dataset.endaccess()

    def read(self, name: str, index: Any = slice(None)) -> np.ndarray:
        """Returns the values as float64, with NaN at fill."""
        with self.dataset(name) as dataset:
            values = np.asarray(dataset[index], np.float64)
        return np.where(values == FILL_VALUE, np.nan, values)

    def constant(self, name: str, channel: int) -> float:
        values = self.read(name).ravel()
        require(len(values) == CHANNEL_COUNT, f"{self.path} has no valid {name}")
        return float(values[channel])


def _open(path: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    file = _HdfFile(path, stack)
    with file.dataset("CalibratedData") as data:
        shape, scales = file.shapes["CalibratedData"], np.ravel(data.attributes().get("scale_factor", ()))
        laid_out = len(shape) == 3 and shape[0] and shape[1] == len(scales) == CHANNEL_COUNT
        require(laid_out, f"{path}: CalibratedData must have 50 channels, each with a scale_factor")
        dtype = data[0:1, 0:1, 0:1].dtype
    top = np.inf if dtype.kind == "f" else np.iinfo(dtype).max
    roles = [role for role in options.wanted if role in (*ROLES, "mwir")] or ROLES
    layers = _layers(file, roles, scales, top)
    times_s = _line_times_s(file, shape[0])
    placed = _place(file, (shape[0], shape[2]), None if times_s is None else sun_at(times_s.mean()))
    facts = dict(placed.facts)
    if times_s is not None:
        facts |= {"start_time_s": times_s[0], "line_period_s": np.ptp(times_s) / max(len(times_s) - 1, 1) or None}
    labels = {"instrument": INSTRUMENT, "flight": file.attributes.get("FlightNumber", "")}
    sun_deg = sun_elevation_deg(placed.ties)
    return layered_product(
        path.stem,
        (shape[0], shape[2]),
        layers,
        placed.ties,
        times_s=None if times_s is None else times_s - times_s[0],
        notes=placed.notes,
        sun_elevation_deg=options.sun_elevation_deg if sun_deg is None else sun_deg,
        labels={key: str(value).strip("\0 ") for key, value in labels.items() if value},
        **facts,
    )


def _layers(file: _HdfFile, roles: Sequence[str], scales: np.ndarray, top: float) -> list[Layer]:
    def channel(index: int, *calibration: float) -> MasterChannel:
        def stored(rows: slice) -> np.ndarray:
            return file.read("CalibratedData", (rows, slice(index, index + 1), slice(None)))[:, 0]

        return MasterChannel(stored, file.shapes["CalibratedData"][0], float(scales[index]), top, *calibration)

    def thermal(indexes: Sequence[int], shortest_um: float, longest_um: float) -> list[MasterChannel]:
        channels = [channel(index, *(file.constant(name, index) for name in _CALIBRATION)) for index in indexes]
        usable = [
            each
            for each in channels
            if shortest_um < each.wavelength_um < longest_um and each.slope > 0 < each.scale and each.intercept_k < 100
        ]
        require(usable, f"{file.path}: channel {indexes[0] + 1} has no thermal calibration")
        return usable

    t4 = best_at_4_um(thermal(T4_CHANNELS, 3, 4.2))
    layers = [channel_layer(role, t4) for role in ("mwir", "t4") if role in roles]
    if "t11" in roles:
        (t11,) = thermal([T11_CHANNEL], 8, 14)
        clips_at_k = float(t11.kelvin(stored_ceiling(t11, t4)))
        kelvin = Channel(lambda rows: t11.kelvin(t11.stored(rows)), round(t11.wavelength_um, 4), clips_at_k)
        layers.append(channel_layer("t11", kelvin))
    if "swir" in roles:
        swir = channel(SWIR_CHANNEL)
        require(swir.scale > 0, f"{file.path}: the scale_factor of channel {SWIR_CHANNEL + 1} is {swir.scale}")
        band = clipping_band("swir", swir.scale * stored_ceiling(swir, t4, KNOWN_SWIR_CEILING))
        layers.append(values_layer(band, lambda rows: swir.scale * swir.stored(rows)))
    return layers


def _place(file: _HdfFile, shape: tuple[int, int], sun: Angles | None) -> Placement:
    def present(*names: str) -> bool:
        return min(shape) >= 2 and all(file.shapes.get(name) == shape for name in names)

    if not present("PixelLatitude", "PixelLongitude"):
        return Placement()
    bodies = [body for body in ("sun", "view") if present(ANGLES[f"{body}_zenith"], ANGLES[f"{body}_azimuth"])]
    angles = interpolated_angles(lambda plane: file.read(ANGLES[plane]), bodies, sun=sun)
    return place_swath(shape, interpolated(file.read("PixelLatitude"), file.read("PixelLongitude")), angles)


def _line_times_s(file: _HdfFile, lines: int) -> np.ndarray | None:
    """Returns POSIX seconds, carried on through midnight and across lines that have no time."""
    if "ScanlineTime" not in file.shapes or "YearMonthDay" not in file.shapes:
        return None
    hours, dates = file.read("ScanlineTime").ravel(), file.read("YearMonthDay").ravel()
    dates = np.resize(dates, hours.shape)
    known = np.flatnonzero((hours >= 0) & (dates > 0))
    if len(hours) != lines or not known.size:
        return None
    midnight_s = posix_time_s(f"{dates[known[0]]:.0f}", f"{file.path}: YearMonthDay")
    hours = np.interp(np.arange(lines), known, np.unwrap(hours[known], period=24))
    return midnight_s + 3600 * np.maximum.accumulate(hours)
