"""One pass as the ground knows it, from whichever of its packets came down."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import operator
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from flightsw.base.errors import require
from flightsw.geolocation import UNKNOWN
from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Cause, Ground, Kind, PassFlag, Subject
from ground_tools.decode.alerts import Alert, fire_runs, join_fires, join_scars, with_footprints
from ground_tools.decode.chips import Chip, join_chips, with_chips
from ground_tools.decode.ground_map import GroundMap, infer_width, lines_reached
from ground_tools.decode.records import Packet, Table, members, table, whole_files

if TYPE_CHECKING:
    from ground_tools.decode.locator import Locator

MAX_MAP_PIXELS = 1 << 31
_CRS = re.compile(r"(?i:EPSG|ESRI):\d{1,6}|\+proj=[\w+=.,\- ]+|[A-Z]+\[.*\]", re.DOTALL)
_LAST_TIME_US = 10**17  # the year 5138

#: A packet's fields by name, and its `generated_s`, `contact_s` and `received_s`. Enumerations are lower-case names.
Record = dict[str, Any]


class Contact(NamedTuple):
    """A contact that carried packets of the pass. Times are on the packets' time code."""

    opened_s: float
    last_receipt_s: float
    packets: int


@dataclass(frozen=True, eq=False)
class DecodedPass:
    spacecraft_id: int
    pass_number: int
    acquired_s: float | None  # POSIX, of line 0; of its first alert if no description came
    map: GroundMap
    alerts: list[Alert]  # fires, then unconfirmed fires, then scars; each in the order of their first lines
    chips: list[Chip]
    description: Record | None
    texts: dict[Subject, str]  # the last whole copy of each
    settings_history: list[dict[str, Any]]  # the settings in force, and again after each change
    ties: np.ndarray  # a swath's control points, with the fields of packets.TIES
    events: list[Record]
    housekeeping: list[Record]
    contacts: list[Contact]
    summary: Record | None
    packets: int
    missing_packets: int  # gaps among the product numbers: lost, dropped or still on board

    @cached_property
    def detections(self) -> np.ndarray:
        """uint8 on the input's grid: 0 clear, 1 fire, 2 burn scar, 3 no fire seen, 255 not examined."""
        return self.map.detections()

    @cached_property
    def ground(self) -> np.ndarray:
        """uint8 on the input's grid: the values of `flightsw.protocol.packets.Ground`, NOT_RECEIVED or UNREAD."""
        return self.map.ground()

    @cached_property
    def outlines(self) -> np.ndarray:
        """A shapely MultiPolygon for each alert, in columns and lines."""
        from ground_tools.decode.outlines import alert_outlines

        return alert_outlines(self.alerts)

    @cached_property
    def locator(self) -> Locator | None:
        from ground_tools.decode.locator import find_locator

        return find_locator(self.crs, self.transform, self.ties)

    @property
    def crs(self) -> str | None:
        return _crs(self.texts.get(Subject.CRS, ""))

    @property
    def name(self) -> str:
        return self.texts.get(Subject.NAME, f"pass {self.pass_number}")

    @property
    def printable_name(self) -> str:
        """The pass's name, made safe to show on a terminal."""
        return "".join(character if character.isprintable() else "?" for character in self.name)

    @property
    def flags(self) -> PassFlag:
        return PassFlag(self.described("flags") or 0)

    @property
    def simulated(self) -> bool | None:
        """None if neither the description nor an alert that says so came down."""
        if self.description:
            return PassFlag.SIMULATED in self.flags
        return any(AlertFlag.SIMULATED in alert.flags for alert in self.alerts) or None

    @property
    def notes(self) -> list[str]:
        return self.texts.get(Subject.NOTES, "").splitlines()

    @cached_property
    def labels(self) -> dict[str, str]:
        return {key: str(value) for key, value in (_json_object(self.texts.get(Subject.LABELS, "")) or {}).items()}

    @property
    def settings(self) -> dict[str, Any] | None:
        """The settings last known to be in force; None if none came down."""
        return self.settings_history[-1] if self.settings_history else None

    @property
    def scars_assessed(self) -> bool:
        """False if the unit did not look for scars, or if nothing that came down says that it did."""
        if self.description and self.description["format_version"] > 1:
            return PassFlag.NO_SCARS not in self.flags
        return any(alert.label == "scar" for alert in self.alerts)

    @property
    def glint_assessed(self) -> bool:
        """False if the pass has no sun and view angles, or if nothing that came down says that it has."""
        if self.description and self.description["format_version"] > 1:
            return PassFlag.NO_GLINT not in self.flags
        return any(AlertFlag.GLINT in alert.flags for alert in self.alerts)

    @property
    def transform(self) -> tuple[float, ...] | None:
        return _transform(self.description)

    @property
    def start_s(self) -> float:
        """The time of line 0 on the packets' time code. A pass with no time counts from line 0."""
        start_us = self.described("start_us")
        if self.description:
            return 0.0 if start_us is None else start_us / 1e6 - (self.described("epoch_posix_s") or 0)
        return min((record["generated_s"] for record in self.housekeeping + self.events), default=0.0)

    @property
    def budgets_broken(self) -> list[str]:
        broken = self.summary["budgets_broken"] if self.summary else 0
        return [cause.name.lower() for cause in Cause if broken >> cause & 1]

    def described(self, name: str) -> Any:
        """Returns a field of the description; None if it is unknown, or if no description came."""
        return self.description[name] if self.description else None


