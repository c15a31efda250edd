"""What a bench changes in a profile: the source is paced, and the unit is always in contact."""

from __future__ import annotations

from dataclasses import replace

from flightsw.config.link import NominalContacts
from flightsw.config.payload import Payload

_DAY_S = 86400.0


def on_bench(payload: Payload, line_rate_hz: float | None) -> Payload:
    profile = payload.profile
    source = replace(profile.source, paced=True, line_rate_hz=line_rate_hz)
    link = replace(profile.link, nominal_contacts=NominalContacts(0.0, _DAY_S, _DAY_S), contacts=None)
    return replace(payload, profile=replace(profile, source=source, link=link), contacts=None)


def bench_settings(line_rate_hz: float | None) -> list[str]:
    """Returns the same changes as `--set` values, with which `flightsw run` plays a bench run's trace back."""
    return [
        "source.paced=true",
        f"source.line_rate_hz={line_rate_hz or 'null'}",
        f"link.nominal_contacts={{first_s: 0, duration_s: {_DAY_S}, period_s: {_DAY_S}}}",
        "link.contacts=null",
    ]


def shared_digest(payload: Payload) -> str:
    """Returns the hash of those settings on which the bench and the unit must agree."""
    return on_bench(payload, None).profile_digest
