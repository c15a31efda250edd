"""Joins measured runs of fire into events, and describes each as the packets that will carry it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flightsw.config.alerts import Alerts
from flightsw.pipeline.packetiser.fires import PEAK_ROLES, FireMeter, FireRuns
from flightsw.pipeline.packetiser.pieces import Pieces, Placer, plain_nan
from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Basis, Tier


class FirePieces(NamedTuple):
    records: np.ndarray  # the fields of packets.FIRE
    items: np.ndarray  # its runs, piece after piece
    event_pixels: np.ndarray  # the trusted pixels of each piece's whole event


def describe_fires(runs: FireRuns, capacity: int, meter: FireMeter, placer: Placer, alerts: Alerts) -> FirePieces:
    """Describes runs in raster order, which are all confirmed or all unconfirmed.

    An event of more than `capacity` runs becomes several pieces, each complete in itself.
    """
    pieces, (line, column, length) = Pieces.of(runs.table, meter.facts, capacity), runs.table[:3]
    records, own = pieces.records(packets.FIRE.dtype), pieces.own
    records["count"], records["confidence"] = own["count"], own["score"] - 1 & 255
    records["basis"] = np.where(own["networked"], Basis.NETWORK, np.where(own["certain"], Basis.CERTAIN, Basis.GATE))
    placer.place(records)
    pixel_m2 = placer.pixel_m2(line, column + (length - 1) / 2)
    records["footprint_m2"] = plain_nan(pieces.sums(pixel_m2 * length))
    records["power_mw"] = plain_nan(pieces.sums(np.round(pixel_m2 * runs.density_mw_per_m2, 6)))
    for name in PEAK_ROLES:
        records[name] = plain_nan(meter.peak_bands[name].values(own[name])) if name in meter.peak_bands else np.nan

    unconfirmed, glint = records["basis"][0] == Basis.GATE, placer.glint_angle_deg(records) < alerts.glint_angle_deg
    records["flags"] = (
        int(unconfirmed) * int(AlertFlag.UNCONFIRMED)
        | _saturated(own, meter) * int(AlertFlag.SATURATED)
        | own["folded"] * int(AlertFlag.FOLDED)
        | glint * int(AlertFlag.GLINT)
        | (own["event_weight"] == 0) * int(AlertFlag.MAY_BE_FAULT)
    )
    likely = not unconfirmed and _likely(pieces, glint, _saturated(pieces.event, meter), alerts)
    records["tier"] = np.where(likely, Tier.LIKELY, Tier.POSSIBLE)

    items = np.empty(len(line), packets.FIRE.item_dtype)
    items["run_line"] = line[pieces.order] - np.repeat(own["top"], own["count"])
    items["run_column"], items["run_length"] = column[pieces.order], length[pieces.order]
    return FirePieces(records, items, own["event_weight"])


def _saturated(peaks: dict[str, np.ndarray], meter: FireMeter) -> np.ndarray:
    saturated = np.zeros(len(peaks["score"]), bool)
    for name, band in meter.peak_bands.items():
        saturated |= peaks[name] >= band.saturation
    return saturated


def _likely(pieces: Pieces, glint: np.ndarray, saturated: np.ndarray, alerts: Alerts) -> np.ndarray:
    """Which pieces belong to a likely fire. Only the pixels whose readings are all good count towards its size.

    A large event is likely, unless it may be glint and is nowhere saturated. So is one that continues a likely event
    across a line boundary. Any other must be big, sure and strong enough, and away from cloud, fill and glint. The
    `certain` gate is as sure as any score.
    """
    event, pixels = pieces.event, pieces.own["event_weight"]
    if glint.any():
        glint = np.isin(pieces.own["event"], pieces.own["event"][glint])
    large = (pixels >= alerts.likely_large_pixels) & (saturated | ~glint)
    sure = (event["score"] > alerts.likely_percent) | (event["certain"] > 0)
    sound = (pixels >= alerts.likely_min_pixels) & sure & (event["strong"] > event["obscured"]) & ~glint
    return sound | large | (event["continues"] * pixels > 0)
