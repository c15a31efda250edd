"""A satellite's links in order of time: the fastest station in view, and between stations the relay."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flightsw.config.link import NominalContacts
from flightsw.downlink.schedule import Schedule
from ground_tools.mission.scenario import Relay
from ground_tools.mission.sky import Contact

_UNUSED = NominalContacts(0, 1, 1)  # a schedule ignores them when it has a table


class Link(NamedTuple):
    start_s: float
    end_s: float
    rate_bps: int
    opened_s: float  # since when there has been some link
    delay_s: float = 0.0
    relayed: bool = False


def links(contacts: Sequence[Contact], relay: Relay | None) -> Iterator[Link]:
    free_s = -math.inf
    for one in Schedule(_UNUSED, [contact[:3] for contact in contacts], 0).contacts_after(0, 1):
        start_s, end_s = one.start_us / 1e6, one.end_us / 1e6
        if relay and start_s > free_s:
            yield Link(free_s, start_s, relay.rate_bps, -math.inf, relay.delay_s, relayed=True)
        yield Link(start_s, end_s, one.rate_bps, -math.inf if relay else one.opened_us / 1e6)
        free_s = end_s
    if relay:
        yield Link(free_s, math.inf, relay.rate_bps, -math.inf, relay.delay_s, relayed=True)


def contact_at(contacts: Sequence[Contact], sent_s: float) -> Contact | None:
    """Returns the contact in which a packet finished leaving at that time, or None if it took the relay."""
    in_view = (contact for contact in contacts if contact.start_s < sent_s <= contact.end_s + 1e-3)
    return max(in_view, key=lambda contact: contact.rate_bps, default=None)
