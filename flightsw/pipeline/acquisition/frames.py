"""Turns a framing camera's overlapping frames into lines of ground. looks_kernel.py says how looks are combined."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace
from typing import Iterator

import numpy as np
from zlib_ng.zlib_ng import crc32

from flightsw.base.runs import Runs
from flightsw.config.calibration import Calibration
from flightsw.config.sensor import Sensor
from flightsw.passfile import Landing, PassReader, Strip
from flightsw.pipeline.acquisition.adapter import Adapter, Clock, RawStrips
from flightsw.pipeline.acquisition.correction_kernel import correct_frame
from flightsw.pipeline.acquisition.frame_track import ground_length, ground_of, track_of
from flightsw.pipeline.acquisition.looks_kernel import Looks

_KEPT_FRAMES = 4
#: No line goes out until this many frames have shown which elements are faulty.
_OPENING_FRAMES = 3
#: A resumed pass starts this many frames before the first that it needs, to find those elements again.
_WARM_FRAMES = 8


class FrameLines(Adapter):
    """A line that no intact frame saw is lost. So is a frame that repeats an earlier one, as a frozen camera's do."""

    def __init__(self, raw: PassReader, sensor: Sensor, calibration: Calibration | None) -> None:
        super().__init__(raw, sensor, calibration)
        self._track, self._rows = track_of(raw.header, raw.ties), raw.header.strip_lines
        self._required = [raw.header.roles.index(role) for role in sensor.required_bands]
        header, self.ties = ground_of(raw.header, raw.ties, self._track)
        self.header = replace(header, bands=self._bands, strip_lines=sensor.block_lines)
        many_looks = self._rows > (_KEPT_FRAMES + 0.5) * self._track.step_lines
        self._averaged_lines = self._rows + math.ceil(_OPENING_FRAMES * self._track.step_lines) + 1 if many_looks else 0

    @property
    def _working_bytes(self) -> int:
        raw, ground = self._raw.header, self.header
        band_bytes = (2 * _KEPT_FRAMES + 1) * self._rows * raw.width
        band_bytes += (6 * self._averaged_lines + ground.strip_lines) * ground.width
        return len(self._bands) * band_bytes + self._rows * (raw.line_bytes + 2 * raw.width) + self._track.nbytes

    def strips(self, from_line: int = 0, landing: Landing | None = None) -> Iterator[Strip]:
        header, block_lines = self.header, self.header.strip_lines
        start = max(from_line, 0) // block_lines * block_lines
        first_frame = max(math.floor(self._track.centred_on(np.array(start - self._rows / 2))) - _WARM_FRAMES, 0)
        raw, clock = RawStrips(self._raw, first_frame * self._rows, None), Clock(header.line_period_s)
        looks = [self._looks(band.role) for band in self._bands]
        bad, lost = np.zeros((len(looks), block_lines, header.width), np.uint8), np.zeros(block_lines, np.uint8)
        top = line = start
        counts = None
        for seen_to, last in self._add_frames(raw, looks, clock, start):
            while line < min(seen_to, header.lines):
                counts = self._place(top, landing, block_lines) if counts is None else counts
                end = min(seen_to, top + len(counts))
                rows, origins = slice(line - top, end - top), self._track.origins(np.arange(line, end, dtype=float))
                for band, its_looks in enumerate(looks):
                    its_looks.combine(line, origins, counts[rows], band, bad[band, rows], lost[rows])
                line = end
                if line == top + len(counts):
                    yield from self._give(top, counts, lost[: line - top], clock, self._listed(bad[:, : line - top]))
                    top, counts = line, None
            if last and counts is not None:
                yield from self._give(top, counts, lost[: line - top], clock, self._listed(bad[:, : line - top]))
        yield from self._finish(ground_length(self._track, raw.lines // self._rows, self._rows), raw)

    def _add_frames(self, raw: RawStrips, looks: list[Looks], clock: Clock, line: int) -> Iterator[tuple[int, bool]]:
        """Adds each frame to the looks. Before and after, it yields the line that no frame to come will see above."""
        recent: deque[set[tuple[int, int]]] = deque(maxlen=_KEPT_FRAMES)
        added, bottom, compared_at = 0, 0, (-math.inf, 0.0)
        while strip := raw.next():
            number, spare = divmod(strip.first_line, self._rows)
            if spare or len(strip.counts) != self._rows or self._repeats(strip.counts, recent):
                continue
            (top, next_top), (left, _) = (part.tolist() for part in self._track.places(number + np.arange(2.0)))
            if added >= _OPENING_FRAMES:
                line = max(line, math.ceil(top - 0.5))
                yield line, False
            moved = math.hypot(top - compared_at[0], left - compared_at[1]) >= 1
            added, compared_at = added + 1, (top, left) if moved else compared_at
            bottom = max(bottom, math.ceil(top - 0.5) + self._rows)
            clock.note(top, strip.time_us)
            for its_looks, index, band, corrected in zip(looks, self._selection, self._raw_bands, self._bands):
                table, levels = self._table(band.role), (band.saturation, corrected.saturation)
                correct_frame(
                    strip.counts[:, index], table.gain, table.dark, table.lift, *levels, its_looks.next_frame()
                )
                its_looks.add(top, left, moved)
                if self._averaged_lines:
                    lines = np.arange(line, min(bottom, line + self._averaged_lines), dtype=float)
                    its_looks.average(line, self._track.origins(lines))
            if added >= _OPENING_FRAMES:
                line = max(line, min(math.ceil(next_top - 0.5), bottom))
                yield line, False
        yield bottom, True

    def _looks(self, role: str) -> Looks:
        listed = np.broadcast_to(self._table(role).gain == 0, (self._rows, self._raw.header.width))
        return Looks(listed, self.header.width, self._averaged_lines)

    def _repeats(self, frame: np.ndarray, recent: deque[set[tuple[int, int]]]) -> bool:
        planes = ((index, frame[:, index]) for index in self._required)
        checksums = {(index, crc32(np.ascontiguousarray(plane).data)) for index, plane in planes if plane.any()}
        if any(checksums & earlier for earlier in recent):
            return True
        recent.append(checksums)
        return False

    def _listed(self, bad: np.ndarray) -> dict[str, Runs]:
        return {role: Runs.from_mask(mask) for role, mask in zip(self.header.roles, bad) if mask.any()}
