"""Turns a satpy Scene into a product. Its channels are chosen by wavelength, so any sensor will do."""

from __future__ import annotations

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from flightsw.bands import OPTICAL_ROLES
from flightsw.base.errors import require
from ground_tools.ingest.encoding import Image
from ground_tools.ingest.folds import I4_SATURATION_K, unfolded_i4
from ground_tools.ingest.physical import physical_layers
from ground_tools.ingest.product import IngestOptions, Layer, Product, layered_product
from ground_tools.ingest.readers.via_satpy.saturation import mend_11_um, saturated_gaps
from ground_tools.ingest.readers.via_satpy.scans import Scans
from ground_tools.ingest.thermal import Channel, thermal_layers
from ground_tools.ingest.ties import (
    Placement,
    interpolated,
    interpolated_angles,
    place_grid,
    place_swath,
    seen_from_geostationary,
    sun_at,
    sun_elevation_deg,
)

#: The shortest, best and longest central wavelength for each role, in micrometres.
WAVELENGTHS_UM = {
    **{"blue": (0.45, 0.48, 0.52), "green": (0.53, 0.56, 0.60), "red": (0.62, 0.66, 0.69), "nir": (0.80, 0.865, 0.90)},
    **{"swir1": (1.55, 1.61, 1.70), "swir2": (2.05, 2.2, 2.35), "t4": (3.6, 3.96, 4.1), "t11": (10.3, 11.0, 11.6)},
}
#: By satpy's names. MODIS band 22 is the quieter but clips at 331 K, where band 21 takes over. SLSTR's S7 clips lower.
_PREFERRED = {"t4": ("I04", "M13", "22", "F1"), "t11": ("I05", "S8")}
_WIDE_CHANNELS = {"22": "21"}
_NARROW_TOP_K = 330.0
_CEILINGS_K = {"I04": I4_SATURATION_K, "22": 500.0, "21": 500.0, "F1": 500.0}
_SATURATED_PERCENT = 1000.0  # more than a pass can hold
_VIEW_ANGLES = {"view_zenith": "satellite_zenith_angle", "view_azimuth": "satellite_azimuth_angle"}
_SWATH_ANGLE_STEP = 8


def scene_product(scene: Any, options: IngestOptions, name: str | None = None) -> Product:
    """Returns the product of a Scene, which is held in memory. Channels that are not yet loaded are loaded into it."""
    optical = bool(set(options.roles) & set(OPTICAL_ROLES))
    arrays = {} if optical else _thermal_arrays(scene)
    arrays = arrays or _optical_arrays(scene)
    names = ", ".join(sorted({key["name"] for key in (*scene.keys(), *scene.available_dataset_ids())})[:12])
    wanted = "reflectance at 2.2 um" if optical else "brightness temperature near 4 um, nor reflectance at 2.2 um"
    require(arrays, f"{name or 'the Scene'} has no {wanted}; it has {names or 'nothing'}")
    first = next(iter(arrays.values()))
    require(first.ndim == 2, f"{first.attrs['name']} is not an image")
    for array in arrays.values():
        pair = f"{array.attrs['name']} and {first.attrs['name']}"
        require(array.shape == first.shape, f"{pair} are on different grids; resample the Scene to one")

    start_s, end_s = (_posix_s(first.attrs.get(key)) for key in ("start_time", "end_time"))
    period_s = max(end_s - start_s, 0) / first.shape[0] if start_s and end_s else 0.0
    placed, scans = _place(scene, first, start_s, period_s)
    sun_deg = sun_elevation_deg(placed.ties)
    sun_deg = options.sun_elevation_deg if sun_deg is None else sun_deg
    labels = _labels(first.attrs)
    when = [f"{first.attrs['start_time']:%Y%m%dT%H%M%S}"] if start_s else []
    name = name or "-".join([*labels.values(), *when]) or "scene"
    if "t4" in arrays:
        layers = _thermal_layers(scene, arrays, scans, options)
    else:
        layers = _optical_layers(arrays, scans, name, sun_deg, options)
    return layered_product(
        name,
        first.shape,
        layers,
        placed.ties,
        notes=placed.notes,
        start_time_s=start_s,
        line_period_s=period_s or None,
        sun_elevation_deg=sun_deg,
        labels=labels,
        **placed.facts,
    )


