"""The radio alone: sends what waits in a spool while no pass is in flight."""

from __future__ import annotations

import contextlib
from pathlib import Path

from flightsw.base.files import locked_folder
from flightsw.config.payload import Payload
from flightsw.downlink.encoder import NO_PASS, Encoder
from flightsw.downlink.radio import Radio
from flightsw.downlink.recorder import Recorder
from flightsw.downlink.schedule import Schedule
from flightsw.downlink.spool import Spool
from flightsw.environment.faults import Faults
from flightsw.state.run_state import RadioState, TelemetryState


def send_spool(payload: Payload, folder: Path, downlink: Path, from_s: float, until_s: float) -> dict[str, int]:
    """Appends to `downlink` what the payload's contacts carry between two POSIX times.

    Returns the packets `produced` (those that open each burst), `sent`, `queued` and `dropped`; the `unsent_alerts`;
    and the `spool_bytes` that are left. Nominal contacts count from `from_s`.
    """
    link, made, radio = payload.profile.link, TelemetryState(), RadioState()
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.enter_context(locked_folder(folder, f"{folder} is in use by another run"))
        spool = stack.enter_context(contextlib.closing(Spool(folder, owner="", shared=True)))
        sink = stack.enter_context(contextlib.closing(Recorder(downlink, None, lambda *_: False)))
        encoder = Encoder(link, round(from_s * 1e6), NO_PASS, spool.sequences, made)
        schedule = Schedule(link.nominal_contacts, payload.contacts, from_s)
        Radio(sink, schedule, link.rate_bps, spool, encoder, radio, Faults()).advance(round((until_s - from_s) * 1e6))
        sink.sync()
        spool.finish()
        return {
            "produced": made.produced,
            "sent": radio.sent,
            "queued": spool.packets,
            "dropped": spool.take_dropped(),
            "unsent_alerts": spool.unsent_alerts,
            "spool_bytes": spool.size_bytes,
        }
