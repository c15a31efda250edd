"""Words a fire's news in the Common Alerting Protocol, version 1.2."""

from __future__ import annotations

import functools
import hashlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from flightsw.base.errors import require, unknown
from ground_tools.incidents.incident import Incident, visit_total
from ground_tools.incidents.news import News
from ground_tools.incidents.shapes import for_export
from ground_tools.incidents.sightings import all_glint, best_tier
from ground_tools.text import xml_text

PREFIX = "flightsw"  # of every identifier
SCOPES = ("Public", "Restricted", "Private")
_MESSAGE = """<?xml version="1.0" encoding="UTF-8"?>
<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
  <identifier>{identifier}</identifier>
  <sender>{sender}</sender>
  <sent>{sent}</sent>
  <status>{status}</status>
  <msgType>{kind}</msgType>
  <scope>{scope}</scope>{audience}{references}
  <incidents>{incidents}</incidents>{info}
</alert>
"""
_BEFORE_EXPIRES = """
  <info>
    <category>Fire</category>
    <event>{event}</event>
    <urgency>{urgency}</urgency>
    <severity>Unknown</severity>
    <certainty>{certainty}</certainty>"""
_AFTER_EXPIRES = """
    <headline>{headline}</headline>
    <description>{description}</description>{parameters}
    <area>
      <areaDesc>Near {place}</areaDesc>{polygons}
    </area>
  </info>"""
_PARAMETER = "\n    <parameter><valueName>{}</valueName><value>{}</value></parameter>"


@dataclass(frozen=True)
class CapSettings:
    sender: str = PREFIX
    scope: str = "Public"
    restriction: str = "For the sender's own recipients only"  # of a Restricted message
    addresses: str = ""  # of a Private message's recipients, with spaces between them
    expires_hours: float = 24.0  # after the pass

    def __post_init__(self) -> None:
        object.__setattr__(self, "scope", self.scope.capitalize())
        if self.scope not in SCOPES:
            raise unknown("scope", self.scope, SCOPES)
        plain = re.fullmatch(r"[^\s,<&>]{1,200}", self.sender) and self.sender.isprintable()
        require(plain, "--sender must be a name such as fires@example.org, with no space, comma, <, > or &")
        require(self.scope != "Private" or self.addresses.strip(), "--scope Private needs --addresses")
        require(self.scope != "Restricted" or self.restriction.strip(), "--scope Restricted needs --restriction")
        require(0.01 <= self.expires_hours <= 24 * 366, "--expires must be 0.01 to 8,784 hours")


class Reference(NamedTuple):
    """A message of some incident. Times are whole POSIX seconds."""

    number: int
    sender: str
    sent_s: int
    expires_s: int | None  # None if it never does


class Content(NamedTuple):
    """What a message says, apart from who sends it and when."""

    status: str
    incidents: str
    before_expires: str = ""  # with no information, it is a cancellation
    after_expires: str = ""

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(self).encode()).hexdigest()[:16]


def identifier(incident_id: str, number: int) -> str:
    return f"{PREFIX}-{incident_id}-{number:04}"


def message(name: str, content: Content, own: Reference, earlier: Sequence[Reference], settings: CapSettings) -> str:
    """Returns a message of the incident `name`, which takes the place of the `earlier` ones."""
    references = " ".join(f"{each.sender},{identifier(name, each.number)},{_time(each.sent_s)}" for each in earlier)
    audience = {"Restricted": "restriction", "Private": "addresses"}.get(settings.scope)
    info = f"{content.before_expires}\n    <expires>{_time(own.expires_s)}</expires>{content.after_expires}"
    return _MESSAGE.format(
        identifier=identifier(name, own.number),
        sender=own.sender,
        sent=_time(own.sent_s),
        status=content.status,
        kind="Alert" if not earlier else "Update" if content.before_expires else "Cancel",
        scope=settings.scope,
        audience=f"\n  <{audience}>{xml_text(getattr(settings, audience))}</{audience}>" if audience else "",
        references=f"\n  <references>{references}</references>" if earlier else "",
        incidents=content.incidents,
        info=info if content.before_expires else "",
    )


def cancellation(name: str) -> Content:
    return Content("Test" if name.startswith("test-") else "Actual", name)


def contents(items: Sequence[tuple[Incident, News]]) -> list[Content]:
    """Returns what the message of each piece of news says."""
    polygons = iter(_polygons([sighting.shape for _, news in items for sighting in news.visit.sightings]))
    return [_content(each, news, "".join(next(polygons) for _ in news.visit.sightings)) for each, news in items]


def _content(incident: Incident, news: News, polygons: str) -> Content:
    sightings, standing = news.visit.sightings, news.visit.standing
    lead = max(sightings, key=lambda sighting: sighting.footprint_m2 or 0)
    (latitude, longitude), tier = lead.probes[0], best_tier(sighting.tier for sighting in sightings)
    place = f"{abs(latitude):.4f} {'NS'[latitude < 0]}, {abs(longitude):.4f} {'EW'[longitude < 0]}"
    footprint_m2 = visit_total(sightings, lambda sighting: sighting.footprint_m2)
    power_mw = visit_total(sightings, lambda sighting: sighting.power_mw)
    parameters = {
        "tier": tier,
        "standing": str(standing).lower(),
        "confirmed": str(any(sighting.confirmed for sighting in sightings)).lower(),
        "glint": {True: "true", False: "false", None: None}[all_glint(sightings)],
        "footprint_ha": footprint_m2 and round(footprint_m2 / 1e4, 4),
        "frp_mw": power_mw and round(power_mw, 4),
        "passes": news.passes,
        "first_seen": _time(int(incident.track.visits[0].time_s or 0)),
        "last_seen": _time(int(news.visit.time_s or 0)),
    }
    seen = "Detected automatically" if news.current else "Last detected"
    before = _BEFORE_EXPIRES.format(
        event="Standing heat source" if standing else "Fire",
        urgency="Past" if not news.current else "Unknown" if standing else "Immediate",
        certainty=(tier or "unknown").capitalize(),
    )
    after = _AFTER_EXPIRES.format(
        headline=news.headline,
        description=f"{seen} near {place}, in the pass {xml_text(lead.source.name)}.",
        parameters="".join(_PARAMETER.format(name, value) for name, value in parameters.items() if value is not None),
        place=place,
        polygons=polygons,
    )
    return Content("Test" if incident.simulated else "Actual", " ".join([incident.id, *news.others]), before, after)


@functools.lru_cache(maxsize=4096)
def _time(posix_s: int | None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S-00:00", time.gmtime(posix_s or 0))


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
