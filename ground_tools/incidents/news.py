"""What there is to tell of a fire: each sighting, and then its merging or its end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ground_tools.incidents.incident import Incident
from ground_tools.incidents.tracks import Visit
from ground_tools.incidents.watch import NOT_SEEN

_SEEN_OUT = "Fire no longer seen"


class News(NamedTuple):
    """Its area and figures are those of `visit`."""

    time_s: float
    visit: Visit
    passes: int  # that had seen it by then
    headline: str
    current: bool  # the incident was burning under this id at that time
    others: list[str]  # the ids of incidents that it merged with


def has_news(incident: Incident) -> bool:
    """A scar, or a fire with no time or no position, has none."""
    return incident.label == "fire" and None not in (incident.state_s, incident.latitude)


def news_of(incident: Incident) -> Iterator[News]:
    track = incident.track
    for number, visit in enumerate(track.visits):
        if visit.seen_out_s is not None:
            yield News(visit.seen_out_s, track.visits[number - 1], number, _SEEN_OUT, False, [])
        headline = ("Standing heat source" if visit.standing else "Fire") + (" seen again" if number else " detected")
        yield News(visit.time_s or 0, visit, number + 1, headline, True, [each.id for each in visit.absorbed])
    passes, survivor = len(track.visits), incident.merged_into
    if survivor:
        yield News(track.merged_s or 0, visit, passes, f"Merged into {survivor}", False, [survivor])
    elif incident.ended_s is not None and incident.state == NOT_SEEN:
        yield News(incident.ended_s, visit, passes, _SEEN_OUT, False, [])
