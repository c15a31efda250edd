"""Writes each fire's messages in the Common Alerting Protocol, version 1.2: an alert, and then its updates."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ground_tools.incidents.incident import Incident, visit_total
from ground_tools.incidents.shapes import for_export
from ground_tools.incidents.sightings import best_tier
from ground_tools.incidents.tracks import Visit
from ground_tools.incidents.watch import NOT_SEEN
from ground_tools.text import xml_text

SENDER = "flightsw"
_MESSAGE = """<?xml version="1.0" encoding="UTF-8"?>
<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
  <identifier>{identifier}</identifier>
  <sender>{sender}</sender>
  <sent>{sent}</sent>
  <status>{status}</status>
  <msgType>{kind}</msgType>
  <scope>Public</scope>{references}
  <incidents>{incidents}</incidents>
  <info>
    <category>Fire</category>
    <event>{event}</event>
    <urgency>{urgency}</urgency>
    <severity>Unknown</severity>
    <certainty>{certainty}</certainty>
    <headline>{headline}</headline>
    <description>{description}</description>{parameters}
    <area>
      <areaDesc>{place}</areaDesc>{polygons}
    </area>
  </info>
</alert>
"""
_SEEN_OUT = "Fire no longer seen"
_PARAMETER = "\n    <parameter><valueName>{}</valueName><value>{}</value></parameter>"


class _News(NamedTuple):
    """What a message tells. Its area and figures are those of `visit`."""

    time_s: float
    visit: Visit
    headline: str
    current: bool  # the incident was burning under this id at that time
    others: list[str]  # the ids of incidents that it merged with


def cap_messages(incidents: Sequence[Incident]) -> Iterator[tuple[str, str]]:
    """Yields each message's identifier and text. A fire with no time or no position has none.

    A message holds only what was known at its pass, so later passes add messages and change none.
    """
    fires = [each for each in incidents if each.label == "fire" and None not in (each.state_s, each.latitude)]
    sightings = [sighting for each in fires for visit in each.track.visits for sighting in visit.sightings]
    polygons = dict(zip(map(id, sightings), _polygons([sighting.shape for sighting in sightings]), strict=True))
    for incident in fires:
        earlier: list[str] = []
        for number, news in enumerate(_news(incident), 1):
            identifier = f"{SENDER}-{incident.id}-{number:04}"
            sent = time.strftime("%Y-%m-%dT%H:%M:%S-00:00", time.gmtime(news.time_s))
            area = "".join(polygons[id(sighting)] for sighting in news.visit.sightings)
            yield identifier, _message(incident, news, identifier, sent, " ".join(earlier), area)
            earlier = [*earlier[:1], f"{SENDER},{identifier},{sent}"]


def _news(incident: Incident) -> Iterator[_News]:
    track = incident.track
    for number, visit in enumerate(track.visits):
        if visit.seen_out_s is not None:
            yield _News(visit.seen_out_s, track.visits[number - 1], _SEEN_OUT, False, [])
        absorbed = [each.id for each in visit.absorbed]
        headline = "Standing heat source" if visit.standing else "Fire"
        headline += " seen again" if number else " detected"
        yield _News(visit.time_s or 0, visit, headline, True, absorbed)
    if incident.merged_into:
        yield _News(track.merged_s or 0, visit, f"Merged into {incident.merged_into}", False, [incident.merged_into])
    elif incident.ended_s is not None and incident.state == NOT_SEEN:
        yield _News(incident.ended_s, visit, _SEEN_OUT, False, [])


def _message(incident: Incident, news: _News, identifier: str, sent: str, references: str, polygons: str) -> str:
    sightings = news.visit.sightings
    lead = max(sightings, key=lambda sighting: sighting.footprint_m2 or 0)
    (latitude, longitude), tier = lead.probes[0], best_tier(sighting.tier for sighting in sightings)
    place = f"{abs(latitude):.4f} {'NS'[latitude < 0]}, {abs(longitude):.4f} {'EW'[longitude < 0]}"
    footprint_m2 = visit_total(sightings, lambda sighting: sighting.footprint_m2)
    power_mw = visit_total(sightings, lambda sighting: sighting.power_mw)
    parameters = {
        "tier": tier,
        "standing": str(news.visit.standing).lower(),
        "confirmed": str(any(sighting.confirmed for sighting in sightings)).lower(),
        "footprint_ha": footprint_m2 and round(footprint_m2 / 1e4, 4),
        "frp_mw": power_mw and round(power_mw, 4),
    }
    seen = "Detected automatically" if news.current else "Last detected"
    return _MESSAGE.format(
        identifier=identifier,
        sender=SENDER,
        sent=sent,
        status="Test" if incident.simulated else "Actual",
        kind="Update" if references else "Alert",
        references=f"\n  <references>{references}</references>" if references else "",
        incidents=" ".join([incident.id, *news.others]),
        event="Standing heat source" if news.visit.standing else "Fire",
        urgency="Past" if not news.current else "Unknown" if news.visit.standing else "Immediate",
        certainty=(tier or "unknown").capitalize(),
        headline=news.headline,
        description=f"{seen} near {place}, in the pass {xml_text(lead.source.name)}.",
        parameters="".join(_PARAMETER.format(name, value) for name, value in parameters.items() if value is not None),
        place=f"Near {place}",
        polygons=polygons,
    )


def _polygons(shapes: Sequence[shapely.Geometry]) -> list[str]:
    """Returns the polygon elements of each shape."""
    parts, owner = shapely.get_parts(for_export(np.array(shapes, object)), return_index=True)
    rings = shapely.get_exterior_ring(parts)
    points = [f"{latitude:.6f},{longitude:.6f}" for longitude, latitude in shapely.get_coordinates(rings).tolist()]
    elements, start = [""] * len(shapes), 0
    for number, stop in zip(owner.tolist(), np.cumsum(shapely.get_num_coordinates(rings)).tolist(), strict=True):
        elements[number] += f"\n      <polygon>{' '.join(points[start:stop])}</polygon>"
        start = stop
    return elements
