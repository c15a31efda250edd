"""Stage 5: gathers the runs of judged blocks up to each event boundary, then sends their fires, scars and map."""

from __future__ import annotations

import numpy as np

from flightsw.config.hot_spots import HotSpots
from flightsw.config.payload import Payload
from flightsw.downlink.telemetry import Telemetry
from flightsw.geolocation import Geolocation
from flightsw.passfile import PassHeader
from flightsw.pipeline import fire_kernel
from flightsw.pipeline.chips import ChipCutter
from flightsw.pipeline.fire_alerts import FirePieces, describe_fires
from flightsw.pipeline.fires import FIRE_RUN, FireMeter
from flightsw.pipeline.pieces import Placer, describe_pieces, plain_nan
from flightsw.pipeline.scars import Scars, select_scars
from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Basis, Ground, Tier
from flightsw.protocol.run_length import Runs, edge_of, find_runs, touches_edge
from flightsw.state.block import Block
from flightsw.state.ring import Ring
from flightsw.state.run_state import RunState

_MARKS = int(AlertFlag.GLINT | AlertFlag.STANDING_SOURCE)
_MOST_MAP_RUNS, _MOST_FIRE_RUNS = 8192, 512  # held at once, unless one line has more
#: Work, in units of one run of the map: for a piece of fire, a block's fires, a stretch's fires, scars and map, a chip.
_PIECE_WORK, _MEASURE_WORK, _FIRES_WORK, _SCARS_WORK, _MAP_WORK, _CHIP_WORK = 30, 400, 3500, 1500, 400, 900


