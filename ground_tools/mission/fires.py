"""Seeded fires, and what becomes of each. Every chance is drawn from the seed alone, so all designs meet the same."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flightsw.geolocation import unit_vectors
from ground_tools.mission import growth
from ground_tools.mission.regions import outline, points_within
from ground_tools.mission.scenario import Fires, Scenario
from ground_tools.simulate.optical.landscape import Window
from ground_tools.sizing.sensitivity import Sensitivity

#: From ignition to receipt.
PARTS = ("growth", "overpass", "cloud", "processing", "link")
#: How far a fire got: the first that no look at it got past, or else the last.
FATES = ("not_imaged", "too_small", "cloud", "shed", "not_delivered", "alerted")
#: A region's revisit is that of this many points in it.
_REVISIT_POINTS = 100


@dataclass(frozen=True)
class Sites:
    """The fires, followed by the points at which revisit is measured."""

    places: list[str]  # the targets and regions
    place: np.ndarray  # of each site, as an index of those
    ups: np.ndarray
    ignited_s: np.ndarray  # of each fire, as are the next two
    difficulty: np.ndarray  # a look finds it once the probability of finding such a fire is above this
    weather: np.ndarray  # where it starts in a spell of clear or cloudy sky, as a share of one

    @classmethod
    def draw(cls, scenario: Scenario) -> Sites:
        """Deals the fires to the places in turn."""
        targets, regions = scenario.imaging.targets, scenario.imaging.regions
        places = [*targets, *regions]
        count = scenario.fires.count if places else 0
        points = np.repeat(np.arange(len(places)), [1] * len(targets) + [_REVISIT_POINTS] * len(regions))
        place = np.append(np.resize(np.arange(len(places)), count), points).astype(int)
        draws = np.random.default_rng(scenario.fires.seed).random((count, 6))
        where = np.vstack([draws[:, 3:], np.random.default_rng(0).random((len(points), 3))])
        ups = np.zeros((len(place), 3))
        for number, name in enumerate(places):
            if name in targets:
                ups[place == number] = unit_vectors(np.array(targets[name].latitude), np.array(targets[name].longitude))
            else:
                ups[place == number] = points_within(outline(regions[name], name), where[place == number])
        return cls(places, place, ups, 3600 * scenario.ignition_hours * draws[:, 0], draws[:, 1], draws[:, 2])

    @property
    def fires(self) -> int:
        return len(self.ignited_s)


@dataclass(frozen=True)
class Outcomes:
    """Arrays with an entry for each fire. Those of one that was never alerted mean nothing, but for the first two."""

    fate: np.ndarray  # an index of FATES
    total_s: np.ndarray  # infinite if it was never alerted
    parts_s: np.ndarray  # a column for each of PARTS
    look: np.ndarray  # the one whose alert came first
    flaming_m2: np.ndarray  # at that look


def follow(fires: Fires, sites: Sites, looks: np.ndarray, sensitivity: Sensitivity) -> Outcomes:
    looks = looks[looks["place"] < sites.fires]
    looks = looks[looks["time_s"] > sites.ignited_s[looks["place"]]]
    fire, age_s = looks["place"], looks["time_s"] - sites.ignited_s[looks["place"]]
    rank = (sites.difficulty[fire] * len(sensitivity.day_m2)).astype(int)
    least_m2 = np.where(looks["daylight"], sensitivity.day_m2[rank], sensitivity.night_m2[rank])
    large = growth.apparent_m2(fires, age_s, sensitivity.pixel_size_m, looks["stretch"]) >= least_m2
    chance = Window(fires.seed, 0, 0).random
    clear = chance("cloud", fire, age_s / (3600 * fires.cloud_hours) + sites.weather[fire]) >= fires.cloud_share
    examined, delivered = (chance(name, fire, looks["time_s"]) < looks[name] for name in ("examined", "delivered"))
    passed = np.logical_and.accumulate([large, clear, examined, delivered & np.isfinite(looks["received_s"])])
    fate = np.zeros(sites.fires, int)
    np.maximum.at(fate, fire, 1 + passed.sum(0))

    alerts = np.flatnonzero(passed[-1])
    alerts = alerts[np.argsort(looks["received_s"][alerts], kind="stable")]
    alerted, firsts = np.unique(fire[alerts], return_index=True)
    best = alerts[firsts]
    first_hidden_s, hidden = np.full(sites.fires, np.inf), large & ~clear
    np.minimum.at(first_hidden_s, fire[hidden], age_s[hidden])
    seen_s, look = np.minimum(first_hidden_s[alerted], age_s[best]), looks[best]  # had there been no cloud
    growth_s = growth.age_when_found_s(fires, least_m2[best], sensitivity.pixel_size_m, look["stretch"], seen_s)
    waits_s = (look["made_s"] - look["time_s"], look["received_s"] - look["made_s"])

    def of_all(values: np.ndarray) -> np.ndarray:
        filled = np.zeros((sites.fires, *values.shape[1:]), values.dtype)
        filled[alerted] = values
        return filled

    parts_s = of_all(np.column_stack([growth_s, seen_s - growth_s, age_s[best] - seen_s, *waits_s]))
    total_s = np.where(fate == FATES.index("alerted"), parts_s.sum(1), np.inf)
    return Outcomes(fate, total_s, parts_s, of_all(look), of_all(growth.flaming_m2(fires, age_s[best])))


def revisit_gaps_s(sites: Sites, looks: np.ndarray, span_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the mean gap, the longest gap and the number of looks at each point of revisit.

    The mission is taken to repeat, so its last gap joins its first. A point that was never seen has one, of all of it.
    """
    looks, count = looks[looks["place"] >= sites.fires], len(sites.place) - sites.fires
    order = np.lexsort((looks["time_s"], looks["place"]))
    point, time_s = looks["place"][order] - sites.fires, looks["time_s"][order]
    seen, firsts, counts = np.unique(point, return_index=True, return_counts=True)
    gaps_s = np.diff(time_s, prepend=0)
    gaps_s[firsts] = time_s[firsts] + span_s - time_s[firsts + counts - 1]
    longest_s, visits = np.full(count, span_s), np.bincount(point, minlength=count)
    longest_s[seen] = np.maximum.reduceat(gaps_s, firsts)
    return span_s / np.maximum(visits, 1), longest_s, visits
