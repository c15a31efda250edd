"""Reads each pass's map under the open incidents that it did not see, which gives their states and their ends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from flightsw.geolocation import unit_vectors
from flightsw.protocol.packets import Ground
from ground_tools.decode import DecodedPass

DAY_S = 86_400.0
#: An incident whose ground was last seen clear ends this long after its last sighting.
QUIET_S = 5 * DAY_S
#: Any other ends once no pass has covered it for this much longer.
UNWATCHED_S = 20 * DAY_S
#: A sighting this much older than the latest pass no longer says what is burning.
STALE_S = DAY_S / 2
SEEN, NOT_SEEN, NOT_EXAMINED = "seen", "not seen", "not examined"
_LOOKS = (SEEN, NOT_SEEN, NOT_EXAMINED)
_STATUS = np.dtype([("seen_s", "f8"), ("look_s", "f8"), ("ends_s", "f8"), ("look", "u1"), ("lasts", "?")])
#: The ground on which an incident of each class is known to be absent.
_ABSENT = {"fire": (Ground.CLEAR, Ground.SCAR), "scar": (Ground.CLEAR,)}


class Watch:
    """Follows tracks of one class by number. A probe is a position at which a track was last seen."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._status = np.zeros(0, _STATUS)
        self._probes = np.zeros((0, 5))  # latitude, longitude and the direction from the Earth's centre
        self._owners = np.zeros(0, int)

    def ends_s(self, track: int) -> float:
        return float(self._status["ends_s"][track])

    def last_look(self, track: int, now_s: float) -> tuple[str, float]:
        """Returns what the latest pass over a track made of it, and when."""
        look, look_s = _LOOKS[self._status["look"][track]], float(self._status["look_s"][track])
        return (NOT_EXAMINED, now_s) if look == SEEN and now_s - look_s > STALE_S else (look, look_s)

    def saw(self, probes: Mapping[int, Sequence[tuple[float, float]]], lasting: Sequence[int], now_s: float) -> None:
        """Records the tracks that a pass saw. Those in `lasting` never end."""
        tracks = np.array(list(probes), int)
        if tracks.max(initial=-1) >= len(self._status):
            self._status = np.concatenate([self._status, np.zeros(2 * tracks.max() + 1 - len(self._status), _STATUS)])
        self._status[tracks] = (now_s, now_s, now_s + QUIET_S + UNWATCHED_S, _LOOKS.index(SEEN), False)
        self._status[list(lasting)] = (now_s, now_s, np.inf, _LOOKS.index(SEEN), True)
        kept = ~np.isin(self._owners, tracks, kind="table") & (self._status["ends_s"][self._owners] > now_s)
        positions = np.array([position for some in probes.values() for position in some]).reshape(-1, 2)
        self._probes = np.concatenate([self._probes[kept], np.hstack([positions, unit_vectors(*positions.T)])])
        self._owners = np.concatenate([self._owners[kept], tracks.repeat([len(some) for some in probes.values()])])

    def look(self, decoded: DecodedPass, now_s: float) -> None:
        """Judges each track that lies under a pass and was last seen before it."""
        if self._label == "scar" and not decoded.scars_assessed:
            return
        probes, ground = self._ground_under(decoded, now_s)
        tracks, index = np.unique(self._owners[probes], return_inverse=True)
        needed = np.bincount(self._owners, minlength=len(self._status))[tracks]
        absent = np.isin(ground, _ABSENT[self._label])
        clear = np.bincount(index, absent) == needed
        examined = np.bincount(index, absent | (ground == Ground.NO_FIRE_SEEN)) == needed

        status = self._status[tracks]
        status["look"] = np.where(examined, _LOOKS.index(NOT_SEEN), _LOOKS.index(NOT_EXAMINED))
        status["look_s"] = now_s
        # Ground that may have been under cloud neither ends a track nor keeps it open.
        ends_s = np.where(examined, status["ends_s"], np.maximum(status["ends_s"], now_s + UNWATCHED_S))
        status["ends_s"] = np.where(clear & ~status["lasts"], np.maximum(status["seen_s"] + QUIET_S, now_s), ends_s)
        self._status[tracks] = status

    def _ground_under(self, decoded: DecodedPass, now_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the numbers of the probes that lie on a pass's map, and the map's values there."""
        ground, waiting = decoded.map, np.flatnonzero(self._status["seen_s"][self._owners] < now_s)
        if not len(waiting) or not (locator := decoded.locator):
            return waiting[:0], np.zeros(0, np.uint8)
        marks = np.meshgrid(np.linspace(-0.5, ground.lines - 0.5, 5), np.linspace(-0.5, ground.width - 0.5, 5))
        with np.errstate(invalid="ignore"):
            directions = unit_vectors(*locator.locate(marks[0].ravel(), marks[1].ravel()))
        if np.isfinite(directions).all():  # or else part of the map looks past the Earth
            middle = directions[len(directions) // 2]
            radius = 1.2 * np.arccos((directions @ middle).min().clip(-1, 1)) + 1e-6
            waiting = waiting[(self._probes[:, 2:] @ middle)[waiting] >= np.cos(min(radius, np.pi))]
        lines, columns = np.rint(locator.pixels(*self._probes[waiting, :2].T))
        inside = (lines >= 0) & (lines < ground.lines) & (columns >= 0) & (columns < ground.width)
        return waiting[inside], ground.at((lines[inside] * ground.width + columns[inside]).astype(np.int64))
