"""The page that shows a sensor's gains, its bad elements, and its bands before and after correction."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from flightsw.bands import FILL
from ground_tools.calibrate.elements import BandTables
from ground_tools.calibrate.samples import Samples
from ground_tools.products.plot import Axis, Plot, Series, templates
from ground_tools.products.report.layers import jpeg, png

_SIDE = 320  # of the ground that is shown
_LISTED_ELEMENTS, _PLOTTED = 60, 1000
_COMPOSITES = (("swir2", "nir", "red"), ("t4", "t11", "swir"), ("t4", "t11", "t11"))


def page(result: dict[str, Any], scenes: Samples, bands: Mapping[str, BandTables]) -> str:
    shown = {role: _before_and_after(scenes, role, bands[role], result["bands"]) for role in bands}
    pictures = {role: [jpeg([plane] * 3) for plane in pair] for role, pair in shown.items()}
    colours = next((roles for roles in _COMPOSITES if set(roles) <= set(bands)), [*bands][-3:] * (len(bands) > 2))
    together = [jpeg([shown[role][stage] for role in colours]) for stage in range(2)] if colours else None
    gains = {role: _gain_map(tables) if scenes.header.frames else _gain_plot(tables) for role, tables in bands.items()}
    extra = {"pictures": pictures, "together": together, "colours": colours, "gains": gains, "most": _LISTED_ELEMENTS}
    return templates(Path(__file__).parent).get_template("report.html").render(header=scenes.header, **result, **extra)


def _before_and_after(scenes: Samples, role: str, tables: BandTables, figures: Mapping[str, Any]) -> list[np.ndarray]:
    """Returns the same part of a window, raw and corrected, with one stretch. Bad elements are black afterwards."""
    counts = max(scenes.windows, key=np.count_nonzero)[:, scenes.header.roles.index(role)]
    gain, dark, bad = (part[:, scenes.window_columns] for part in tables.elements)
    raw, even = (
        plane.reshape(-1, counts.shape[-1]) for plane in (counts, (counts - dark) * gain * (~bad & (counts != FILL)))
    )
    part = tuple(slice(max(size - _SIDE, 0) // 2, (size + _SIDE) // 2) for size in raw.shape)
    moved = ndimage.shift(even, np.negative(figures[role]["offset"] or (0, 0)), order=1)
    pictures = []
    for plane, level in ((raw, raw), (moved, even)):
        seen, usual = even[part][even[part] > 0], level[part][level[part] > 0]
        low, middle, high = np.percentile(seen, (2, 50, 98)) if seen.size else (0, 0, 1)
        shade = (plane[part] - (np.median(usual) if usual.size else 0) + middle - low) / max(high - low, 1)
        pictures.append((255 * np.clip(0.1 + 0.8 * shade, 0, 1)).astype(np.uint8))
    return pictures


def _gain_plot(tables: BandTables) -> Plot:
    """A wide array is drawn as the least and greatest gain of each few columns."""
    (gain,), _, (bad,) = tables.elements
    starts = np.arange(0, len(gain), -(-len(gain) // _PLOTTED))
    extremes = np.column_stack([np.minimum.reduceat(gain, starts), np.maximum.reduceat(gain, starts)]).ravel()
    reach = max(np.ceil(20 * np.abs(gain - 1).max()) / 20, 0.05)
    ticks = {tick: f"{tick:.3g}" for tick in 1 + reach * np.array([-1, 0, 1])}
    series = [Series("gain", starts.repeat(2), extremes)]
    series += [Series("bad element", np.flatnonzero(bad), np.full(bad.sum(), 1 - reach), 1, "dot")] * bool(bad.any())
    return Plot("Gain", Axis.from_zero("column", len(gain) / 1.08), Axis("", 1 - reach, 1 + reach, ticks), series)


def _gain_map(tables: BandTables) -> str:
    gain, _, bad = tables.elements
    grey = np.clip(128 + 1280 * (gain - 1), 0, 255).astype(np.uint8) & 0xF0
    return png([np.where(bad, np.uint8(shade), grey) for shade in (255, 0, 0)])
