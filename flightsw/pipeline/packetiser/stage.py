"""Measures each block's fire, and at each event boundary sends the fires, the scars and the map up to there."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from flightsw.base.runs import NOWHERE, Runs, edge_of, on_edge
from flightsw.config.hot_spots import HotSpots
from flightsw.config.payload import Payload
from flightsw.downlink.telemetry import Telemetry
from flightsw.geolocation import Geolocation
from flightsw.passfile import PassHeader
from flightsw.pipeline.classify.ground_map import GroundMap
from flightsw.pipeline.classify.stage import Judged
from flightsw.pipeline.gating import Screened
from flightsw.pipeline.packetiser.chips import ChipCutter
from flightsw.pipeline.packetiser.fire_alerts import FirePieces, describe_fires
from flightsw.pipeline.packetiser.fires import FireMeter, FireRuns
from flightsw.pipeline.packetiser.pieces import Pieces, Placer, plain_nan, run_table
from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Ground, Tier
from flightsw.state.ring import Ring
from flightsw.state.run_state import RunState

_MARKS = int(AlertFlag.GLINT | AlertFlag.STANDING_SOURCE)
_MOST_FIRE_RUNS = 1024  # held at once, unless one line has more
#: In the units of STAGE_UNITS: a piece of fire, a block's fires, a stretch's fires, its scars and its map, and a chip.
_PIECE_WORK, _MEASURE_WORK, _FIRES_WORK, _SCARS_WORK, _MAP_WORK, _CHIP_WORK = 30, 400, 3500, 1500, 400, 900


class Packetiser:
    """Each method that the wiring calls returns the work that it did."""

    def __init__(
        self,
        payload: Payload,
        header: PassHeader,
        ties: Geolocation | None,
        ring: Ring,
        telemetry: Telemetry,
        state: RunState,
    ) -> None:
        self.hot_spots = payload.hot_spots if state.uploads.hot_spots is None else HotSpots(state.uploads.hot_spots)
        self.oldest_alert_line: int | None = None  # among the alerts sent since it was last cleared
        self._alerts = alerts = payload.profile.alerts
        self._header, self._telemetry, self._own = header, telemetry, state.packetiser
        self._meter = FireMeter(header.bands, ring, alerts.likely_clear_pixels)
        self._placer = Placer(header, ties)
        self._chips = ChipCutter(header, ring, alerts.chip_kib, telemetry, state.chips)
        self._times_us = np.zeros(payload.event_lines, np.int64)  # by line, since the last boundary
        self._confirmed: list[FireRuns] = []
        self._unconfirmed: list[FireRuns] = []
        self._work = 0

    def measure(self, judged: Judged, above: Screened | None, below: Screened | None) -> int:
        """Takes a block's fire. It is sent early, at a whole line, if too many runs would otherwise wait."""
        self._work, block, fire = 0, judged.screened.conditioned.block, judged.fire
        first = block.first_line % len(self._times_us)
        self._times_us[first : first + block.lines] = block.times_us[: block.lines]
        obscuring = self._obscuring(judged, above, below) if fire.found else NOWHERE
        for runs in _in_parts(fire.found):
            self._make_room(self._confirmed, len(runs))
            row = self._own.likely_end_line - block.first_line
            continued = on_edge(self._own.likely_edge, self._header.width).moved(row) if row >= 0 else NOWHERE
            self._hold(self._confirmed, self._meter.confirmed(runs, judged, obscuring, continued), judged)
        for runs in _in_parts(fire.unconfirmed):
            self._make_room(self._unconfirmed, len(runs))
            self._own.unconfirmed_pixels += runs.pixels
            self._hold(self._unconfirmed, self._meter.unconfirmed(runs, judged), judged)
        return self._work

    def send(self, ground: GroundMap, last: bool) -> int:
        """Sends the next lines of the map, after the fires and scars on them."""
        self._work, own = _MAP_WORK + len(ground.runs) // 4, self._own
        self._send_fires(self._confirmed)
        self._send_fires(self._unconfirmed)
        self._send_scars(ground.scars, ground.scar_peaks)
        self._send_map(ground)
        own.lines_mapped += ground.lines
        self._chips.end_stretch(own.lines_mapped - ground.lines, own.lines_mapped, last)
        return self._work

    def _obscuring(self, judged: Judged, above: Screened | None, below: Screened | None) -> Runs:
        """Returns the cloud, fill and lost lines of a block and of those on either side, as near as they matter."""
        first_line, lines = judged.screened.conditioned.block.first_line, judged.fire.found.line_range
        reach, obscuring = self._alerts.likely_clear_pixels, NOWHERE
        for screened in filter(None, (above, judged.screened, below)):
            block, offset = screened.conditioned.block, screened.conditioned.block.first_line - first_line
            top, bottom = max(lines.start - reach - offset, 0), min(lines.stop + reach - offset, block.lines)
            if top < bottom:
                invalid = Runs.box(top, bottom, 0, self._header.width) - screened.conditioned.valid
                obscuring |= (invalid | screened.cloud.on_lines(top, bottom)).moved(offset)
        return obscuring - judged.fire.found

    def _make_room(self, held: list[FireRuns], runs: int) -> None:
        if sum(len(part.density_mw_per_m2) for part in held) + runs > _MOST_FIRE_RUNS:
            self._send_fires(held)

    def _hold(self, held: list[FireRuns], runs: FireRuns, judged: Judged) -> None:
        held.append(runs)
        self._chips.cut(runs.table, judged.screened.conditioned.block)
        self._work += _MEASURE_WORK

    def _send_fires(self, held: list[FireRuns]) -> None:
        if not held:
            return
        runs = FireRuns(*(np.concatenate(parts, -1) for parts in zip(*held)))
        held.clear()
        fires = describe_fires(runs, self._telemetry.capacity(packets.FIRE), self._meter, self._placer, self._alerts)
        records, items, own = fires.records, fires.items, self._own
        times_us = self._fill_in_times(records)
        records["unit_delay_ms"] = np.minimum(np.maximum((self._telemetry.time_us - times_us) // 1000, 0), 0xFFFF_FFFF)
        standing = self.hot_spots.near(records["latitude"], records["longitude"], self._header.pixel_size_m or 0)
        records["flags"] |= standing * np.uint8(AlertFlag.STANDING_SOURCE)
        records["flags"] |= np.uint8(AlertFlag.SIMULATED * self._header.simulated)
        marked, likely = records["flags"] & _MARKS != 0, records["tier"] == Tier.LIKELY
        kinds = ((packets.FIRE, likely & ~marked), (packets.POSSIBLE_FIRE, ~likely & ~marked))
        for kind, chosen in (*kinds, (packets.MARKED_FIRE, marked)):
            if chosen.any():
                self._telemetry.send_many(kind, records[chosen], items[np.repeat(chosen, records["count"])])
        chips = self._chips.offer(records, likely & ~marked, fires.event_pixels)
        if held is self._confirmed:
            self._note_likely_edge(fires, likely, int(runs.table[0, -1]))
        own.fire_pieces += len(records)
        own.likely_pieces += int(np.count_nonzero(likely))
        if self.oldest_alert_line is None:
            self.oldest_alert_line = int(records["top"][0])
        self._work += _FIRES_WORK + _PIECE_WORK * len(records) + _CHIP_WORK * chips

    def _note_likely_edge(self, fires: FirePieces, likely: np.ndarray, last_line: int) -> None:
        """Keeps the likely fire on the last line that was sent, since the next line's fire may be part of it."""
        records, items = fires.records, fires.items
        lines = np.repeat(np.where(likely, records["top"], last_line + 1), records["count"]) + items["run_line"]
        spans = sorted((column, column + length) for _, column, length in items[lines == last_line].tolist())
        edge = edge_of(Runs.from_edges(np.array(spans, np.intc).ravel()), 0) if spans else ()
        self._own.likely_edge, self._own.likely_end_line = edge, last_line + 1

    def _send_scars(self, scars: Runs, peaks: np.ndarray) -> None:
        if not scars:
            return
        table, rows = run_table(scars.table(), self._own.lines_mapped, ["score"])
        rows["heat"][:], rows["score"][:] = rows["length"], peaks
        pieces = Pieces.of(table, ["score"])
        records, pixels = pieces.records(packets.SCARS.item_dtype), pieces.own["pixels"]
        records["confidence"] = pieces.own["score"]
        middle = pieces.sums((rows["column"] + (rows["length"] - 1) / 2) * rows["length"]) / pixels
        records["footprint_m2"] = plain_nan(self._placer.pixel_m2(pieces.own["line"], middle) * pixels)
        self._placer.place(records)
        self._fill_in_times(records)
        self._telemetry.send_items(packets.SCARS, records)
        self._own.scar_pieces += len(records)
        self._work += _SCARS_WORK

    def _send_map(self, ground: GroundMap) -> None:
        lengths = (ground.runs & (1 << packets.RUN_LENGTH_BITS) - 1) + 1
        firsts = np.arange(0, len(lengths), self._telemetry.capacity(packets.MAP))
        sizes = np.add.reduceat(lengths, firsts, dtype=np.int64)
        line, column = np.divmod(np.cumsum(sizes) - sizes, self._header.width)
        self._telemetry.send_items(
            packets.MAP, ground.runs.astype(">u2"), line=line + self._own.lines_mapped, column=column
        )
        for value, pixels in enumerate(ground.pixels.tolist()):
            if pixels:
                self._own.pixels[Ground(value)] += pixels

    def _fill_in_times(self, records: np.ndarray) -> np.ndarray:
        """Fills in each piece's time, and returns it counted from the start of the pass."""
        times_us, start_us = self._times_us[records["line"] % len(self._times_us)], self._telemetry.start_us
        records["acquired_us"] = packets.UNKNOWN_TIME if start_us is None else start_us + times_us
        return times_us


def _in_parts(runs: Runs) -> Iterator[Runs]:
    """Yields a set in groups of whole lines, each of few enough runs to be held."""
    lines = runs.line_range
    if len(runs) > _MOST_FIRE_RUNS and len(lines) > 1:
        yield from _in_parts(runs.on_lines(lines.start, lines[len(lines) // 2]))
        yield from _in_parts(runs.on_lines(lines[len(lines) // 2], lines.stop))
    elif runs:
        yield runs
