"""What a bench changes in a profile: the source is paced, and the unit is always in contact."""

from __future__ import annotations

from dataclasses import replace

from flightsw.config.link import ALWAYS
from flightsw.config.payload import Payload


def always_in_contact(payload: Payload) -> Payload:
    link = replace(payload.profile.link, nominal_contacts=ALWAYS, contacts=None)
    return replace(payload, profile=replace(payload.profile, link=link), contacts=None)


def on_bench(payload: Payload, line_rate_hz: float | None) -> Payload:
    source = replace(payload.profile.source, paced=True, line_rate_hz=line_rate_hz)
    return always_in_contact(replace(payload, profile=replace(payload.profile, source=source)))


def bench_settings(line_rate_hz: float | None) -> list[str]:
    """Returns the same changes as `--set` values, with which `flightsw run` plays a bench run's trace back."""
    return [
        "source.paced=true",
        f"source.line_rate_hz={line_rate_hz or 'null'}",
        f"link.nominal_contacts={{first_s: 0, duration_s: {ALWAYS.duration_s}, period_s: {ALWAYS.period_s}}}",
        "link.contacts=null",
    ]


def shared_digest(payload: Payload) -> str:
    """Returns the hash of those settings on which the bench and the unit must agree."""
    return on_bench(payload, None).profile_digest
