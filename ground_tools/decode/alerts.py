"""Joins the pieces that the unit sent into whole fires and scars."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

import numpy as np

from flightsw.base.runs import connect
from flightsw.geolocation import degrees
from flightsw.protocol.packets import NO_SCORE, UNKNOWN_TIME, AlertFlag, Basis, Ground, Tier
from ground_tools.decode.ground_map import GroundMap, disjoint
from ground_tools.decode.records import Table

_PEAKS = ("peak_swir", "peak_mwir", "peak_thermal_k")


class Alert(NamedTuple):
    """A whole fire or scar, placed and timed by its hottest or largest piece. Whatever is unknown is None."""

    label: str  # "fire" or "scar"
    line: int
    column: int
    latitude: float | None
    longitude: float | None
    acquired_s: float | None  # POSIX
    pixels: int
    top: int
    left: int
    height: int
    width: int
    confidence: int | None  # the network's highest score, in percent
    pieces: int
    flags: AlertFlag
    peak_swir: float | None
    peak_mwir: float | None
    peak_thermal_k: float | None
    power_mw: float | None
    unit_delay_s: float | None  # from acquisition until the packet was made
    contact_wait_s: float | None  # from then until the contact opened
    link_s: float | None  # from then until its last bit was down
    runs: np.ndarray  # rows of line, column and length; none for a scar whose map did not come
    basis: str | None  # of a fire: "network", "certain" or "gate"
    tier: str | None  # of a fire: "likely" or "possible"
    footprint_m2: float | None  # of its pixels, which may be far more than the area that burns
    uncertainty_m: float | None  # one standard deviation of its position
    chip: str | None  # the path of its picture, within a folder of products

    @property
    def confirmed(self) -> bool:
        """False if only the gate saw it. Its ground then counts as not examined."""
        return AlertFlag.UNCONFIRMED not in self.flags

    @property
    def latency_s(self) -> float | None:
        """The seconds from acquisition to receipt on the ground."""
        if self.unit_delay_s is None or self.contact_wait_s is None or self.link_s is None:
            return None
        return self.unit_delay_s + self.contact_wait_s + self.link_s


class PieceRuns(NamedTuple):
    """Disjoint runs in raster order, by their first pixel."""

    starts: np.ndarray
    lengths: np.ndarray
    piece: np.ndarray


def fire_runs(fires: Table, lines: int, width: int, confirmed: bool) -> PieceRuns:
    piece = np.repeat(np.arange(len(fires.fields)), fires.fields["count"])
    line = fires.fields["top"].astype(np.int64)[piece] + fires.items["run_line"]
    column, length = fires.items["run_column"].astype(np.int64), fires.items["run_length"].astype(np.int64)
    wanted = (_confirmed(fires)[piece] == confirmed) & (line < lines) & (column + length <= width)
    starts, length = line * width + column, length * wanted
    order = disjoint(starts, length)
    return PieceRuns(starts[order], length[order], piece[order])


def join_fires(fires: Table, lines: int, width: int) -> list[Alert]:
    """Returns whole fires.

    Pieces whose runs touch, diagonals included, are one fire. Confirmed and unconfirmed pieces stay apart.
    """
    alerts = []
    heat = np.where(np.isnan(fires.fields["peak_mwir"]), fires.fields["peak_swir"], fires.fields["peak_mwir"])
    for confirmed in (True, False):
        runs = fire_runs(fires, lines, width, confirmed)
        rows = np.column_stack([*np.divmod(runs.starts, width), runs.lengths])
        group = merge_pairs(len(fires.fields), runs.piece, runs.piece[connect(*rows.T)])
        chosen = _confirmed(fires) == confirmed
        alerts += _join(
            "fire", fires.fields[chosen], fires.times[chosen], group[chosen], heat[chosen], rows, group[runs.piece]
        )
    return alerts


def join_scars(scars: Table, ground: GroundMap) -> list[Alert]:
    """Returns whole scars.

    Pieces placed on the same connected scar of the map are one. Without its map, a piece stands alone.
    """
    pieces, scarred = scars.items, np.flatnonzero(ground.values == Ground.SCAR)
    starts, stops = ground.edges[scarred], ground.edges[scarred + 1]
    rows = np.column_stack([*np.divmod(starts, ground.width), stops - starts])
    root, group = connect(*rows.T), len(rows) + np.arange(len(pieces))
    anchors = pieces["line"].astype(np.int64) * ground.width + pieces["column"]
    run = np.searchsorted(starts, anchors, "right") - 1
    mapped = anchors < np.append(stops, 0)[run]
    group[mapped] = root[run[mapped]]
    return _join("scar", pieces, np.repeat(scars.times, scars.fields["count"]), group, pieces["pixels"], rows, root)


def with_footprints(alerts: list[Alert], pixel_size_m: float) -> list[Alert]:
    """Gives each alert that came with no footprint, as in version 1, that of the nominal pixel size."""
    return [
        alert._replace(footprint_m2=alert.pixels * pixel_size_m**2) if alert.footprint_m2 is None else alert
        for alert in alerts
    ]


def _confirmed(fires: Table) -> np.ndarray:
    return fires.fields["flags"] & int(AlertFlag.UNCONFIRMED) == 0


def merge_pairs(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Returns a label for each of `count` things, shared by those that the pairs link."""
    root = np.arange(count)
    while (apart := root[one] != root[other]).any():
        one, other = root[one[apart]], root[other[apart]]
        root[np.maximum(one, other)] = np.minimum(one, other)
        while ((jumped := root[root]) != root).any():
            root = jumped
    return root


