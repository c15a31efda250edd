"""Joins measured runs of fire into events, and describes each as the packets that will carry it."""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from flightsw.bands import Band
from flightsw.config.alerts import Alerts
from flightsw.pipeline.fires import PEAK_ROLES
from flightsw.pipeline.pieces import Placer, describe_pieces, plain_nan
from flightsw.pipeline.tiers import likely_runs
from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Basis, Tier
from flightsw.protocol.run_length import connect


class FirePieces(NamedTuple):
    pieces: np.ndarray  # the fields of packets.FIRE
    runs: np.ndarray  # its items, piece after piece


def describe_fires(
    runs: np.ndarray,
    continues: np.ndarray,
    capacity: int,
    peak_bands: Mapping[str, Band],
    placer: Placer,
    alerts: Alerts,
) -> FirePieces:
    """Describes FIRE_RUN records in raster order, which are all confirmed or all unconfirmed.

    An event of more than `capacity` runs becomes several pieces, each complete in itself. `continues` marks the runs
    that touch a likely fire that has already been sent.
    """
    event = connect(runs["line"], runs["column"], runs["length"])
    order = np.argsort(event, kind="stable")
    runs, event = runs.take(order), event[order]
    line, column, length = runs["line"], runs["column"], runs["length"]
    starts = np.flatnonzero((np.arange(len(runs)) - np.searchsorted(event, event)) % capacity == 0)
    pieces = describe_pieces(line, column, length, runs["heat"], starts, packets.FIRE.dtype)
    pieces["count"] = counts = np.append(starts[1:], len(runs)) - starts
    placer.place(pieces)

    pixel_m2 = placer.pixel_m2(line, column + (length - 1) / 2)
    pieces["footprint_m2"] = plain_nan(np.add.reduceat(pixel_m2 * length, starts))
    pieces["power_mw"] = plain_nan(np.add.reduceat(np.round(pixel_m2 * runs["density_mw_per_m2"], 6), starts))
    one = np.uint8(1)  # NO_SCORE wraps round to the bottom, so that any real score beats it
    pieces["confidence"] = np.maximum.reduceat(runs["confidence"] + one, starts) - one
    pieces["basis"] = np.minimum.reduceat(runs["basis"], starts)
    saturated = _fill_peaks(pieces, runs, starts, peak_bands)

    unconfirmed, glint = runs["basis"][0] == Basis.GATE, placer.glint_angle_deg(pieces) < alerts.glint_angle_deg
    pieces["flags"] = (
        int(unconfirmed) * int(AlertFlag.UNCONFIRMED)
        | saturated * int(AlertFlag.SATURATED)
        | np.maximum.reduceat(runs["folded"], starts) * int(AlertFlag.FOLDED)
        | glint * int(AlertFlag.GLINT)
    )
    pieces["tier"] = Tier.POSSIBLE
    if not unconfirmed:
        likely = likely_runs(runs, event, np.repeat(pieces["flags"], counts), continues[order], alerts)
        pieces["tier"][likely[starts]] = Tier.LIKELY

    items = np.empty(len(runs), packets.FIRE.item_dtype)
    items["run_line"], items["run_column"], items["run_length"] = line - np.repeat(line[starts], counts), column, length
    return FirePieces(pieces, items)


def _fill_peaks(pieces: np.ndarray, runs: np.ndarray, starts: np.ndarray, bands: Mapping[str, Band]) -> np.ndarray:
    """Sets each piece's peak readings, and returns which pieces are saturated."""
    saturated = np.zeros(len(pieces), bool)
    for name in PEAK_ROLES:
        pieces[name] = np.nan
        if name in bands:
            counts = np.maximum.reduceat(runs[name], starts)
            pieces[name] = plain_nan(bands[name].values(counts))
            saturated |= counts >= bands[name].saturation
    return saturated
