"""A map with its place on Earth and its alerts: what every ground product is drawn from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from flightsw.protocol.packets import AlertFlag, PassFlag, Subject
from ground_tools.decode.alerts import Alert
from ground_tools.decode.ground_map import GroundMap
from ground_tools.decode.passes import DecodedPass

_POSIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MARKS = {flag.name.lower(): flag.value for flag in AlertFlag if flag.name and flag != AlertFlag.UNCONFIRMED}
_CRS = re.compile(r"EPSG:\d{1,6}|\+proj=[\w+=.,\- ]+|[A-Z]+\[.*\]", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Chart:
    """Of one pass, or of a flight's lines together."""

    name: str
    map: GroundMap
    passes: Sequence[DecodedPass]
    alerts: list[dict[str, Any]]  # the properties of each, with its latitude and longitude
    places: np.ndarray  # of each alert on this map: line, column, then the top, left, height and width of its extent
    crs: str | None = None
    transform: tuple[float, ...] | None = None
    ties: np.ndarray | None = None

    @classmethod
    def of_pass(cls, decoded: DecodedPass) -> Chart:
        crs = decoded.texts.get(Subject.CRS, "")
        places = [(a.line, a.column, a.top, a.left, a.height, a.width) for a in decoded.alerts]
        return cls(
            decoded.name,
            decoded.map,
            [decoded],
            alert_properties(decoded),
            np.array(places, np.int64).reshape(-1, 6),
            crs if _CRS.fullmatch(crs) else None,  # GDAL would take anything else for a file or an address
            decoded.transform,
            decoded.ties if len(decoded.ties) else None,
        )


def alert_properties(decoded: DecodedPass) -> list[dict[str, Any]]:
    labels, flags, size_m = decoded.labels, decoded.flags, decoded.described("pixel_size_m")
    budget_s = decoded.described("alert_budget_s")
    shared = {
        "pass": decoded.name,
        "spacecraft_id": decoded.spacecraft_id,
        "pass_number": decoded.pass_number,
        "simulated": PassFlag.SIMULATED in flags if decoded.description else None,
        "pixel_size_m": _rounded(size_m, 2),
        "daynight": None if decoded.described("sun_elevation_deg") is None else "DN"[PassFlag.NIGHT in flags],
        **{name: labels.get(name) for name in ("satellite", "instrument", "path", "row")},
        "mwir_unit": labels.get("mwir_unit") if Subject.LABELS in decoded.texts else "unknown",
        **({"glint": None} if PassFlag.NO_GLINT in flags else {}),
    }
    return [_properties(alert, budget_s) | shared for alert in decoded.alerts]


def _properties(alert: Alert, budget_s: float | None) -> dict[str, Any]:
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
        "uncertainty_m": _rounded(alert.uncertainty_m, 1),
        "acquired": iso_time(alert.acquired_s),
        "area_ha": None if alert.footprint_m2 is None else round(alert.footprint_m2 / 1e4, 4),
        "frp_mw": _rounded(alert.power_mw, 4),
        "peak_swir": _rounded(alert.peak_swir, 4),
        "peak_mwir": _rounded(alert.peak_mwir, 3),
        "peak_thermal_k": _rounded(alert.peak_thermal_k, 2),
        **{name: bool(flags & flag) for name, flag in _MARKS.items()},
        **{name: getattr(alert, name) for name in ("line", "column", "top", "left", "height", "width", "pieces")},
        **{
            name: _rounded(getattr(alert, name), 3)
            for name in ("latency_s", "unit_delay_s", "contact_wait_s", "link_s")
        },
        "delayed_by_unit": None if alert.unit_delay_s is None or budget_s is None else alert.unit_delay_s > budget_s,
        "chip": alert.chip,
    }


def iso_time(posix_s: float | None) -> str | None:
    if posix_s is None or not 0 <= posix_s < 1e11:
        return None
    return (_POSIX_EPOCH + timedelta(seconds=posix_s)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