def _best(kind: type[enum.IntEnum], values: np.ndarray, firsts: np.ndarray) -> list[str | None]:
    """Returns the name of each group's best value. Zero is unknown, and of the rest the lowest is the best."""
    names = {member.value: member.name.lower() for member in kind if member.value}
    lowest = np.minimum.reduceat(np.where(values == 0, len(kind), values), firsts)
    return [names.get(value) for value in lowest.tolist()]


def _join(
    label: str,
    pieces: np.ndarray,
    times: np.ndarray,
    group: np.ndarray,
    heat: np.ndarray,
    runs: np.ndarray,
    run_group: np.ndarray,
) -> list[Alert]:
    """Returns an alert for each `group` of pieces, placed by its piece of greatest `heat`, with that group's runs."""
    if not len(pieces):
        return []
    order = np.lexsort((-pieces["pixels"].astype(np.int64), -heat.astype(float), group))
    pieces, group = pieces[order], group[order]
    firsts = np.flatnonzero(np.diff(group, prepend=-1))
    lead, times = pieces[firsts], times[order][firsts]

    def reduced(operation: np.ufunc, name: str, plus: str | None = None) -> np.ndarray:
        values = pieces[name].astype(float if pieces.dtype[name].kind == "f" else np.int64)
        return operation.reduceat(values + pieces[plus] if plus else values, firsts)

    top, left = reduced(np.minimum, "top"), reduced(np.minimum, "left")
    footprint_m2 = reduced(np.add, "footprint_m2")
    # Whole milliseconds, like the unit's delay, so that the parts of a latency add up wherever they are printed.
    contact_wait_s = np.maximum(times["contact_s"] - times["generated_s"], 0).round(3)
    columns = {
        **{name: lead[name] for name in ("line", "column")},
        **{name: degrees(lead[name]).round(6) for name in ("latitude", "longitude")},
        "acquired_s": np.where(lead["acquired_us"] == UNKNOWN_TIME, np.nan, lead["acquired_us"] / 1e6),
        "pixels": reduced(np.add, "pixels"),
        "top": top,
        "left": left,
        "height": reduced(np.maximum, "top", "height") - top,
        "width": reduced(np.maximum, "left", "width") - left,
        "footprint_m2": np.where(footprint_m2 > 0, footprint_m2, np.nan),
        "uncertainty_m": lead["uncertainty_m"],
        "pieces": np.diff(firsts, append=len(pieces)),
        "contact_wait_s": contact_wait_s,
        "link_s": (times["received_s"] - times["generated_s"] - contact_wait_s).round(3),
    }
    scores = np.maximum.reduceat(
        np.where(pieces["confidence"] == NO_SCORE, -1, pieces["confidence"].astype(int)), firsts
    )
    flags, words = np.zeros(len(firsts), int), {}
    if label == "fire":
        flags = reduced(np.bitwise_or, "flags")
        columns |= {name: reduced(np.fmax, name) for name in _PEAKS}
        columns |= {"power_mw": reduced(np.add, "power_mw"), "unit_delay_s": lead["unit_delay_ms"] / 1e3}
        basis = np.where(pieces["flags"] & int(AlertFlag.UNCONFIRMED), Basis.GATE, pieces["basis"])
        words = {"basis": _best(Basis, basis, firsts), "tier": _best(Tier, pieces["tier"], firsts)}
    by_group = np.argsort(run_group, kind="stable")
    runs, bounds = runs[by_group], np.searchsorted(run_group[by_group], group[firsts, None] + np.arange(2))
    lists = {
        **dict.fromkeys(Alert._fields, [None] * len(firsts)),
        **{
            name: [value if math.isfinite(value) else None for value in values.tolist()]
            for name, values in columns.items()
        },
        **words,
        "confidence": [None if score < 0 else score for score in scores.tolist()],
        "label": [label] * len(firsts),
        "flags": list(map(AlertFlag, flags.tolist())),
        "runs": [runs[start:stop] for start, stop in bounds.tolist()],
    }
    return list(map(Alert._make, zip(*lists.values(), strict=True)))
