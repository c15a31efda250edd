"""An incident as users see it: a track summed up, with its perimeter and its state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely

from ground_tools.incidents.planes import Planes, valid
from ground_tools.incidents.shapes import gathered, perimeters
from ground_tools.incidents.sightings import SPAN_LINKS, Sighting, Source, all_glint, best_tier, total
from ground_tools.incidents.tracks import Track, Visit
from ground_tools.incidents.watch import SEEN


class Status(NamedTuple):
    """What the latest pass over a track made of it."""

    look: str
    look_s: float | None
    ended_s: float | None


@dataclass(frozen=True, slots=True, eq=False)
class Incident:
    """A fire or a burn scar, followed from pass to pass. Times are POSIX. Whatever is unknown is None."""

    id: str
    label: str  # "fire" or "scar"
    state: str  # "new", "ongoing", "not seen" or "not examined"
    state_s: float | None  # the time of the pass that gave the state
    first_seen_s: float | None
    last_seen_s: float | None
    ended_s: float | None
    passes: int  # that saw it
    alerts: int
    standing: bool
    tier: str | None  # the best of its alerts'
    confirmed: bool  # the network saw it, and not only the gate
    glint: bool | None  # every one of its alerts may be the sun's reflection
    latitude: float | None  # of its largest alert when last seen
    longitude: float | None
    perimeter: shapely.Geometry | None  # round all its sightings; longitudes run past 180 if it straddles that line
    area_ha: float | None  # within the perimeter
    growth_ha: float | None  # that its last sighting added
    footprint_ha: float | None  # of its pixels when last seen
    power_mw: float | None  # when last seen
    peak_power_mw: float | None
    merged_into: str | None
    merged_from: tuple[str, ...]
    simulated: bool
    last_pass: str  # the name of the pass that last saw it
    track: Track = field(repr=False)


def sum_up(tracks: Sequence[Track], statuses: Sequence[Status]) -> list[Incident]:
    histories = [_history(track) for track in tracks]
    shapes, areas_ha = _perimeters([[each for visit in visits for each in visit] for visits in histories])
    earlier_ha = _perimeters([[each for visit in visits[:-1] for each in visit] for visits in histories])[1]
    return [_incident(*each) for each in zip(tracks, statuses, histories, shapes, areas_ha, earlier_ha, strict=True)]


def visit_total(sightings: Sequence[Sighting], value: Callable[[Sighting], float | None]) -> float | None:
    """Returns a sum over the sightings of one pass. If that pass was flown several times, it is the greatest."""
    flights: dict[Source, list[float | None]] = {}
    for sighting in sightings:
        flights.setdefault(sighting.source, []).append(value(sighting))
    return max((each for each in map(total, flights.values()) if each is not None), default=None)


def _history(track: Track) -> list[list[Sighting]]:
    """Returns the sightings of each pass that saw a track, in order. Only a survivor counts those that it absorbed."""
    visits: list[Visit] = track.visits
    if not track.merged_into:
        visits = sorted((visit for each in track.family() for visit in each.visits), key=lambda v: v.time_s or 0)
    passes: dict[float | None, dict[int, Sighting]] = {}
    for visit in visits:
        passes.setdefault(visit.time_s, {}).update((id(sighting), sighting) for sighting in visit.sightings)
    return [list(sightings.values()) for sightings in passes.values()]


def _perimeters(groups: Sequence[Sequence[Sighting]]) -> tuple[list[shapely.Geometry | None], list[float | None]]:
    """Returns a shape round each group of sightings, and its area in hectares."""
    placed = np.array([number for number, group in enumerate(groups) if group and group[0].shape is not None], int)
    shapes, areas_ha, origins = np.full(len(groups), None, object), np.zeros(len(groups)), np.zeros((2, len(groups)))
    shapes[placed] = [groups[number][0].shape for number in placed]
    origins[:, placed] = np.reshape([groups[number][0].probes[0] for number in placed], (-1, 2)).T
    for label in ("fire", "scar"):
        several = [number for number in placed.tolist() if len(groups[number]) > 1 and groups[number][0].label == label]
        if several:
            shapes[several] = _joined([groups[number] for number in several], origins[:, several])
    areas_ha[placed] = shapely.area(Planes(*origins[:, placed]).flatten(shapes[placed])) / 1e4
    return shapes.tolist(), [
        None if shape is None else area for shape, area in zip(shapes, areas_ha.tolist(), strict=True)
    ]


def _joined(groups: Sequence[Sequence[Sighting]], origins: np.ndarray) -> np.ndarray:
    """Returns a perimeter round each group of fires, or the union of each group of scars."""
    counts = np.array([len(group) for group in groups])
    owner = np.repeat(np.arange(len(groups)), counts)
    flat = Planes(*origins[:, owner]).flatten(np.array([each.shape for group in groups for each in group], object))
    if groups[0][0].label == "scar":
        joined = np.array([shapely.union_all(some) for some in np.split(valid(flat), np.cumsum(counts)[:-1])], object)
    else:
        spans = np.array([SPAN_LINKS * max(sighting.link_m for sighting in group) for group in groups])
        joined = perimeters(gathered(flat, owner), spans)
    return Planes(*origins).restore(joined)


def _incident(
    track: Track,
    status: Status,
    history: list[list[Sighting]],
    perimeter: shapely.Geometry | None,
    area_ha: float | None,
    earlier_ha: float | None,
) -> Incident:
    every, latest = [sighting for sightings in history for sighting in sightings], history[-1]
    lead = max(latest, key=lambda sighting: sighting.footprint_m2 or 0)
    times = [sighting.seen_s for sighting in every if sighting.seen_s is not None]
    powers = [visit_total(sightings, lambda sighting: sighting.power_mw) for sightings in history]
    footprint_m2 = visit_total(latest, lambda sighting: sighting.footprint_m2)
    latitude, longitude = lead.probes[0] if lead.probes else (None, None)
    first_look = len(history) == 1 and not track.merged_into
    return Incident(
        id=track.id,
        label=lead.label,
        state=status.look if status.look != SEEN else "new" if first_look else "ongoing",
        state_s=status.look_s,
        first_seen_s=min(times, default=None),
        last_seen_s=max(times, default=None),
        ended_s=status.ended_s,
        passes=len(history),
        alerts=sum(len(sighting.alerts) for sighting in every),
        standing=track.visits[-1].standing and not track.merged_into,
        tier=best_tier(sighting.tier for sighting in every),
        confirmed=any(sighting.confirmed for sighting in every),
        glint=all_glint(every),
        latitude=latitude,
        longitude=longitude,
        perimeter=perimeter,
        area_ha=area_ha,
        growth_ha=None if area_ha is None or earlier_ha is None else max(area_ha - earlier_ha, 0),
        footprint_ha=footprint_m2 and footprint_m2 / 1e4,
        power_mw=powers[-1],
        peak_power_mw=max((power for power in powers if power is not None), default=None),
        merged_into=track.merged_into.id if track.merged_into else None,
        merged_from=tuple(absorbed.id for visit in track.visits for absorbed in visit.absorbed),
        simulated=lead.source.simulated,
        last_pass=lead.source.name,
        track=track,
    )
