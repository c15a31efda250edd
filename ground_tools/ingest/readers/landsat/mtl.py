"""Reads a Landsat MTL file, in any of its three forms and of any collection."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from flightsw.base.errors import InputError, require
from flightsw.base.schema import parse_json, read_document
from ground_tools.ingest.product import posix_time_s

MTL_NAME = re.compile(r"(?P<stem>.*?)(?<![a-z])MTL(?![a-z]).*\.(?P<form>txt|xml|json)", re.IGNORECASE)
Entry = tuple[str, str, str]  # group, key, value


@dataclass(frozen=True)
class Mtl:
    """The keys of one MTL. A Level-2 file repeats names from Level 1; its own values win."""

    name: str
    entries: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> Mtl:
        data = read_document(path)
        try:
            found = list(_PARSERS[path.suffix.lower()](data, path.name))
        except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
            raise InputError(f"{path.name} is truncated or is not an MTL file: {error}") from None
        own: dict[str, str] = {}
        inherited: dict[str, str] = {}
        seen: dict[tuple[str, str], str] = {}
        for group, key, value in found:
            require(seen.setdefault((group, key), value) == value, f"{path.name} gives two values for {key}")
            (inherited if group.startswith("LEVEL1_") else own).setdefault(key, value)
        if own.get("PROCESSING_LEVEL", "").startswith("L2"):
            inherited = {key: value for key, value in inherited.items() if not key.startswith("REFLECTANCE_")}
        return cls(path.name, inherited | own)

    def text(self, key: str) -> str:
        require(self.entries.get(key), f"{self.name} has no {key}")
        return self.entries[key]

    def number(self, key: str) -> float:
        try:
            number = float(self.text(key))
        except ValueError:
            number = math.nan
        require(math.isfinite(number), f"{self.name}: {key} must be a number, not {self.entries[key][:40]!r}")
        return number

    @property
    def level_2(self) -> bool:
        return self.entries.get("PROCESSING_LEVEL", "").startswith("L2")

    @property
    def centre_time_s(self) -> float | None:
        if not (self.entries.get("DATE_ACQUIRED") and self.entries.get("SCENE_CENTER_TIME")):
            return None
        text = f"{self.text('DATE_ACQUIRED')}T{self.text('SCENE_CENTER_TIME')}"
        return posix_time_s(text, f"{self.name}: DATE_ACQUIRED with SCENE_CENTER_TIME")

    @property
    def crs(self) -> str:
        """Returns the projection. Landsat uses northern UTM zones in the south too, with negative northings."""
        projection = self.text("MAP_PROJECTION")
        if projection == "UTM":
            zone = self.number("UTM_ZONE")
            require(abs(zone) in range(1, 61), f"{self.name}: UTM_ZONE must be 1 to 60, not {zone:g}")
            return f"EPSG:{(32600 if zone > 0 else 32700) + abs(int(zone))}"
        require(projection == "PS", f"{self.name}: the map projection {projection} needs georeferenced TIFFs")
        latitude, longitude = self.number("TRUE_SCALE_LAT"), self.number("VERTICAL_LON_FROM_POLE")
        east, north = self.number("FALSE_EASTING"), self.number("FALSE_NORTHING")
        require(abs(latitude) <= 90, f"{self.name}: TRUE_SCALE_LAT is not a latitude")
        if (latitude, longitude, east, north) == (-71, 0, 0, 0):
            return "EPSG:3031"
        pole = math.copysign(90, latitude)
        return f"+proj=stere +lat_0={pole} +lat_ts={latitude} +lon_0={longitude} +x_0={east} +y_0={north} +datum=WGS84"

    def transform(self, shape: tuple[int, ...]) -> tuple[float, ...] | None:
        """Returns the transform of an image of this shape, or None if the corners, which are pixel centres, belong to
        another.
        """
        if "CORNER_UL_PROJECTION_X_PRODUCT" not in self.entries:
            return None
        west, north, east, south = (
            self.number(f"CORNER_{corner}_PROJECTION_{axis}_PRODUCT") for corner in ("UL", "LR") for axis in "XY"
        )
        cell = self.number("GRID_CELL_SIZE_REFLECTIVE")
        spans = zip((north - south, east - west), shape, strict=True)
        if cell <= 0 or any(abs(span / cell + 1 - size) > 0.5 for span, size in spans):
            return None
        return (cell, 0.0, west - cell / 2, 0.0, -cell, north + cell / 2)


def _odl(data: bytes, name: str) -> Iterator[Entry]:
    groups: list[str] = []
    for line in data.decode("utf-8-sig").splitlines():
        key, equals, value = (part.strip(" \t\"'\0") for part in line.partition("="))
        key = key.upper()
        if key == "GROUP":
            groups.append(value)
        elif key == "END_GROUP":
            groups.pop()
        elif equals and groups:
            yield groups[-1], key, value
    require(not groups, f"{name} is truncated: it ends inside the group {groups[-1] if groups else ''}")


def _xml(data: bytes, name: str) -> Iterator[Entry]:
    for group in ElementTree.fromstring(data).iter():
        yield from ((group.tag, item.tag, (item.text or "").strip()) for item in group if not len(item))


def _json(data: bytes, name: str) -> Iterator[Entry]:
    def walk(group: str, items: Any) -> Iterator[Entry]:
        for key, value in items.items() if isinstance(items, dict) else ():
            if isinstance(value, dict):
                yield from walk(key, value)
            elif value is not None:
                yield group, key, str(value).strip()

    return walk("", parse_json(data, name))


_PARSERS = {".txt": _odl, ".xml": _xml, ".json": _json}
