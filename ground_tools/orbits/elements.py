"""Reads a spacecraft's orbit from two-line elements, or from an OMM in CSV, JSON or XML."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from sgp4.alpha5 import from_alpha5
from sgp4.api import WGS72, Satrec
from sgp4.io import compute_checksum
from skyfield.api import EarthSatellite, load

from flightsw.base.csv_table import MAX_TABLE_BYTES, Row, read_table
from flightsw.base.errors import InputError, require, unknown
from flightsw.base.schema import parse_json

#: Low orbits drift by kilometres a day from their elements.
MAX_ELEMENT_AGE_DAYS = 14
TIMESCALE = load.timescale()
_TLE_CHARACTERS = 69
_SGP4_EPOCH_POSIX_S = datetime(1949, 12, 31, tzinfo=UTC).timestamp()
_ANGLES = ("inclination", "ra_of_asc_node", "arg_of_pericenter", "mean_anomaly")
_OMM_REQUIRED = ("epoch", "mean_motion", "eccentricity", *_ANGLES)
#: What SGP4 takes each of these to be.
_OMM_CONVENTIONS = {"center_name": "EARTH", "ref_frame": "TEME", "time_system": "UTC", "mean_element_theory": "SGP4"}
_OMM_KEYS = (*_OMM_REQUIRED, *_OMM_CONVENTIONS, "bstar", "object_name", "norad_cat_id", "ephemeris_type")
_DAY_OF_YEAR = re.compile(r"(\d{4})-(\d{3})(T.*)")


class _ElementSet(NamedTuple):
    """One set in a file. It is checked only if it is chosen, so that a fault elsewhere in a catalogue does no harm."""

    name: str
    number: str
    model: Callable[[], Satrec]


def read_satellite(path: Path | str, name: str | None = None, near_s: float | None = None) -> EarthSatellite:
    """Returns the spacecraft of a file of two-line elements or of OMM.

    `name`, or a catalogue number, picks from a file of several. Of several sets for one, it takes the one whose
    epoch is nearest to the POSIX time `near_s`, or with no time the newest.
    """
    path = Path(path)
    sets = list(_element_sets(path))
    require(sets, f"{path} holds no two-line elements (a line that starts with '1 ', then one with '2 ') and no OMM")
    if name:
        chosen = [one for one in sets if one.name.lower() == name.strip().lower() or one.number == _number(name)]
        if not chosen:
            raise unknown("satellite", name, [one.name or one.number for one in sets[:20]])
        sets = chosen
    spacecraft = dict.fromkeys(one.number or one.name for one in sets)
    some = ", ".join(repr(one[:24]) for one in list(spacecraft)[:3])
    require(
        len(spacecraft) == 1,
        f"{path} holds several satellites, such as {some}; pick one with --satellite, or the key satellite",
    )
    satellites = [named_satellite(one.model(), one.name or one.number, str(path)) for one in sets]
    if near_s is None:
        return max(satellites, key=lambda satellite: satellite.epoch.tt)
    near = TIMESCALE.from_datetime(datetime.fromtimestamp(near_s, UTC)).tt
    return min(reversed(satellites), key=lambda satellite: abs(satellite.epoch.tt - near))  # a reissued set wins


def named_satellite(model: Satrec, name: str, source: str) -> EarthSatellite:
    require(not model.error and model.no_kozai > 0, f"{source}: the elements describe no orbit")
    satellite = EarthSatellite.from_satrec(model, TIMESCALE)
    satellite.name = name
    return satellite


def mean_elements(
    epoch_s: float, orbits_a_day: float, eccentricity: float, angles_deg: dict[str, float], drag: float = 0.0
) -> Satrec:
    """Returns the SGP4 model of elements whose angles have an OMM's names. `drag` is B*."""
    inclination, node, perigee, anomaly = (math.radians(angles_deg[name]) for name in _ANGLES)
    days, radians_a_minute = (epoch_s - _SGP4_EPOCH_POSIX_S) / 86400, orbits_a_day * math.pi / 720
    model = Satrec()  # with no catalogue number, since it holds none above 339,999
    model.sgp4init(WGS72, "i", 0, days, drag, 0, 0, eccentricity, perigee, inclination, anomaly, radians_a_minute, node)
    return model


def shifted(satellite: EarthSatellite, node_deg: float, anomaly_deg: float) -> EarthSatellite:
    """Returns a spacecraft in a like orbit, with its node further east and itself further ahead."""
    model = satellite.model
    angles_deg = [math.degrees(angle) for angle in (model.inclo, model.nodeo, model.argpo, model.mo)]
    moved_deg = [(angle + shift) % 360 for angle, shift in zip(angles_deg, (0, node_deg, 0, anomaly_deg), strict=True)]
    epoch_s, orbits_a_day = satellite.epoch.utc_datetime().timestamp(), model.no_kozai * 720 / math.pi
    copy = mean_elements(epoch_s, orbits_a_day, model.ecco, dict(zip(_ANGLES, moved_deg, strict=True)), model.bstar)
    return named_satellite(copy, satellite.name, satellite.name)


def check_age(satellite: EarthSatellite, start_s: float, end_s: float) -> float:
    """Returns how many days the interval reaches from the elements' epoch, and refuses one that reaches too far."""
    epoch = satellite.epoch.utc_datetime()
    age_days = max(abs(time_s - epoch.timestamp()) for time_s in (start_s, end_s)) / 86400
    reach = f"the interval reaches {age_days:,.1f} days from the elements' epoch, {epoch:%Y-%m-%d}"
    require(age_days <= MAX_ELEMENT_AGE_DAYS, f"{reach}; use elements within {MAX_ELEMENT_AGE_DAYS} days of it")
    return age_days


