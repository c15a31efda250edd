"""Plots for HTML pages. The drawing stretches with the page, and the labels are text, so a phone can read them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import jinja2
import numpy as np
from numpy.typing import ArrayLike

_HERE = Path(__file__).parent
COLOURS = 8
_MOST_TICKS = 5


class Series(NamedTuple):
    label: str
    x: ArrayLike
    y: ArrayLike
    colour: int = 0
    mark: Literal["line", "dot", "square"] = "line"


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: Mapping[float, str]
    log: bool = False

    @classmethod
    def from_zero(cls, title: str, highest: float) -> Axis:
        """Returns an axis with round ticks, which reaches a little past `highest`."""
        high = 1.08 * highest if highest > 0 else 1
        power = 10 ** math.floor(math.log10(high / _MOST_TICKS))
        step = next(power * factor for factor in (1, 2, 5, 10) if high / (power * factor) <= _MOST_TICKS)
        return cls(title, 0, high, {tick: f"{tick:,.10g}" for tick in step * np.arange(high // step + 1)})

    @classmethod
    def logarithmic(cls, title: str, values: np.ndarray) -> Axis:
        """Returns an axis of whole decades. Values under a millionth of the greatest lie on its floor."""
        highest = max(values.max(), 1e-9)
        low, high = math.floor(math.log10(max(values.min(), highest / 1e6))), math.floor(math.log10(highest)) + 1
        ticks = [10.0**power for power in range(low, high + 1)]
        return cls(title, ticks[0], ticks[-1], {tick: f"{tick:,.10g}" for tick in ticks}, log=True)

    def percent(self, values: ArrayLike) -> np.ndarray:
        values = np.append([self.low, self.high], np.clip(values, self.low, self.high))
        scaled = np.log(values) if self.log else values
        return 100 * (scaled[2:] - scaled[0]) / (scaled[1] - scaled[0])


class Limit(NamedTuple):
    """A dashed line across a plot, at a value of one axis."""

    label: str
    axis: Literal["x", "y"]
    value: float


class Plot(NamedTuple):
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    limit: Limit | None = None

    def path(self, series: Series) -> str:
        """Returns an SVG path in a box 100 wide and 100 high."""
        points = zip(self.x.percent(series.x), 100 - self.y.percent(series.y), strict=True)
        if series.mark == "line":
            return "".join(f"{'L' if n else 'M'}{x:.2f},{y:.2f}" for n, (x, y) in enumerate(points)) + "h0"
        return "".join(f"M{x:.2f},{y:.2f}h0" for x, y in points)


def templates(folder: Path) -> jinja2.Environment:
    """Returns the templates of a folder, which may include plot.css and import `draw` from plot.html."""
    loader = jinja2.FileSystemLoader([folder, _HERE])
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