def _labels(facts: Mapping[str, Any]) -> dict[str, str]:
    sensor = facts.get("sensor") or ""
    instrument = min(sensor) if isinstance(sensor, set) else sensor
    labels = {"satellite": str(facts.get("platform_name") or ""), "instrument": str(instrument).upper()}
    return {key: label for key, label in labels.items() if label}


def _posix_s(time: datetime | None) -> float | None:
    return None if time is None else time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _channel(scene: Any, role: str, like: Any = None) -> Any:
    """Returns the best channel for a role, or None. One that is loaded wins, then one on the grid of `like`."""
    shortest, best, longest = WAVELENGTHS_UM[role]
    unit, calibration = ("%", "reflectance") if role in OPTICAL_ROLES else ("K", "brightness_temperature")
    preferred = _PREFERRED.get(role, ())

    def suits(facts: Mapping[str, Any]) -> bool:
        return shortest <= _central_um(facts) <= longest

    def rank(facts: Mapping[str, Any]) -> tuple[bool, int, float, float]:
        resolution = facts.get("resolution") or 0
        elsewhere = like is not None and resolution != like.attrs.get("resolution")
        return elsewhere, (*preferred, facts["name"]).index(facts["name"]), abs(_central_um(facts) - best), resolution

    if loaded := [array for array in scene if array.attrs.get("units") == unit and suits(array.attrs)]:
        return min(loaded, key=lambda array: rank(array.attrs))
    available = [key for key in scene.available_dataset_ids() if key.get("calibration") == calibration and suits(key)]
    return _load(scene, min(available, key=rank)) if available else None


def _central_um(facts: Mapping[str, Any]) -> float:
    wavelength = facts.get("wavelength")
    central = wavelength[1] if isinstance(wavelength, tuple | list) else wavelength
    return float(central) if isinstance(central, float | int) else math.nan


def _load(scene: Any, key: Any) -> Any:
    scene.load([key])
    require(key in scene, f"satpy could not load {key['name']}; its file or its geolocation file is missing or damaged")
    return scene[key]


def _companion(scene: Any, name: str, like: Any) -> np.ndarray | None:
    """Returns the values of a dataset on the same grid as `like`, if the Scene has it or can load it."""
    resolution = like.attrs.get("resolution")
    keys = [key for key in scene.available_dataset_ids() if key["name"] == name and key.get("resolution") == resolution]
    keys = [key for key in keys if key.get("calibration") in (None, "brightness_temperature")]
    if name not in scene:
        scene.load(keys[:1])
    return _values(scene[name]) if name in scene and scene[name].shape == like.shape else None


def _values(array: Any) -> np.ndarray:
    return np.array(array.values, np.float32)


def _thermal_arrays(scene: Any) -> dict[str, Any]:
    t4 = _channel(scene, "t4")
    t11 = None if t4 is None else _channel(scene, "t11", t4)
    return {role: array for role, array in (("t4", t4), ("t11", t11)) if array is not None}


def _optical_arrays(scene: Any) -> dict[str, Any]:
    swir2 = _channel(scene, "swir2")
    if swir2 is None:
        return {}
    arrays = {"swir2": swir2} | {role: _channel(scene, role, swir2) for role in OPTICAL_ROLES if role != "swir2"}
    for role, array in arrays.items():
        factor = 0 if array is None else array.shape[-1] // swir2.shape[-1]
        if factor > 1 and array.shape == tuple(factor * size for size in swir2.shape):
            arrays[role] = array.coarsen(dict.fromkeys(array.dims, factor)).mean(keep_attrs=True)
    return {role: array for role, array in arrays.items() if array is not None}


