"""Reads Sentinel-2's two metadata files: the product's, for its scaling, and the tile's, for its time and angles."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyproj

from flightsw.base.errors import InputError, require
from flightsw.geolocation import latitude_longitude_deg, unit_vectors
from ground_tools.ingest.plausibility import SENTINEL_2_OFFSET
from ground_tools.ingest.product import posix_time_s
from ground_tools.ingest.ties import Angles, interpolated_angles

MAX_METADATA_BYTES = 8 << 20
#: The metadata's own number for the band of each role. B8 and B8A have the same offset.
_BAND_IDS = {"blue": "1", "green": "2", "red": "3", "nir": "8", "swir1": "11", "swir2": "12"}
_BASELINE = re.compile(r"_N(0\d)\.?\d\d(?!\d)")
_FIRST_BASELINE_WITH_OFFSET = 4


def offset_of_baseline(name: str) -> float | None:
    """Returns the offset in reflectance of the processing baseline in a name, such as `N0400`, if it has one."""
    match = _BASELINE.search(name)
    return None if match is None else SENTINEL_2_OFFSET if int(match[1]) >= _FIRST_BASELINE_WITH_OFFSET else 0.0


@dataclass(frozen=True)
class Metadata:
    """Either file. What it does not hold is None."""

    name: str
    root: ElementTree.Element

    @classmethod
    def read(cls, path: Path) -> Metadata:
        require(path.stat().st_size <= MAX_METADATA_BYTES, f"{path.name} is over the limit of 8 MiB")
        try:
            return cls(path.name, ElementTree.fromstring(path.read_bytes()))
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"{path.name} is truncated or is not Sentinel-2 metadata: {error}") from None

    def text(self, *paths: str) -> str | None:
        """Returns the text of the first element that any of some paths finds."""
        return next((text.strip() for path in paths if (text := self.root.findtext(f".//{path}"))), None)

    def number(self, *paths: str) -> float | None:
        text = self.text(*paths)
        if text is None:
            return None
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        require(math.isfinite(number), f"{self.name}: {paths[0]} must be a number, not {text[:40]!r}")
        return number

    def scaling(self, role: str) -> tuple[float, float]:
        """Returns the scale and offset that turn a band's counts into reflectance."""
        names = ("BOA_QUANTIFICATION_VALUE", "L2A_BOA_QUANTIFICATION_VALUE", "QUANTIFICATION_VALUE")
        per_unit = self.number(*names) or 0
        require(100 <= per_unit <= 65535, f"{self.name} has no valid QUANTIFICATION_VALUE")
        offset = self.number(*(f"{level}_ADD_OFFSET[@band_id='{_BAND_IDS[role]}']" for level in ("BOA", "RADIO"))) or 0
        require(abs(offset) <= per_unit / 2, f"{self.name}: an offset of {offset:g} counts cannot be right")
        return 1 / per_unit, offset / per_unit

    @property
    def time_s(self) -> float | None:
        text = self.text("SENSING_TIME", "PRODUCT_START_TIME")
        return None if text is None else posix_time_s(text, f"{self.name}: the sensing time")

    def angles(self) -> Angles | None:
        """Returns the tile's grids of the sun's angles, and of the view's in B12."""
        code, west, north = self.text("HORIZONTAL_CS_CODE"), self.number("ULX"), self.number("ULY")
        step_m = self.number("Sun_Angles_Grid/Zenith/COL_STEP") or 0
        in_utm = re.fullmatch(r"EPSG:32[67](0[1-9]|[1-5]\d|60)", code or "")
        if not in_utm or step_m < 1 or west is None or north is None:
            return None
        paths = {"sun": "Sun_Angles_Grid", "view": f"Viewing_Incidence_Angles_Grids[@bandId='{_BAND_IDS['swir2']}']"}
        planes = {}
        for body, path in paths.items():
            if grid := self._merged(path):
                planes[f"{body}_zenith"], planes[f"{body}_azimuth"] = grid
        if "sun_zenith" not in planes:
            return None
        on_grid = interpolated_angles(planes.__getitem__, [body for body in paths if f"{body}_zenith" in planes])
        to_tile = pyproj.Transformer.from_crs("EPSG:4326", code, always_xy=True)

        def angles(_: np.ndarray, __: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> dict[str, np.ndarray]:
            x, y = to_tile.transform(longitude, latitude)
            return dict(on_grid((north - y) / step_m, (x - west) / step_m, latitude, longitude))

        return angles

    def _merged(self, path: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Returns one grid of zenith and azimuth from those of the detectors, each of which covers a strip."""
        from scipy import ndimage

        try:
            directions = np.array(list(self._directions(path)))
        except ValueError:
            raise InputError(f"{self.name} has a damaged grid of angles") from None
        if directions.ndim != 4 or min(directions.shape) < 1 or min(directions.shape[1:3]) < 2:
            return None
        total = np.nansum(directions, 0)
        unseen = ~total.any(-1)
        if unseen.all():
            return None
        nearest = ndimage.distance_transform_edt(unseen, return_distances=False, return_indices=True)
        elevation, azimuth = latitude_longitude_deg(total[tuple(nearest)])
        return 90 - elevation, azimuth % 360

    def _directions(self, path: str) -> Iterator[np.ndarray]:
        for grid in self.root.iterfind(f".//{path}"):
            zenith, azimuth = (
                np.array([(row.text or "").split() for row in grid.iterfind(f"{angle}/Values_List/VALUES")], float)
                for angle in ("Zenith", "Azimuth")
            )
            known = (np.abs(zenith) <= 180) & (np.abs(azimuth) <= 360)
            yield unit_vectors(np.where(known, 90 - zenith, np.nan), np.where(known, azimuth, np.nan))
