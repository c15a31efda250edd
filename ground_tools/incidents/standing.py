"""Tells a source that stays put, such as a flare, a steelworks or a volcano, from a fire that spreads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ground_tools.incidents.neighbours import Place
from ground_tools.incidents.watch import DAY_S

#: A standing source has stayed put in this many passes, over at least this long.
STANDING_PASSES, STANDING_S = 5, 5 * DAY_S
#: A source that goes out and lights again within this long is the same one.
RETURN_S = 90 * DAY_S
#: The farthest that a standing source reaches from its middle, beyond the tolerance.
MAX_REACH_M = 1000.0
MIN_TOLERANCE_M, TOLERANCE_PIXELS = 100.0, 1.5
#: After this many passes running in which it has strayed, the count starts again from where it now is.
_MAX_STRAYS = 3


@dataclass(slots=True)
class Spot:
    """The place where a fire has stayed: the mean of its middles and of its reaches from them."""

    latitude: float
    longitude: float
    reach_m: float
    first_s: float
    last_s: float
    passes: int = 1
    strays: int = 0
    spreading: bool = False  # the latest pass saw it well beyond the spot
    radius_m: float = 0.0  # which holds every sighting that stayed put

    @classmethod
    def at(cls, places: Sequence[Place], now_s: float) -> Spot:
        latitude, longitude = places[0].sighting.probes[0]
        east, north, reach_m = _middle_and_reach(places, latitude, longitude)
        latitude, longitude = latitude + north / places[0].north_m, longitude + east / places[0].east_m
        return cls(latitude, longitude, reach_m, now_s, now_s, spreading=reach_m > MAX_REACH_M + _tolerance_m(places))

    @property
    def standing(self) -> bool:
        return self.passes >= STANDING_PASSES and self.last_s - self.first_s >= STANDING_S and not self.spreading

    def holds(self, places: Sequence[Place]) -> bool:
        """Returns whether what a pass saw lies at this spot and is no larger."""
        east, north, reach_m = _middle_and_reach(places, self.latitude, self.longitude)
        return math.hypot(east, north) + reach_m <= min(self.reach_m, MAX_REACH_M) + _tolerance_m(places)

    def after(self, places: Sequence[Place], now_s: float) -> Spot:
        """Returns the spot once a later pass has seen the fire: this one, or a new one if the fire has left it."""
        east, north, reach_m = _middle_and_reach(places, self.latitude, self.longitude)
        farthest_m, limit_m = math.hypot(east, north) + reach_m, min(self.reach_m, MAX_REACH_M)
        self.spreading = farthest_m > limit_m + 2 * _tolerance_m(places)
        if not self.holds(places):
            self.strays += 1
            return self if self.strays < min(_MAX_STRAYS, self.passes) else Spot.at(places, now_s)
        self.passes, self.strays, self.last_s = self.passes + 1, 0, now_s
        self.latitude += north / places[0].north_m / self.passes
        self.longitude += east / places[0].east_m / self.passes
        self.reach_m += (reach_m - self.reach_m) / self.passes
        self.radius_m = max(self.radius_m, farthest_m)
        return self


def _tolerance_m(places: Sequence[Place]) -> float:
    sighting = places[0].sighting
    return max(MIN_TOLERANCE_M, TOLERANCE_PIXELS * sighting.pixel_m, 2 * sighting.uncertainty_m)


def _middle_and_reach(places: Sequence[Place], latitude: float, longitude: float) -> tuple[float, float, float]:
    """Returns the middle of the box round some sightings, in metres east and north, and half its diagonal."""
    wests, souths, easts, norths = zip(*(place.offset_m(latitude, longitude) for place in places), strict=True)
    west, south, east, north = min(wests), min(souths), max(easts), max(norths)
    return (west + east) / 2, (south + north) / 2, math.hypot(east - west, north - south) / 2
