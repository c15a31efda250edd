"""When stations can hear a spacecraft, from its orbital elements. It needs no network."""

from __future__ import annotations

import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from skyfield.api import EarthSatellite, wgs84

from flightsw.base.csv_table import read_table
from flightsw.base.errors import require
from flightsw.config.contacts import MAX_CONTACTS
from ground_tools.orbits.elements import MAX_ELEMENT_AGE_DAYS, TIMESCALE, check_age
from ground_tools.spreadsheet import spreadsheet_text

DEFAULT_MIN_ELEVATION_DEG = 5.0
MAX_STATIONS = 500
COLUMNS = ("start", "end", "station", "duration_s", "max_elevation_deg")
_STATION_COLUMNS = {
    "name": ("station", "station_name", "site"),
    "latitude": ("lat", "latitude_deg", "lat_deg"),
    "longitude": ("lon", "long", "lng", "longitude_deg", "lon_deg"),
    "altitude_m": ("altitude", "alt", "alt_m", "height", "height_m", "elevation_m"),
    "min_elevation_deg": (
        "min_elevation",
        "min_elev",
        "min_el",
        "mask",
        "mask_deg",
        "elevation_mask",
        "elevation_mask_deg",
    ),
    "rate_bps": (),
}
_STATION_LIMITS = {
    "latitude": (-90, 90),
    "longitude": (-180, 360),
    "altitude_m": (-500, 9000),
    "min_elevation_deg": (-5, 90),
    "rate_bps": (1, 4e9),
}


class Station(NamedTuple):
    name: str
    latitude: float
    longitude: float
    altitude_m: float = 0.0
    min_elevation_deg: float = DEFAULT_MIN_ELEVATION_DEG
    rate_bps: float | None = None


class Contact(NamedTuple):
    start: datetime
    end: datetime
    station: str
    max_elevation_deg: float
    rate_bps: float | None = None  # the station's own


def read_stations(path: Path | str, min_elevation_deg: float = DEFAULT_MIN_ELEVATION_DEG) -> list[Station]:
    """Returns the stations that a file lists. `min_elevation_deg` serves the stations that have none of their own."""
    require(-5 <= min_elevation_deg < 90, "--min-elevation must be -5 to 90 degrees")
    stations = [Station(**{"min_elevation_deg": min_elevation_deg, **row}) for row in station_rows(Path(path))]
    require(len(stations) <= MAX_STATIONS, f"{path} is over the limit of {MAX_STATIONS} stations")
    return stations


def station_rows(path: Path) -> list[dict[str, Any]]:
    """Returns the fields of a Station that each row of a table gives. A row that is repeated counts once."""
    rows: dict[tuple, dict[str, Any]] = {}
    for number, row in enumerate(read_table(path, _STATION_COLUMNS, ("latitude", "longitude")), 1):
        name = "".join(filter(str.isprintable, " ".join(row.cells.get("name", "").split())))
        stated = [key for key in _STATION_LIMITS if row.cells.get(key) or key in ("latitude", "longitude")]
        fields = {"name": name or f"station {number}"} | {key: row.number(key, *_STATION_LIMITS[key]) for key in stated}
        rows[tuple(fields.items())] = fields
    require(rows, f"{path} lists no station")
    return list(rows.values())


def check_hours(hours: float) -> None:
    require(0 < hours <= 48 * MAX_ELEMENT_AGE_DAYS, f"--hours must be over 0, and at most {48 * MAX_ELEMENT_AGE_DAYS}")


def find_contacts(
    satellite: EarthSatellite, stations: Sequence[Station], start: datetime | None = None, hours: float = 24
) -> list[Contact]:
    """Returns the contacts in order, in whole seconds, cut to the interval.

    By default the interval starts at the elements' epoch.
    """
    epoch = satellite.epoch.utc_datetime() + timedelta(microseconds=500)  # a whole second may be stored a hair early
    start = (start or epoch).astimezone(UTC).replace(microsecond=0)
    check_hours(hours)
    end = start + timedelta(hours=hours)
    check_age(satellite, start.timestamp(), end.timestamp())
    ends = satellite.at(TIMESCALE.from_datetimes([start, end]))
    require(np.isfinite(ends.xyz.km).all(), "by these elements the spacecraft has decayed within the interval")
    found = (contact for station in stations for contact in _passes_over(satellite, station, start, end))
    contacts = sorted(found, key=lambda contact: (contact.start, contact.end, contact.station))
    require(len(contacts) <= MAX_CONTACTS, f"that is over the limit of {MAX_CONTACTS:,} contacts; use fewer --hours")
    return contacts


def _passes_over(satellite: EarthSatellite, station: Station, start: datetime, end: datetime) -> Iterator[Contact]:
    """Finds one station's contacts.

    Rises and sets cut the interval into parts, and a part is a contact if the spacecraft is up in its middle.
    """
    scale, site = TIMESCALE, wgs84.latlon(station.latitude, station.longitude, station.altitude_m)
    orbit = min(timedelta(minutes=2 * np.pi / satellite.model.no_kozai), timedelta(days=1))
    padded = scale.from_datetime(start - orbit), scale.from_datetime(end + orbit)  # to see passes that the ends cut
    times, events = satellite.find_events(site, *padded, station.min_elevation_deg)
    found = (
        [(time, event) for time, event in zip(times.utc_datetime(), events, strict=True) if start < time < end]
        if len(events)
        else []
    )
    edges = [start, *(time for time, event in found if event != 1), end]
    for rise, fall in itertools.pairwise(edges):
        moments = [rise + (fall - rise) / 2, rise, fall, *(time for time, _ in found if rise < time < fall)]
        elevations = (satellite - site).at(scale.from_datetimes(moments)).altaz()[0].degrees
        rise, fall = (rise + timedelta(microseconds=999_999)).replace(microsecond=0), fall.replace(microsecond=0)
        if elevations[0] >= station.min_elevation_deg and rise < fall:
            yield Contact(rise, fall, station.name, round(float(elevations.max()), 1), station.rate_bps)


def contact_table(contacts: Sequence[Contact]) -> str:
    """Returns the CSV that `--contacts` reads. It has a column of rates only if some station has its own."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    rated = any(contact.rate_bps for contact in contacts)
    writer.writerow([*COLUMNS, *["rate_bps"] * rated])
    for start, end, station, elevation, rate_bps in contacts:
        times = (f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in (start, end))
        row = [*times, spreadsheet_text(station), round((end - start).total_seconds()), elevation]
        writer.writerow([*row, *[round(rate_bps) if rate_bps else ""] * rated])
    return text.getvalue()