def _element_sets(path: Path) -> Iterator[_ElementSet]:
    require(path.stat().st_size <= MAX_TABLE_BYTES, f"{path} is over the limit of 4 MiB")
    text = path.read_text("utf-8-sig", "replace").strip()
    if text.startswith("<"):
        return map(_omm_set, _xml_rows(text, path))
    if text.startswith(("[", "{")):
        return map(_omm_set, _json_rows(text, path))
    if re.search(r"^\s*CCSDS_OMM_VERS\s*=", text, re.MULTILINE):
        raise InputError(f"{path} is an OMM in KVN; give it as CSV, JSON or XML")
    if re.search("mean.motion", text, re.IGNORECASE):
        return map(_omm_set, read_table(path, dict.fromkeys(_OMM_KEYS, ()), _OMM_REQUIRED))
    return _two_line_sets(text, path)


def _number(text: str) -> str:
    """Returns a catalogue number in plain digits, from digits or from the Alpha-5 form, in which A0123 is 100123."""
    text = text.strip().upper()
    return str(from_alpha5(text)) if re.fullmatch(r"[A-HJ-NP-Z][0-9]{4}|[0-9]{1,9}", text) else text


def _two_line_sets(text: str, path: Path) -> Iterator[_ElementSet]:
    lines = ["", *filter(None, map(str.strip, text.splitlines()))]
    for title, first, second in zip(lines, lines[1:], lines[2:], strict=False):
        if first.startswith("1 ") and second.startswith("2 "):
            name = "" if title.startswith("2 ") else title.removeprefix("0 ")
            yield _ElementSet(name, _number(first[2:7]), partial(_two_line_model, first, second, path))


def _two_line_model(first: str, second: str, path: Path) -> Satrec:
    for line in (first, second):
        length = f"a line of elements has {_TLE_CHARACTERS} ASCII characters, spaces included"
        require(len(line) == _TLE_CHARACTERS and line.isascii(), f"{path}: {length}: {line[:80]!r}")
        require(line[-1] == str(compute_checksum(line)), f"{path}: the checksum is wrong in {line!r}")
    try:
        model = Satrec.twoline2rv(first, second)
    except ValueError:
        raise InputError(f"{path}: the elements are not in the two-line format") from None
    require(0 <= model.epochdays < 367 and 0 <= model.epochyr < 100, f"{path}: the epoch is no date in {first!r}")
    return model


def _json_rows(text: str, path: Path) -> Iterator[Row]:
    data = parse_json(text.encode(), str(path))
    for number, fields in enumerate(data if isinstance(data, list) else [data], 1):
        require(isinstance(fields, dict), f"{path} must hold an OMM's keys and values, or a list of such")
        cells = {key.lower(): str(value).strip() for key, value in fields.items() if value is not None}
        yield Row(f"{path} set {number}", cells, decimal_comma=False)


def _xml_rows(text: str, path: Path) -> Iterator[Row]:
    require("<!DOCTYPE" not in text, f"{path} has a DOCTYPE, which an OMM does not")
    try:
        segments = ElementTree.fromstring(text).findall(".//{*}segment")
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from None
    for number, segment in enumerate(segments, 1):
        fields = (field for part in ("metadata", "data/{*}*") for field in segment.iterfind(f"{{*}}{part}/*"))
        cells = {field.tag.rpartition("}")[2].lower(): (field.text or "").strip() for field in fields}
        yield Row(f"{path} set {number}", cells, decimal_comma=False)


def _omm_set(row: Row) -> _ElementSet:
    cells = row.cells
    return _ElementSet(cells.get("object_name", ""), _number(cells.get("norad_cat_id", "")), partial(_omm_model, row))


def _omm_model(row: Row) -> Satrec:
    for key in _OMM_REQUIRED:
        require(row.cells.get(key), f"{row.where} has no {key.upper()}")
    for key, wanted in _OMM_CONVENTIONS.items():
        stated = (row.cells.get(key) or wanted).upper().replace("SGP/", "")
        require(stated == wanted, f"{row.where}: {key.upper()} must be {wanted}, not {stated[:40]!r}")
    require(row.cells.get("ephemeris_type") != "4", f"{row.where}: these are SGP4-XP elements, which SGP4 cannot use")
    return mean_elements(
        _epoch_s(row),
        row.number("mean_motion", 0.01, 20),
        row.number("eccentricity", 0, 0.999),
        {name: row.number(name, -360, 360) for name in _ANGLES},
        row.number("bstar", -10, 10, default=0),
    )


def _epoch_s(row: Row) -> float:
    """Returns the epoch in POSIX seconds. An OMM may give its date as a day of the year."""
    ordinal = _DAY_OF_YEAR.fullmatch(row.cells["epoch"])
    if ordinal:
        new_year = Row(row.where, {"epoch": f"{ordinal[1]}-01-01{ordinal[3]}"}, row.decimal_comma)
        epoch_s = new_year.time_s("epoch") + timedelta(days=int(ordinal[2]) - 1).total_seconds()
    else:
        epoch_s = row.time_s("epoch")
    require(0 <= epoch_s < 4e9, f"{row.where}: the epoch must be in 1970-2096")
    return epoch_s
