"""Straightens a swath whose scans overlap towards its edges, as those of VIIRS and MODIS do.

A scan is many lines long, and its lines fan out with distance, so that ground near the edges is seen twice and lines
are not in the order of their ground. Tie points cannot describe that. So each scan keeps only the ground that is
nearer to its middle than to another's, stretched over its lines. A fire is then seen once, in as many pixels as its
true footprint covers, and the lines that VIIRS deletes from the overlap are not needed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flightsw.geolocation import latitude_longitude_deg, unit_vectors
from ground_tools.ingest.ties import Locator, interpolated

_MEASURED_SCANS = 16


@dataclass(frozen=True)
class Scans:
    lines: int  # in one scan
    source_lines: np.ndarray  # (lines, width): the line of its scan that each pixel is taken from
    locate: Locator

    @classmethod
    def measure(cls, latitude: np.ndarray, longitude: np.ndarray, lines: int) -> Scans | None:
        """Returns a swath's scans, or None unless it is two or more whole scans."""
        if lines < 4 or len(latitude) % lines or len(latitude) < 2 * lines:
            return None

        def line_of_each_scan(line: int) -> np.ndarray:
            return unit_vectors(latitude[line::lines].astype(float), longitude[line::lines].astype(float))

        middle, inner = (lines - 1) / 2, lines // 4
        middles = line_of_each_scan((lines - 1) // 2) + line_of_each_scan(lines // 2)
        some = slice(None, None, len(middles) // _MEASURED_SCANS + 1)
        advance = np.linalg.norm(np.diff(middles, axis=0)[some], axis=-1) / (2 * lines)
        span = line_of_each_scan(lines - 1 - inner) - line_of_each_scan(inner)
        pitch = np.linalg.norm(span[:-1][some], axis=-1) / (lines - 1 - 2 * inner)
        growth = np.ma.median(np.ma.masked_invalid(pitch / np.where(advance > 0, advance, np.nan)), axis=0).filled(1)
        source_lines = np.rint(middle + (np.arange(lines)[:, None] - middle) / np.maximum(growth, 1)).astype(int)
        between_middles = interpolated(*latitude_longitude_deg(middles), lines)
        return cls(lines, source_lines, lambda at_lines, columns: between_middles(at_lines - middle, columns))

    def straighten(self, image: np.ndarray) -> np.ndarray:
        scans = image.reshape(-1, self.lines, image.shape[1])
        return np.take_along_axis(scans, self.source_lines[None], 1).reshape(image.shape)
