"""A map with its place on Earth and its alerts: what every ground product is drawn from."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flightsw.bands import KELVIN, RADIANCE, brightness_temperature_k
from flightsw.protocol.packets import AlertFlag, PassFlag, Subject
from ground_tools.decode.alerts import Alert
from ground_tools.decode.ground_map import GroundMap
from ground_tools.decode.passes import DecodedPass
from ground_tools.text import iso_time, rounded

_MARKS = {
    name: AlertFlag[name.upper()].value for name in ("saturated", "folded", "glint", "standing_source", "may_be_fault")
}


@dataclass(frozen=True, eq=False)
class Chart:
    """The map and alerts of one pass, or of an airborne flight's lines together."""

    name: str
    map: GroundMap
    passes: Sequence[DecodedPass]
    alerts: list[dict[str, Any]]  # the properties of each, with its latitude and longitude
    places: np.ndarray  # of each alert on this map: line, column, then the top, left, height and width of its extent
    outlines: np.ndarray  # of each alert on this map, as a shapely MultiPolygon; None for one that is not on it
    crs: str | None = None
    transform: tuple[float, ...] | None = None
    ties: np.ndarray | None = None

    @classmethod
    def of_pass(cls, decoded: DecodedPass) -> Chart:
        places = [(a.line, a.column, a.top, a.left, a.height, a.width) for a in decoded.alerts]
        return cls(
            decoded.name,
            decoded.map,
            [decoded],
            alert_properties(decoded),
            np.array(places, np.int64).reshape(-1, 6),
            decoded.outlines,
            decoded.crs,
            decoded.transform,
            decoded.ties if len(decoded.ties) else None,
        )


def alert_properties(decoded: DecodedPass) -> list[dict[str, Any]]:
    labels, flags, size_m = decoded.labels, decoded.flags, decoded.described("pixel_size_m")
    budget_s, kelvin = decoded.described("alert_budget_s"), _kelvin_from_mwir(decoded)
    shared = {
        "pass": decoded.name,
        "spacecraft_id": decoded.spacecraft_id,
        "pass_number": decoded.pass_number,
        "simulated": decoded.simulated,
        "pixel_size_m": rounded(size_m, 2),
        "daynight": None if decoded.described("sun_elevation_deg") is None else "DN"[PassFlag.NIGHT in flags],
        **{name: labels.get(name) for name in ("satellite", "instrument", "path", "row")},
        "mwir_unit": labels.get("mwir_unit"),
        **({"glint": None} if PassFlag.NO_GLINT in flags else {}),
    }
    return [_properties(alert, budget_s, kelvin) | shared for alert in decoded.alerts]


def _properties(alert: Alert, budget_s: float | None, kelvin: Callable[[float], float | None]) -> dict[str, Any]:
    flags, confirmed = alert.flags.value, alert.confirmed
    return {
        "class": alert.label,
        "pixels": alert.pixels,
        "confirmed": confirmed,
        "tier": alert.tier,
        "basis": alert.basis,
        "confidence": alert.confidence if confirmed else None,
        "latitude": alert.latitude,
        "longitude": alert.longitude,
        "uncertainty_m": rounded(alert.uncertainty_m, 1),
        "acquired": iso_time(alert.acquired_s),
        "area_ha": None if alert.footprint_m2 is None else round(alert.footprint_m2 / 1e4, 4),
        "frp_mw": rounded(alert.power_mw, 4),
        "peak_swir": rounded(alert.peak_swir, 4),
        "peak_mwir": rounded(alert.peak_mwir, 3),
        "peak_mwir_k": None if alert.peak_mwir is None else kelvin(alert.peak_mwir),
        "peak_thermal_k": rounded(alert.peak_thermal_k, 2),
        **{name: bool(flags & flag) for name, flag in _MARKS.items()},
        **{name: getattr(alert, name) for name in ("line", "column", "top", "left", "height", "width", "pieces")},
        **{
            name: rounded(getattr(alert, name), 3) for name in ("latency_s", "unit_delay_s", "contact_wait_s", "link_s")
        },
        "delayed_by_unit": None if alert.unit_delay_s is None or budget_s is None else alert.unit_delay_s > budget_s,
        "chip": alert.chip,
    }


def _kelvin_from_mwir(decoded: DecodedPass) -> Callable[[float], float | None]:
    """Returns what turns the pass's `peak_mwir` into a brightness temperature, where its unit allows."""
    unit, wavelength_um = decoded.labels.get("mwir_unit", KELVIN), 0.0
    with contextlib.suppress(KeyError, ValueError):
        wavelength_um = float(decoded.labels["mwir_wavelength_um"])
    if unit == RADIANCE and 1 < wavelength_um < 20:
        return lambda peak: round(float(brightness_temperature_k(min(peak, 1e9), wavelength_um)), 2)
    in_kelvin = unit == KELVIN and Subject.LABELS in decoded.texts
    return lambda peak: round(peak, 3) if in_kelvin else None