def decode_pass(
    key: tuple[int, int], products: dict[int, Packet], source: str, shape: tuple[int, int] | None = None
) -> DecodedPass:
    """Returns the pass that these packets describe.

    `shape` is the pass's lines and width, for a caller that knows them even if no description came.
    """
    ordered = [products[number] for number in sorted(products)]
    fires, scars = table(ordered, *packets.FIRES), table(ordered, packets.SCARS)
    maps, ties = table(ordered, packets.MAP), np.unique(table(ordered, packets.TIES).items)
    descriptions = [record for record in _records(ordered, packets.DESCRIPTION) if record["lines"] and record["width"]]
    description, summary = (
        found[-1] if found else None for found in (descriptions, _records(ordered, packets.SUMMARY))
    )

    shape = (description["lines"], description["width"]) if description else shape
    width, pieces = shape[1] if shape else _width(summary, maps), (fires.fields, scars.items)
    if width is None:  # the runs cannot be placed
        maps, width = table([], packets.MAP), _extent(pieces, "left", "width")
    lines = max(_extent(pieces, "top", "height"), lines_reached(maps, width), summary["lines_mapped"] if summary else 0)
    if shape:  # an open-ended pass may have gone on since it was last described
        lines = max(shape[0], lines * bool(description and description["flags"] & PassFlag.OPEN_ENDED))
    size = f"{source} describes a pass of {width:,} x {lines:,} pixels"
    require(
        width <= 0xFFFF and lines * width <= MAX_MAP_PIXELS, f"{size}; the limit is {MAX_MAP_PIXELS:,}, 65,535 wide"
    )

    burning = fire_runs(fires, lines, width, confirmed=True)
    ground = GroundMap.from_packets(maps, lines, width)
    if summary:
        ground = ground.unread_from(summary["lines_mapped"])
    scar_alerts = join_scars(scars, ground)
    ground = ground.painted(burning.starts, burning.lengths, np.full(len(burning.starts), Ground.FIRE, np.uint8))
    chips = join_chips(table(ordered, *packets.CHIPS), *key)
    alerts = with_chips(join_fires(fires, lines, width), chips) + scar_alerts
    if description and description["pixel_size_m"]:
        alerts = with_footprints(alerts, description["pixel_size_m"])
    texts = _texts(table(ordered, packets.TEXT))
    if any(alert.latitude is None for alert in alerts):
        alerts = _placed_by_grid(alerts, _crs(texts.get(Subject.CRS, [""])[-1]), _transform(description))
    settings = (text for text, _ in itertools.groupby(texts.get(Subject.SETTINGS, [])))
    return DecodedPass(
        *key,
        acquired_s=acquisition_time_s(products),
        map=ground,
        alerts=sorted(alerts, key=lambda alert: (alert.label, not alert.confirmed, alert.top, alert.left)),
        chips=chips,
        description=description,
        texts={subject: copies[-1] for subject, copies in texts.items()},
        settings_history=[found for text in settings if (found := _json_object(text)) is not None],
        ties=ties[(ties["latitude"] != UNKNOWN) & (ties["longitude"] != UNKNOWN)],
        events=_records(ordered, packets.EVENT, packets.ANOMALY),
        housekeeping=_records(ordered, packets.HOUSEKEEPING),
        contacts=_contacts(ordered),
        summary=summary,
        packets=len(products),
        missing_packets=max(products, default=-1) + 1 - len(products),
    )


