"""Links the sightings of pass after pass into tracks, which are the histories of incidents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ground_tools.decode import DecodedPass
from ground_tools.decode.alerts import merge_pairs
from ground_tools.incidents.neighbours import Neighbours, Place, places_of
from ground_tools.incidents.sightings import Sighting
from ground_tools.incidents.standing import RETURN_S, Spot
from ground_tools.incidents.watch import NOT_SEEN, Watch


@dataclass(slots=True, eq=False)
class Visit:
    """What one pass saw of a track. Several flights of one pass make one visit."""

    time_s: float | None
    sightings: list[Sighting]
    absorbed: list[Track] = field(default_factory=list)
    standing: bool = False
    seen_out_s: float | None = None  # when the track had ended on clear ground, if this visit revives it


@dataclass(slots=True, eq=False)
class Track:
    number: int
    visits: list[Visit]
    spot: Spot | None = None
    forerunner: Track | None = None  # an ended track at the same spot, which it joins if the spot proves standing
    merged_into: Track | None = None
    merged_s: float | None = None
    name: str = ""  # the id that a folder has given it

    @property
    def id(self) -> str:
        return self.name or self.first_id

    @property
    def first_id(self) -> str:
        """The id that its first sighting suggests."""
        return self.visits[0].sightings[0].id

    def survivor(self) -> Track:
        track = self
        while track.merged_into:
            track = track.merged_into
        return track

    def family(self) -> Iterator[Track]:
        """Yields this track and every one that was merged into it, however indirectly."""
        waiting = [self]
        while waiting:
            yield (track := waiting.pop())
            waiting += [absorbed for visit in track.visits for absorbed in visit.absorbed]


class Linker:
    """The tracks of one class. It takes passes in order of time, and only sightings that have a shape."""

    def __init__(self, label: str) -> None:
        self.tracks: list[Track] = []
        self.watch = Watch(label)
        self.now_s = -np.inf
        self._label, self._neighbours = label, Neighbours()

    def add(self, decoded: DecodedPass, sightings: Sequence[Sighting], time_s: float) -> list[Track]:
        """Returns the track that each sighting has joined."""
        self.now_s = max(self.now_s, time_s)
        places = places_of(sightings)
        nearby = [self._tracks_near(place) for place in places]
        probes: dict[int, list[tuple[float, float]]] = {}
        lasting = []
        for members in self._joined(nearby):
            found = sorted({track.number for member in members for track in nearby[member]})
            track = self._visit([places[member] for member in members], [self.tracks[number] for number in found])
            probes[track.number] = [probe for member in members for probe in sightings[member].probes]
            lasting += [track.number] * track.visits[-1].standing
        for place in places:
            self._neighbours.add(place)
        self.watch.saw(probes, lasting, self.now_s)
        self.watch.look(decoded, self.now_s)
        return [self.tracks[place.track].survivor() for place in places]

    def _tracks_near(self, place: Place) -> list[Track]:
        """Returns the tracks within a link that are open, or that ended so lately that their spot may be standing."""
        found: dict[int, Track] = {}
        link_m = place.sighting.link_m
        for other in self._neighbours.near(place, link_m):
            track = self.tracks[other.track].survivor()
            other.track = track.number
            if track.number not in found and self._ended_s(track) < RETURN_S and place.within(other, link_m):
                found[track.number] = track
        return list(found.values())

    def _ended_s(self, track: Track) -> float:
        """Returns how long ago a track ended, which is negative while it is open."""
        return self.now_s - self.watch.ends_s(track.number)

    def _joined(self, nearby: Sequence[Sequence[Track]]) -> list[list[int]]:
        """Returns groups of the sightings' numbers, in which open tracks tie one sighting to another."""
        firsts: dict[int, int] = {}
        pairs = [
            (firsts.setdefault(track.number, member), member)
            for member, tracks in enumerate(nearby)
            for track in tracks
            if self._ended_s(track) < 0
        ]
        groups: dict[int, list[int]] = {}
        for member, root in enumerate(merge_pairs(len(nearby), *np.array(pairs, int).reshape(-1, 2).T).tolist()):
            groups.setdefault(root, []).append(member)
        return list(groups.values())

    def _visit(self, places: Sequence[Place], nearby: Sequence[Track]) -> Track:
        """Adds sightings to the oldest open track nearby, which absorbs the others, or else to a new track."""
        visit = Visit(self.now_s, [place.sighting for place in places])
        open_tracks = [track for track in nearby if self._ended_s(track) < 0 and not track.merged_into]
        track = open_tracks[0] if open_tracks else self._new_track(places, nearby)
        visit.absorbed += open_tracks[1:]
        if track.visits and track.visits[-1].time_s == self.now_s:
            earlier = track.visits.pop()
            visit = Visit(self.now_s, earlier.sightings + visit.sightings, earlier.absorbed + visit.absorbed)
        elif self._label == "fire":
            spot = track.spot.after(places, self.now_s) if track.spot else Spot.at(places, self.now_s)
            track.spot, track.forerunner = spot, track.forerunner if spot is track.spot else None
        visit.standing = bool(track.spot and track.spot.standing)
        self._record(track, visit)
        while visit.standing and (older := track.forerunner):
            seen_out = self.watch.last_look(older.number, self.now_s)[0] == NOT_SEEN
            seen_out_s = self.watch.ends_s(older.number) if seen_out else None
            self._record(older, Visit(self.now_s, visit.sightings, [track], True, seen_out_s))
            older.spot, track = track.spot, older
        for place in places:
            place.track = track.number
        return track

    def _new_track(self, places: Sequence[Place], ended: Sequence[Track]) -> Track:
        """Begins a track. It takes over the spot of the latest ended one that lay exactly here."""
        track = Track(len(self.tracks), [])
        self.tracks.append(track)
        for older in reversed(ended):
            if older.spot and not older.merged_into and older.spot.holds(places):
                track.forerunner, track.spot, older.spot = older, older.spot, None
                break
        return track

    def _record(self, track: Track, visit: Visit) -> None:
        track.visits.append(visit)
        for absorbed in visit.absorbed:
            absorbed.merged_into, absorbed.merged_s = track, self.now_s
