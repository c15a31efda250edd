"""Stage 5: gathers judged blocks up to each event boundary, then sends their fires, scars and map."""

from __future__ import annotations

import numpy as np

from flightsw.config.hot_spots import HotSpots
from flightsw.config.payload import Payload
from flightsw.downlink.telemetry import Telemetry
from flightsw.geolocation import UNKNOWN, TiePoints, microdegrees
from flightsw.passfile import PassHeader
from flightsw.pipeline.fires import PEAK_ROLES, describe_pieces, fire_runs, select_runs
from flightsw.pipeline.scars import Scars, select_scars
from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Ground
from flightsw.protocol.run_length import MAX_RUNS, Runs, connect, find_runs
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.run_state import RunState

_MARKS = int(AlertFlag.GLINT | AlertFlag.STANDING_SOURCE)


class Packetiser:
    def __init__(
        self,
        payload: Payload,
        header: PassHeader,
        ties: TiePoints | None,
        ring: Ring,
        telemetry: Telemetry,
        state: RunState,
    ) -> None:
        self.hot_spots = payload.hot_spots if state.uploads.hot_spots is None else HotSpots(state.uploads.hot_spots)
        self._work = 0
        self.oldest_alert_line: int | None = None  # among the alerts sent since it was last cleared
        self._alerts, self._header, self._ties = payload.profile.alerts, header, ties
        self._ring, self._telemetry, self._own = ring, telemetry, state.packetiser
        self._bands = {band.role: band for band in header.bands}
        self._ground = np.zeros((payload.event_lines, header.width), np.uint8)
        self._scar_scores = np.zeros_like(self._ground)
        self._times_us = np.zeros(payload.event_lines, np.int64)
        self._lines = 0
        self._fires: list[np.ndarray] = []

    @property
    def at_boundary(self) -> bool:
        return self._lines == 0

    def add(self, block: Block, last: bool) -> int:
        """Returns the work done, in runs coded."""
        self._work = 0
        lines, part = slice(self._lines, self._lines + block.lines), np.s_[: block.lines, : self._header.width]
        self._ground[lines], self._times_us[lines] = block.ground[part], block.times_us[: block.lines]
        if "scar" in block.scores:
            self._scar_scores[lines] = block.scores["scar"][part]
        self._lines += block.lines
        for runs in fire_runs(block, self._ring, self._bands, self._header.pixel_size_m):
            self._fires.append(runs)
            if 2 * sum(map(len, self._fires)) > MAX_RUNS:
                self._send_fires()
        if self._lines == len(self._ground) or last:
            self._flush()
        return self._work

    def _flush(self) -> None:
        self._send_fires()
        for runs in find_runs(self._ground[: self._lines]):
            scars = select_scars(runs, self._scar_scores, self._own.scar_edge, self._alerts)
            self._own.scar_edge = scars.edge
            self._send_scars(scars)
            self._send_map(scars.runs)
            self._work += len(runs.starts)
        self._own.lines_mapped += self._lines
        self._lines = 0

    def _send_fires(self) -> None:
        if not self._fires:
            return
        every_run, self._fires = np.concatenate(self._fires), []
        unconfirmed = every_run["flags"] & int(AlertFlag.UNCONFIRMED) != 0
        for runs in (every_run[~unconfirmed], every_run[unconfirmed]):
            if len(runs):
                self._send_fire_pieces(runs)

    def _send_fire_pieces(self, runs: np.ndarray) -> None:
        """An event with more runs than a packet holds goes as several pieces, each complete in itself."""
        root = connect(runs["line"], runs["column"], runs["length"])
        order = np.argsort(root, kind="stable")
        runs, root = runs[order], root[order]
        position = np.arange(len(runs)) - np.searchsorted(root, root)
        starts = np.flatnonzero(position % self._telemetry.capacity(packets.FIRE) == 0)
        pieces = describe_pieces(runs, starts, packets.FIRE.dtype)
        pieces["count"] = counts = np.append(starts[1:], len(runs)) - starts
        for name in PEAK_ROLES:
            pieces[name] = np.fmax.reduceat(runs[name], starts)
        pieces["power_mw"] = np.add.reduceat(runs["power_mw"].astype(np.float64), starts)
        for name in (*PEAK_ROLES, "power_mw"):
            pieces[name][np.isnan(pieces[name])] = np.nan  # one bit pattern on every processor
        times_us = self._place(pieces)
        pieces["unit_delay_ms"] = np.clip((self._telemetry.time_us - times_us) // 1000, 0, 0xFFFF_FFFF)
        pieces["flags"] = np.bitwise_or.reduceat(runs["flags"], starts) | self._marks(pieces)
        items = np.empty(len(runs), packets.FIRE.item_dtype)
        items["run_line"] = runs["line"] - np.repeat(runs["line"][starts], counts)
        items["run_column"], items["run_length"] = runs["column"], runs["length"]
        marked = pieces["flags"] & _MARKS != 0
        for kind, chosen in ((packets.FIRE, ~marked), (packets.MARKED_FIRE, marked)):
            self._telemetry.send_many(kind, pieces[chosen], items[np.repeat(chosen, counts)])
        self._own.fire_pieces += len(pieces)
        self._own.unconfirmed_pixels += int(runs["length"].sum()) * int(runs["flags"][0] & AlertFlag.UNCONFIRMED)
        if self.oldest_alert_line is None:
            self.oldest_alert_line = int(runs["line"][0])
        self._work += 8 * len(pieces)

    def _marks(self, pieces: np.ndarray) -> np.ndarray | int:
        if self._ties is None:
            return 0
        glint = self._ties.glint_angle_deg(pieces["line"], pieces["column"]) < self._alerts.glint_angle_deg
        standing = self.hot_spots.near(pieces["latitude"], pieces["longitude"], self._header.pixel_size_m or 0)
        return glint * int(AlertFlag.GLINT) | standing * int(AlertFlag.STANDING_SOURCE)

    def _send_scars(self, scars: Scars) -> None:
        if not len(scars.kept):
            return
        records = select_runs(scars.runs, scars.kept, self._own.lines_mapped)
        records["heat"], records["confidence"] = records["length"], scars.scores
        pieces = describe_pieces(records, scars.starts, packets.SCARS.item_dtype)
        self._place(pieces)
        self._telemetry.send_items(packets.SCARS, pieces)
        self._own.scar_pieces += len(pieces)

    def _send_map(self, runs: Runs) -> None:
        coded = (runs.value.astype(np.uint16) << packets.RUN_LENGTH_BITS) + (runs.length - 1)
        firsts = slice(None, None, self._telemetry.capacity(packets.MAP))
        line, column = runs.line[firsts] + self._own.lines_mapped, runs.column[firsts]
        self._telemetry.send_items(packets.MAP, coded.astype(">u2"), line=line, column=column)
        for ground, pixels in enumerate(np.bincount(runs.value, runs.length).tolist()):
            if pixels:
                self._own.pixels[Ground(ground)] += int(pixels)

    def _place(self, pieces: np.ndarray) -> np.ndarray:
        """Fills in position and time, and returns each piece's time after the start of the pass."""
        pieces["latitude"] = pieces["longitude"] = UNKNOWN
        pieces["footprint_m2"] = pieces["uncertainty_m"] = np.nan
        if self._ties is not None:
            pieces["latitude"], pieces["longitude"] = map(
                microdegrees, self._ties.locate(pieces["line"], pieces["column"])
            )
        times_us = self._times_us[pieces["line"] - self._own.lines_mapped]
        start_us = self._telemetry.start_us
        pieces["acquired_us"] = packets.UNKNOWN_TIME if start_us is None else start_us + times_us
        return times_us
