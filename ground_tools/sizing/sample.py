"""One flight of a sample of the design load, as fast as the simulated board can go, scaled to a whole pass."""

from __future__ import annotations

import collections
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flightsw.bench.sources import LoopedPass
from flightsw.config.budgets import Response
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.config.sensor import Source
from flightsw.downlink.spool_state import unsent_spans
from flightsw.executive.context import Turn
from flightsw.executive.loop import DESCRIPTION_PERIOD_LINES, HOUSEKEEPING_PERIOD_US
from flightsw.executive.memory_plan import Plan, plan_pass
from flightsw.executive.run_folder import SPOOL
from flightsw.executive.startup import run_pass
from flightsw.passfile import PassReader
from flightsw.pipeline.acquisition.ground_lines import ground_lines
from flightsw.protocol import packets
from ground_tools.decode import DecodedPass, decode_passes, receive
from ground_tools.decode.framing import find_packets

#: The sample has at least this many blocks, so that filling and draining the pipeline count for little.
LEAST_BLOCKS = 12
_UNLIMITED, _NEVER_S = 1e9, 1e7
_KINDS = {(kind.service, kind.subtype): kind for kind in packets.KINDS}
_ROUNDING_MIB = 0.01


@dataclass(frozen=True)
class Sample:
    """Times, energy and bytes are for a whole design pass."""

    payload: Payload  # with the budgets lifted
    plan: Plan
    summary: dict[str, Any]
    scale: float  # from the sample to a design pass
    downlink_bytes: int

    @property
    def busy_s(self) -> float:
        return self.summary["timing"]["processing_s"] * self.scale

    @property
    def busy_wh(self) -> float | None:
        used_wh = self.summary["energy"]["used_wh"]
        return None if used_wh is None else used_wh * self.scale

    @property
    def work_s(self) -> dict[str, float]:
        """The core-seconds of each stage and of each head's network."""
        timing = self.summary["timing"]
        parts = {**timing["stages"], **{f"{name} network": calls for name, calls in timing["calls"].items()}}
        return {name: part["total_us"] / 1e6 * self.scale for name, part in parts.items()}

    @property
    def candidate_share(self) -> float:
        flown = self.summary["pass"]
        return self.summary["gates"].get("fire", {}).get("candidates", 0) / (flown["lines"] * flown["width"])


def unbounded(profile: Profile) -> Profile:
    """Returns the profile with nothing that would shed work, wait for a sensor or refuse a model."""
    lifted = (
        "inference_latency_ms",
        "alert_latency_s",
        "processing_window_s",
        "watchdog_ms",
        "model_mib",
        "memory_mib",
    )
    budgets = replace(profile.budgets, energy_wh=None, **dict.fromkeys(lifted, _UNLIMITED))  # type: ignore[arg-type]
    responses = replace(profile.responses, processing_window=Response(1, "report"))
    return out_of_contact(replace(profile, budgets=budgets, responses=responses, source=Source()))


def out_of_contact(profile: Profile) -> Profile:
    """Returns the profile with no contact and an endless spool, which therefore keeps every packet."""
    link = replace(
        profile.link, contacts=None, nominal_contacts=replace(profile.link.nominal_contacts, first_s=_NEVER_S)
    )
    return replace(profile, budgets=replace(profile.budgets, spool_mib=_UNLIMITED), link=link)


def memory_plan(payload: Payload, reader: PassReader, limit_mib: float) -> Plan:
    """Returns the plan with the most workers that fit in the limit, or else the plan with one."""
    profile = replace(payload.profile, budgets=replace(payload.profile.budgets, memory_mib=limit_mib))
    return plan_pass(replace(payload, profile=profile), reader, profile.board.cores, must_fit=False)


def fly_sample(payload: Payload, load: Path, memory_limit_mib: float, folder: Path) -> Sample:
    """Flies the load with as many workers as fit in the limit. `payload` must be unbounded."""
    profile = payload.profile
    with load.open("rb") as file:
        once = ground_lines(LoopedPass(file, None), profile, payload.calibration)
        plan = memory_plan(payload, once, memory_limit_mib)
        reader = LoopedPass(file, max(once.header.lines, LEAST_BLOCKS * profile.sensor.block_lines))
        scale = profile.design_load.lines / ground_lines(reader, profile, payload.calibration).header.lines
        budgets = replace(profile.budgets, memory_mib=plan.needed_mib + _ROUNDING_MIB)
        alerts = replace(profile.alerts, chip_kib=min(profile.alerts.chip_kib / scale, 1e6))  # its share of a pass's
        flown = replace(payload, profile=replace(profile, budgets=budgets, alerts=alerts))
        summary = run_pass(reader, flown, folder, RunOptions(), abort=threading.Event(), turn=Turn())
    return Sample(payload, plan, summary, scale, _downlink_bytes(folder, profile, scale))


def spooled_packets(run_folder: Path) -> Iterator[tuple[packets.Kind, int, int]]:
    """Yields the kind, bytes and time code, in microseconds, of each packet that a run left in its spool."""
    for span, packet in find_packets(_spooled(run_folder)):
        yield _KINDS[packet.service, packet.subtype], span.stop - span.start, packet.time_us


def spooled_pass(run_folder: Path) -> DecodedPass:
    """Returns what a run's spool would tell the ground."""
    (decoded,) = decode_passes(receive(_spooled(run_folder), SPOOL), SPOOL)
    return decoded


def _spooled(run_folder: Path) -> bytes:
    return b"".join(span.path.read_bytes()[span.start : span.end] for span in unsent_spans(run_folder / SPOOL))


def _downlink_bytes(folder: Path, profile: Profile, scale: float) -> int:
    """Returns the bytes of a whole design pass. Its products grow with its lines, but its status packets do not."""
    sizes = collections.defaultdict(list)
    for kind, size_bytes, _ in spooled_packets(folder):
        sizes[kind.name].append(size_bytes)
    design = profile.design_load
    reports = min(
        design.lines / design.line_rate_hz * 1e6 / HOUSEKEEPING_PERIOD_US, design.lines / profile.sensor.block_lines
    )
    status_bytes = max(sizes.pop(packets.HOUSEKEEPING.name), default=0) * (reports + 1)
    status = [sum(sizes.pop(kind.name, ())) for kind in packets.KINDS if kind.priority == packets.Priority.STATUS]
    status_bytes += (
        sum(status) * (2 + design.lines // DESCRIPTION_PERIOD_LINES) / 2
    )  # the sample describes itself twice
    return round(status_bytes + scale * sum(map(sum, sizes.values())))
