"""Turns passes, taken one at a time, into incidents."""

from __future__ import annotations

from ground_tools.decode import DecodedPass
from ground_tools.incidents.incident import Incident, Status, sum_up
from ground_tools.incidents.sightings import Source, find_sightings
from ground_tools.incidents.tracks import Linker, Track, Visit
from ground_tools.incidents.watch import SEEN


class Tracker:
    """Takes passes in order of acquisition, and keeps none of them. Simulated ones never join real ones."""

    def __init__(self) -> None:
        self._linkers = {(label, simulated): Linker(label) for simulated in (False, True) for label in ("fire", "scar")}
        self._loose: list[Track] = []  # with no time or no position, so that no other pass can join them

    def add(self, decoded: DecodedPass) -> list[str]:
        """Returns the id of the incident that each of the pass's alerts has joined."""
        source, sightings = Source.of(decoded), find_sightings(decoded)
        loose = [sighting for sighting in sightings if source.start_s is None or sighting.shape is None]
        joined = [(sighting, Track(0, [Visit(source.start_s, [sighting])])) for sighting in loose]
        self._loose += [track for _, track in joined]
        for (label, simulated), linker in self._linkers.items():
            if source.start_s is not None and simulated == source.simulated:
                chosen = [sighting for sighting in sightings if sighting.label == label and sighting.shape is not None]
                if chosen or linker.tracks:
                    joined += zip(chosen, linker.add(decoded, chosen, source.start_s), strict=True)
        ids = {number: track.id for sighting, track in joined for number in sighting.alerts}
        return [ids[number] for number in range(len(decoded.alerts))]

    def incidents(self) -> list[Incident]:
        """Returns the fires and then the scars, each in the order that they were first seen."""
        tracks, statuses = list(self._loose), [Status(SEEN, track.visits[0].time_s, None) for track in self._loose]
        for linker in self._linkers.values():
            for track in linker.tracks:
                number = track.survivor().number
                ends_s = linker.watch.ends_s(number)
                ended_s = ends_s if ends_s <= linker.now_s else None
                statuses.append(Status(*linker.watch.last_look(number, linker.now_s), ended_s))
            tracks += linker.tracks
        return sorted(sum_up(tracks, statuses), key=lambda each: (each.label, each.track.visits[0].time_s or 0))
