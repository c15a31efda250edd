"""Reads the STAC item that was downloaded with a scene's bands, for their scaling and their time."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from flightsw.base.errors import InputError, require
from flightsw.base.schema import parse_json, read_document
from ground_tools.ingest.product import BAND_NAMES, posix_time_s

#: Earth Search's word that it took Sentinel-2's offset off. Its assets still list the offset.
_OFFSET_APPLIED = ("earthsearch:boa_offset_applied", "sentinel:boa_offset_applied")


@dataclass(frozen=True)
class StacItem:
    name: str  # of its file
    identifier: str
    properties: dict[str, Any]
    assets: dict[str, Any]

    @classmethod
    def beside(cls, band: Path) -> StacItem | None:
        """Returns the folder's only item or, of several, the only one whose identifier is in the band's name."""
        items = [item for path in sorted(band.parent.glob("*.*json")) if (item := cls._read(path))]
        named = [item for item in items if item.identifier in band.name]
        items = items if len(items) == 1 else named
        return items[0] if len(items) == 1 else None

    @classmethod
    def _read(cls, path: Path) -> StacItem | None:
        """Returns None for any other JSON."""
        with contextlib.suppress(InputError, OSError):
            data = parse_json(read_document(path), path.name)
            if isinstance(data, dict) and all(isinstance(data.get(key), dict) for key in ("properties", "assets")):
                return cls(path.name, str(data.get("id")), data["properties"], data["assets"])
        return None

    @property
    def time_s(self) -> float | None:
        text = self.properties.get("datetime")
        return posix_time_s(text, f"{self.name}: datetime") if isinstance(text, str) else None

    def scaling(self, role: str, band: Path) -> tuple[float | None, float | None]:
        """Returns the scale and the offset of a band's file, each if the item states it."""
        assets = {key: asset for key, asset in self.assets.items() if isinstance(asset, dict)}
        by_file = [asset for asset in assets.values() if PurePosixPath(str(asset.get("href"))).name == band.name]
        by_key = [assets[key] for key in (band.stem, *BAND_NAMES[role]) if key in assets]
        asset = next(iter(by_file + by_key), {})
        bands = asset.get("raster:bands") or asset.get("bands")
        fields = asset | (bands[0] if isinstance(bands, list) and isinstance(bands[0], dict) else {})
        scale, offset = (fields.get(key, fields.get(f"raster:{key}")) for key in ("scale", "offset"))
        numbers = all(
            value is None or (isinstance(value, int | float) and math.isfinite(value)) for value in (scale, offset)
        )
        require(numbers and (scale is None or scale > 0), f"{self.name}: the scale or offset of {role} is not valid")
        applied = [self.properties[key] for key in _OFFSET_APPLIED if key in self.properties]
        if True in applied:
            return scale, 0.0
        return scale, 0.0 if offset is None and scale is not None and not applied else offset
