"""What a bench changes in a profile, and the check that it and the unit agree on the rest."""

from __future__ import annotations

from dataclasses import replace

from flightsw.config.link import ALWAYS
from flightsw.config.payload import Payload
from flightsw.protocol.reports import Failure, refuse_unless
from flightsw.telecommands import Start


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


def check_hashes(start: Start, payload: Payload, original: Payload) -> None:
    """Refuses a bench that expects another model or profile than the unit's."""
    accepted = [payload, original] if start.as_activated else [payload]
    hashes = {
        "model": (start.model_sha256, [each.bundle.digest for each in accepted], payload.bundle.manifest.name),
        "profile": (
            start.profile_sha256,
            [*map(shared_digest, accepted), payload.profile_digest],
            payload.profile.name,
        ),
    }
    for what, (theirs, ours, name) in hashes.items():
        refuse_unless(
            theirs in ours,
            Failure.MISMATCH,
            f"the {what} hashes differ: the bench has {theirs[:12]}, the unit {ours[0][:12]} ({name}). "
            "Give both the same --profile, --backend and --set",
        )