def acquisition_time_s(products: dict[int, Packet]) -> float | None:
    """Returns when a pass began, without decoding it. If no description came, it is the time of the first alert."""
    arrived = list(products.values())
    times_us = table(arrived, packets.DESCRIPTION).fields["start_us"]
    if not len(times_us):
        pieces = table(arrived, *packets.FIRES).fields, table(arrived, packets.SCARS).items
        times_us = np.concatenate([some["acquired_us"] for some in pieces])
    times_us = times_us[(times_us >= 0) & (times_us < _LAST_TIME_US)]
    return int(times_us.min()) / 1e6 if len(times_us) else None


def _crs(text: str) -> str | None:
    return text if _CRS.fullmatch(text) else None  # GDAL would take anything else for a file or an address


def _transform(description: Record | None) -> tuple[float, ...] | None:
    values = tuple(description[f"transform_{name}"] for name in "abcdef") if description else ()
    return values if values and None not in values else None


def _placed_by_grid(alerts: list[Alert], crs: str | None, transform: tuple[float, ...] | None) -> list[Alert]:
    """Places the alerts that the unit could not, because it does not know the grid's projection."""
    if not (crs and transform):
        return alerts
    from ground_tools.decode.locator import find_locator

    locator = find_locator(crs, transform, None)
    if locator is None:
        return alerts
    latitudes, longitudes = locator.locate(*np.array([(alert.line, alert.column) for alert in alerts], float).T)
    return [
        alert._replace(latitude=round(latitude, 6), longitude=round((longitude + 180) % 360 - 180, 6))
        if alert.latitude is None and abs(latitude) <= 90 and math.isfinite(longitude)
        else alert
        for alert, latitude, longitude in zip(alerts, latitudes.tolist(), longitudes.tolist(), strict=True)
    ]


def _width(summary: Record | None, maps: Table) -> int | None:
    if summary and summary["lines_mapped"]:
        return sum(summary[f"{ground.name.lower()}_pixels"] for ground in Ground) // summary["lines_mapped"] or None
    return infer_width(maps)


def _extent(pieces: tuple[np.ndarray, ...], start: str, size: str) -> int:
    return max(int((some[start].astype(np.int64) + some[size]).max(initial=1)) for some in pieces)


def _records(ordered: list[Packet], *kinds: Kind) -> list[Record]:
    found, records = table(ordered, *kinds), []
    names = [*(field.name for field in kinds[0].fields), "generated_s", "contact_s", "received_s"]
    enumerations = {
        field.name: {value: name for name, value in members(field).items()}
        for field in kinds[0].fields
        if field.names and field.name != "flags"
    }
    for values, times in zip(found.fields.tolist(), found.times.tolist(), strict=True):
        known = (value if abs(value) < np.inf and value != packets.UNKNOWN_TIME else None for value in values + times)
        record: Record = dict(zip(names, known, strict=True))
        records.append(record | {name: words.get(record[name], "unknown") for name, words in enumerations.items()})
    return records


def _contacts(ordered: list[Packet]) -> list[Contact]:
    dated = sorted((round(opened_s, 2), received_s) for _, _, (_, opened_s, received_s) in ordered if received_s >= 0)
    groups = ((opened_s, list(group)) for opened_s, group in itertools.groupby(dated, operator.itemgetter(0)))
    return [Contact(opened_s, group[-1][1], len(group)) for opened_s, group in groups]


def _texts(parts: Table) -> dict[Subject, list[str]]:
    return {
        Subject(subject): [copy.decode(errors="replace") for copy in copies]
        for (subject,), copies in whole_files(parts, "subject").items()
        if subject in list(Subject)
    }


def _json_object(text: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None
