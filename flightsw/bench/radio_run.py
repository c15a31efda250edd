"""`flightsw run --radio`: a unit that flies one pass, and stays on the air until its packets have gone."""

from __future__ import annotations

import contextlib
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from flightsw.base import memory, signals
from flightsw.base.errors import require
from flightsw.bench.link import read_key
from flightsw.bench.outbox import Outbox
from flightsw.bench.station import on_the_air, opened_radio
from flightsw.bench.unit import Unit
from flightsw.config.options import RunOptions, is_pipe
from flightsw.executive.context import check_contacts_to_come
from flightsw.executive.piped import opened_pipe
from flightsw.executive.run_folder import SPOOL, held_folder, own_flight_let_in
from flightsw.executive.startup import profile_for
from flightsw.passfile import PassReader

#: In the run's folder: what the unit keeps of its uploads and settings.
UNIT = "unit"


def run_with_radio(
    pass_path: Path, out: Path, options: RunOptions, radio: str, key_file: Path | None, timeout_s: float
) -> dict[str, Any]:
    playing = options.trace and options.clock != "real"
    require(options.clock != "simulated" and not playing, "--radio flies on the real clock, and plays no trace")
    require(not any(fault.startswith("packet-") for fault in options.faults), "--radio takes no packet- fault")
    options, key = replace(options, clock="real"), read_key(key_file)
    memory.tune_allocator()  # before any thread can make an arena of its own
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(opened_radio(radio, may_be_missing=False))
        if is_pipe(pass_path):
            reader, feed = stack.enter_context(opened_pipe(pass_path, timeout_s))
        else:
            reader, feed = stack.enter_context(PassReader.open(pass_path)), None
        profile = profile_for(reader.header, options)
        stack.enter_context(held_folder(out))
        stack.enter_context(own_flight_let_in(out))
        unit = Unit(profile, options.threads, Outbox(out / UNIT))
        if unit.payload.contacts is not None and not options.spool and options.until_s is None:
            check_contacts_to_come(unit.payload.contacts, time.time())
        stack.enter_context(on_the_air(unit, options.spool or out / SPOOL, port, key))
        summary = unit.fly_once(reader, feed, out, options, stack.enter_context(signals.stop_signal()))
        if feed and not summary["stopped_by"]:
            feed.read_end_mark()
        return summary