def _thermal_layers(scene: Any, arrays: Mapping[str, Any], scans: Scans | None, options: IngestOptions) -> list[Layer]:
    kelvin = {role: _values(array) for role, array in arrays.items()}
    name = arrays["t4"].attrs["name"]
    wide = _companion(scene, _WIDE_CHANNELS[name], arrays["t4"]) if name in _WIDE_CHANNELS else None
    ceiling_k = _mend_saturation(kelvin["t4"] if wide is None else wide, kelvin.get("t11"), name, wide is not None)
    if wide is not None:
        clipped = ~(kelvin["t4"] < _NARROW_TOP_K) | (wide > _NARROW_TOP_K + 5)
        np.copyto(kelvin["t4"], wide, where=clipped & np.isfinite(wide))
    if "t11" in kelvin:
        mend_11_um(kelvin["t11"], kelvin["t4"])
    channels = {}
    for role, array in arrays.items():
        values = scans.straighten(kelvin[role]) if scans else kelvin[role]
        channels[role] = Channel(values.__getitem__, _central_um(array.attrs), ceiling_k if role == "t4" else None)
    t4, t11 = channels["t4"], channels.get("t11")
    if name == "I04":
        t4 = unfolded_i4(t4.kelvin, t11.kelvin if t11 else None, len(kelvin["t4"]))
    return thermal_layers(options, t4, t11)


def _mend_saturation(t4: np.ndarray, t11: np.ndarray | None, name: str, wide: bool) -> float | None:
    """Gives the 4 um pixels that satpy masked for their heat the channel's ceiling, and returns that ceiling."""
    ceiling_k = None if name in _WIDE_CHANNELS and not wide else _CEILINGS_K.get(name)
    gaps = saturated_gaps(t4, t11)
    if gaps.any():
        ceiling_k = ceiling_k or max(float(np.nanmax(t4)), _NARROW_TOP_K)
        t4[gaps] = ceiling_k
    return ceiling_k


def _optical_layers(
    arrays: Mapping[str, Any], scans: Scans | None, name: str, sun_deg: float | None, options: IngestOptions
) -> list[Layer]:
    """Returns reflectance. Satpy's is in percent, and allows for the sun's height only in Sentinel-2 or on request."""
    options = IngestOptions(sun_elevation_deg=sun_deg, offset=0.0, unchecked=options.unchecked)
    images = {}
    for role, array in arrays.items():
        corrected = "sunz_corrected" in (array.attrs.get("modifiers") or ()) or "msi" in str(array.attrs.get("sensor"))
        require(corrected or sun_deg is not None, f"{name} has no time or position; give --sun-elevation")
        sine = 1.0 if corrected or options.night else math.sin(math.radians(sun_deg or 90))
        values = np.minimum(_values(array), _SATURATED_PERCENT)  # satpy makes Sentinel-2's saturation infinite
        values = scans.straighten(values) if scans else values
        images[role] = Image(array.attrs["name"], values.shape, values.dtype, values.__getitem__, 0.01 / sine)
    return physical_layers(images, name, options)


def _place(scene: Any, array: Any, start_s: float | None, period_s: float) -> tuple[Placement, Scans | None]:
    area, sun = array.attrs.get("area"), None if start_s is None else sun_at(start_s, period_s)
    if area is None or min(array.shape) < 2:
        return Placement(notes=("there is no geolocation; its file may be missing",)), None
    if hasattr(area, "area_extent"):
        (lines, width), (left, bottom, right, top) = array.shape, area.area_extent
        transform = ((right - left) / width, 0, left, 0, (bottom - top) / lines, top)
        projection = area.crs.to_cf()
        if sun and projection.get("grid_mapping_name") == "geostationary":
            longitude, height_m = projection["longitude_of_projection_origin"], projection["perspective_point_height"]
            sun = seen_from_geostationary(longitude, height_m, sun)
        return place_grid(array.shape, area.crs, transform, sun), None

    longitude, latitude = (np.asarray(plane) for plane in area.get_lonlats())
    latitude = np.where((np.abs(latitude) <= 90) & (np.abs(longitude) <= 360), latitude, np.nan)
    scans = Scans.measure(latitude, longitude, int(array.attrs.get("rows_per_scan") or 0))
    view = {plane: _companion(scene, name, array) for plane, name in _VIEW_ANGLES.items()}
    step = _SWATH_ANGLE_STEP if min(array.shape) > 2 * _SWATH_ANGLE_STEP else 1
    grids = {plane: values[::step, ::step] for plane, values in view.items() if values is not None}
    if len(grids) == len(view):
        sun = interpolated_angles(grids.__getitem__, ["view"], step, step, sun=sun)
    return place_swath(array.shape, scans.locate if scans else interpolated(latitude, longitude), sun), scans