class Packetiser:
    """Sends early, at a whole line, if it would otherwise hold too many runs."""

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
        self._map: list[tuple[np.ndarray, ...]] = []  # runs, then each one's scar score
        self._cloud_assessed = True  # in every block of those
        self._fires: list[np.ndarray] = []
        self._work = 0

    @property
    def at_boundary(self) -> bool:
        return not self._map and self._own.lines_mapped % len(self._times_us) == 0

    def add(self, block: Block, above: Block | None, below: Block) -> int:
        """Takes a judged block, with its neighbours for their cloud and fill. Returns the work done."""
        self._work, width = 0, self._header.width
        first = block.first_line % len(self._times_us)
        self._times_us[first : first + block.lines] = block.times_us[: block.lines]
        neighbours = [each for each in (above, below) if each and each.lines]
        for runs in find_runs(block.ground[: block.lines], width):
            burning = np.flatnonzero(runs.value == Ground.FIRE)
            held_runs, held_fires = sum(len(part[0]) for part in self._map), sum(map(len, self._fires))
            if held_runs + len(runs.line) > _MOST_MAP_RUNS or held_fires + len(burning) > _MOST_FIRE_RUNS:
                self._flush()
            if len(burning):
                self._hold_fires(self._meter.confirmed(runs.take(burning), block, neighbours), block)
            self._hold_map(runs, block)
        for runs in () if block.unconfirmed is None else find_runs(block.unconfirmed[: block.lines], width):
            if sum(map(len, self._fires)) > _MOST_FIRE_RUNS // 2:
                self._send_fires()
            if runs.value.any():
                self._hold_fires(self._meter.unconfirmed(runs.take(np.flatnonzero(runs.value)), block), block)
        if first + block.lines == len(self._times_us) or not below.lines:
            self._flush()
            self._chips.forget()
        return self._work

    def _hold_fires(self, runs: np.ndarray, block: Block) -> None:
        self._fires.append(runs)
        self._chips.cut(runs, block)
        self._work += _MEASURE_WORK

    def _hold_map(self, runs: Runs, block: Block) -> None:
        scores = np.zeros(len(runs.line), np.uint8)
        if "scar" in block.scores:
            lengths = runs.length * (runs.value == Ground.SCAR)
            fire_kernel.highest_bytes(block.scores["scar"], runs.line, runs.column, lengths, scores)
        self._map.append((runs.line + block.first_line, *runs[1:], scores))
        self._cloud_assessed &= block.cloud_assessed

    def _flush(self) -> None:
        self._send_fires()
        if not self._map:
            return
        line, column, length, value, scores = map(np.concatenate, zip(*self._map))
        unburnt = Ground.CLEAR if self._cloud_assessed else Ground.NO_FIRE_SEEN
        self._map, self._cloud_assessed = [], True
        scars = select_scars(Runs(line, column, length, value), scores, unburnt, self._own.scar_edge, self._alerts)
        self._send_scars(scars, scores)
        self._send_map(scars.map)
        self._own.scar_edge, self._own.lines_mapped = scars.edge, int(line[-1]) + 1
        self._work += _MAP_WORK + len(line)

    def _send_fires(self) -> None:
        edge, self._own.likely_edge = self._own.likely_edge, ()
        if not self._fires:
            return
        # np.concatenate is slow on records, since it compares their fields.
        every_run, self._fires = np.frombuffer(b"".join(part.tobytes() for part in self._fires), FIRE_RUN), []
        unconfirmed = every_run["basis"] == Basis.GATE
        self._own.unconfirmed_pixels += int(every_run["length"][unconfirmed].sum())
        capacity = self._telemetry.capacity(packets.FIRE)
        for alike in (every_run[~unconfirmed], every_run[unconfirmed]) if unconfirmed.any() else (every_run,):
            for start in range(0, len(alike), _MOST_FIRE_RUNS):
                runs = alike[start : start + _MOST_FIRE_RUNS]
                continues = (runs["line"] == self._own.lines_mapped) & touches_edge(
                    runs["column"], runs["length"], edge
                )
                self._send_fire_pieces(
                    describe_fires(runs, continues, capacity, self._meter.peak_bands, self._placer, self._alerts)
                )

    def _send_fire_pieces(self, fires: FirePieces) -> None:
        (pieces, runs), own = fires, self._own
        times_us = self._date(pieces)
        pieces["unit_delay_ms"] = np.clip((self._telemetry.time_us - times_us) // 1000, 0, 0xFFFF_FFFF)
        standing = self.hot_spots.near(pieces["latitude"], pieces["longitude"], self._header.pixel_size_m or 0)
        pieces["flags"][standing] |= np.uint8(AlertFlag.STANDING_SOURCE)
        pieces["flags"] |= np.uint8(AlertFlag.SIMULATED * self._header.simulated)
        marked, likely, counts = pieces["flags"] & _MARKS != 0, pieces["tier"] == Tier.LIKELY, pieces["count"]
        kinds = ((packets.FIRE, likely & ~marked), (packets.POSSIBLE_FIRE, ~likely & ~marked))
        for kind, chosen in (*kinds, (packets.MARKED_FIRE, marked)):
            if chosen.all():
                self._telemetry.send_many(kind, pieces, runs)
            elif chosen.any():
                self._telemetry.send_many(kind, pieces[chosen], runs[np.repeat(chosen, counts)])
        chips = self._chips.send(pieces, likely & ~marked)

        last_line = self._map[-1][0][-1] if self._map else -1
        reaching = likely & (pieces["top"] + pieces["height"] == last_line + 1)
        if reaching.any():
            lines = np.repeat(pieces["top"], counts) + runs["run_line"]
            last = np.flatnonzero(np.repeat(reaching, counts) & (lines == last_line))
            last = last[np.argsort(runs["run_column"][last])]
            own.likely_edge += edge_of(runs["run_column"][last].astype(int), runs["run_length"][last])
        own.fire_pieces += len(pieces)
        own.likely_pieces += int(likely.sum())
        if self.oldest_alert_line is None:
            self.oldest_alert_line = int(pieces["top"][0])
        self._work += _FIRES_WORK + _PIECE_WORK * len(pieces) + _CHIP_WORK * chips

    def _send_scars(self, scars: Scars, scores: np.ndarray) -> None:
        if not len(scars.kept):
            return
        line, column, length, _ = scars.map.take(scars.kept)
        pieces = describe_pieces(line, column, length, length, scars.starts, packets.SCARS.item_dtype)
        pieces["confidence"] = np.maximum.reduceat(scores[scars.kept], scars.starts)
        pixels = pieces["pixels"].astype(float)
        middle = np.add.reduceat((column + (length - 1) / 2) * length, scars.starts) / pixels
        pieces["footprint_m2"] = plain_nan(self._placer.pixel_m2(pieces["line"].astype(int), middle) * pixels)
        self._placer.place(pieces)
        self._date(pieces)
        self._telemetry.send_items(packets.SCARS, pieces)
        self._own.scar_pieces += len(pieces)
        self._work += _SCARS_WORK

    def _send_map(self, runs: Runs) -> None:
        coded = ((runs.value << packets.RUN_LENGTH_BITS) + runs.length - 1).astype(">u2")
        firsts = slice(None, None, self._telemetry.capacity(packets.MAP))
        self._telemetry.send_items(packets.MAP, coded, line=runs.line[firsts], column=runs.column[firsts])
        for ground, pixels in enumerate(np.bincount(runs.value, runs.length).tolist()):
            if pixels:
                self._own.pixels[Ground(ground)] += int(pixels)

    def _date(self, pieces: np.ndarray) -> np.ndarray:
        """Fills in each piece's time, and returns it counted from the start of the pass."""
        times_us, start_us = self._times_us[pieces["line"] % len(self._times_us)], self._telemetry.start_us
        pieces["acquired_us"] = packets.UNKNOWN_TIME if start_us is None else start_us + times_us
        return times_us
