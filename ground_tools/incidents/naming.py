"""Gives incidents the ids that they had before, whatever has been learnt of their past since.

An id is tied to one pixel of one pass, and belongs to whichever incident holds that pixel.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

from ground_tools.incidents.incident import Incident, Status, sum_up
from ground_tools.incidents.issued import Entry
from ground_tools.incidents.sightings import Sighting
from ground_tools.incidents.tracks import Track, Visit

Holder = tuple[Track, Sighting]


def find_holders(incidents: Sequence[Incident], entries: Mapping[str, Entry]) -> dict[str, Holder]:
    """Returns the track and the sighting that hold each id's pixel, for the ids whose passes are still there."""
    passes = {entry.anchor[:3] for entry in entries.values()}
    exact: dict[tuple, Holder] = {}
    by_pass: dict[tuple, list[Holder]] = {}
    # A standing source shares a sighting with the later track that it absorbed, and the pixel is that one's.
    for track in sorted((incident.track for incident in incidents), key=lambda track: -track.number):
        for sighting in (sighting for visit in track.visits for sighting in visit.sightings):
            if sighting.anchor[:3] in passes:
                exact.setdefault(sighting.anchor, (track, sighting))
                by_pass.setdefault(sighting.anchor[:3], []).append((track, sighting))
    holders = {}
    for name, entry in entries.items():
        holding = (each for each in by_pass.get(entry.anchor[:3], ()) if each[1].holds(*entry.anchor[3:]))
        if holder := exact.get(entry.anchor) or next(holding, None):
            holders[name] = holder
    return holders


def named(incidents: Sequence[Incident], entries: dict[str, Entry]) -> list[Incident]:
    """Returns the incidents under their lasting ids, and brings `entries` up to date.

    Where two ids prove to be of one incident, the older goes on, and the other follows it in the list as merged.
    """
    holders = find_holders(incidents, entries)
    ids: dict[Track, list[str]] = {}
    for name, (track, _) in holders.items():
        ids.setdefault(track, []).append(name)
    for name, (track, _) in holders.items():
        if not entries[name].merged and (survivor := track.survivor()) not in ids:  # a late pass saw it begin
            ids[survivor], entries[name].anchor = [name], survivor.visits[0].sightings[0].anchor
            ids[track].remove(name)
    taken = set(holders)
    for incident in incidents:
        track = incident.track
        if not ids.get(track):
            choices = itertools.chain([track.first_id], (f"{track.first_id}-{count}" for count in itertools.count(2)))
            name, anchor = next(name for name in choices if name not in taken), track.visits[0].sightings[0].anchor
            entries.setdefault(name, Entry(anchor)).anchor = anchor
            ids[track] = [name]
            taken.add(name)
        track.name = ids[track][0]

    result = []
    for incident in incidents:
        result.append(_renamed(incident, ids[incident.track][1:]))
        result += [_twin(incident, name, holders[name][1]) for name in ids[incident.track][1:]]
    for incident in result:
        entries[incident.id].merged = incident.merged_into is not None
    return result


def _renamed(incident: Incident, twins: Sequence[str]) -> Incident:
    track = incident.track
    merged_from = (*(absorbed.id for visit in track.visits for absorbed in visit.absorbed), *twins)
    names = {"id": track.id, "merged_into": track.merged_into and track.merged_into.id, "merged_from": merged_from}
    same = all(getattr(incident, key) == value for key, value in names.items())
    return incident if same else dataclasses.replace(incident, **names)  # type: ignore[arg-type]


def _twin(incident: Incident, name: str, sighting: Sighting) -> Incident:
    """Returns an id that was given to a part of the incident, as the sighting that it was given for."""
    time_s = sighting.source.start_s
    track = Track(0, [Visit(time_s, [sighting])], merged_into=incident.track, merged_s=time_s, name=name)
    (twin,) = sum_up([track], [Status(incident.state, incident.state_s, incident.ended_s)])
    return dataclasses.replace(twin, state="ongoing") if twin.state == "new" else twin
