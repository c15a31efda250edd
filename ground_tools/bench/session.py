"""Flies one pass on a unit, and times pixel-in to packet-out on the bench's own clock."""

from __future__ import annotations

import contextlib
import itertools
import json
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flightsw import telecommands
from flightsw.base.errors import EXIT_BUDGET, BudgetError, InputError, require
from flightsw.base.files import write_durably
from flightsw.base.memory import MIB
from flightsw.bench.link import LinkError, read_key
from flightsw.bench.pacing import bench_settings, on_bench, shared_digest
from flightsw.config.contacts import read_contacts
from flightsw.config.hot_spots import read_hot_spots
from flightsw.config.loading import default_profile, load_profile
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.executive.context import check_contacts
from flightsw.executive.run_folder import DOWNLINK, SUMMARY, held_folder
from flightsw.passfile import PassHeader, PassReader
from flightsw.pipeline.acquisition.frame_track import ground_of, track_of
from flightsw.protocol import packets
from flightsw.telecommands import Start
from ground_tools.bench.client import Client
from ground_tools.bench.cut_short import cut_short
from ground_tools.bench.far_end import FarEnd
from ground_tools.bench.sensor import Sensor
from ground_tools.decode.framing import find_packets

_ALERTS = {(kind.service, kind.subtype) for kind in packets.FIRES}
#: A telecommand that goes up before the first line.
Order = Callable[[Client], object]


@dataclass(frozen=True)
class BenchResult:
    summary: dict[str, Any]  # the unit's, with a `bench` section
    alerts: np.ndarray  # for each fire packet, seconds from the pass's start to its arrival, and from its first pixel


def new_start(payload: Payload, held: bool, **fields: Any) -> Start:
    return Start(secrets.token_hex(8), shared_digest(payload), payload.bundle.digest, held, **fields)


def spread(values: Sequence[float] | np.ndarray) -> dict[str, Any]:
    """Returns a summary of the samples. Each percentile is a real sample, at or above its rank."""
    ranks = np.percentile(values, [50, 99, 100], method="higher").tolist() if len(values) else [None] * 3
    return {"count": len(values), **dict(zip(("p50", "p99", "max"), ranks, strict=True))}


def fly_on_unit(
    pass_path: Path,
    out: Path,
    options: RunOptions,
    unit: str,
    key_file: Path | None = None,
    line_rate_hz: float | None = None,
) -> dict[str, Any]:
    """Feeds a pass to the unit at HOST:PORT. Writes downlink.bin, summary.json and trace.jsonl; returns the summary.

    The options' contact table and hot spots go up by telecommand.
    """
    local = options.spool or options.trace or options.until_s is not None
    require(not local, "--spool, --until and --trace do not apply to a unit, whose trace comes back as trace.jsonl")
    with PassReader.open(pass_path) as reader:
        profile = load_profile(
            options.profile or default_profile(reader.header.roles, reader.header.labels), options.sets, options.backend
        )
        payload = Payload.load(profile, simulated=False)
        payload.roles(reader.header)
        orders: list[Order] = []
        if options.contacts:
            contacts = read_contacts(options.contacts)
            check_contacts(contacts, reader.header, may_wait=False)
            orders.append(lambda client: client.load_contacts(contacts))
        if options.hot_spots:
            hot_spots = read_hot_spots(options.hot_spots)
            orders.append(lambda client: client.load_hot_spots(hot_spots))
        start = new_start(
            payload,
            held=False,
            line_rate_hz=profile.source.line_rate_hz if line_rate_hz is None else line_rate_hz,
            threads=options.threads,
            faults=tuple(options.faults),
            checksums=(reader.header_checksum, reader.content_checksum),
            as_activated=True,
        )
        return fly(unit, read_key(key_file), payload, start, reader, Path(out), orders).summary


def fly(
    address: str,
    key: bytes,
    payload: Payload,
    start: Start,
    reader: PassReader,
    out: Path,
    orders: Sequence[Order] = (),
    far_end: FarEnd | None = None,
) -> BenchResult:
    """Flies one pass on the unit. `reader` is the pass to feed, or the same as the one that the unit holds.

    With a `far_end`, the downlink and its times are those heard there.
    """
    ground, lines_per_row = _ground_of(reader)
    period_s = on_bench(payload, start.line_rate_hz).line_period_us(ground) / 1e6
    arrivals = [(0, 0.0)]  # the downlink's length, and when it reached that
    with contextlib.ExitStack() as stack:
        control = stack.enter_context(Client(address, key))
        feeder = control if start.held else stack.enter_context(Client(address, key))
        stack.enter_context(held_folder(out))
        began_s = time.monotonic()
        feeder.command(telecommands.START, start)
        sensor = Sensor(feeder, reader, period_s * lines_per_row)
        try:
            for order in orders:  # the loop cannot take a step before the sensor starts
                order(control)
            if not start.held:
                sensor.start()
                stack.callback(sensor.join)
                stack.callback(sensor.halt.set)
            outcome = control.collect(
                start.run, out, lambda data: arrivals.append((arrivals[-1][0] + len(data), time.monotonic()))
            )
        except KeyboardInterrupt:
            with contextlib.suppress(InputError), Client(address, key) as client:
                client.command(telecommands.ABORT)
            print("Interrupted. The unit keeps the run for `flightsw-ground command fetch`.", file=sys.stderr)
            raise
        except LinkError as error:
            if not control.received:
                raise
            raise cut_short(out, str(error), ground, control.greeting) from None
    notices = [outcome["notice"]] if outcome.get("notice") else []
    if outcome["error"]:
        outcome["error"] = ". ".join([outcome["error"], *notices]).rstrip(".")
    if outcome["error"] and control.received:
        raise cut_short(out, outcome["error"], ground, control.greeting)
    if outcome["error"]:
        raise (BudgetError if outcome["exit_status"] == EXIT_BUDGET else InputError)(f"on the unit: {outcome['error']}")
    summary = json.loads((out / SUMMARY).read_bytes())
    number, totals = summary["pass"]["number"], summary["packets"]
    if far_end:
        heard = far_end.take(number, totals["produced"] - totals["inherited"])
        write_durably(out / DOWNLINK, b"".join(packet for _, packet in heard))
        ends = itertools.accumulate(len(packet) for _, packet in heard)
        arrivals = [(0, 0.0), *zip(ends, (at_s for at_s, _ in heard), strict=True)]
    alerts = _time_alerts(out / DOWNLINK, number, arrivals, began_s if start.held else sensor.began_s, period_s)
    summary["bench"] = {
        "board": control.greeting["board"],
        "line_rate_hz": 1 / period_s,
        "feed": "held" if start.held else "live",
        "feed_mib_s": sensor.sent_bytes / MIB / sensor.sending_s if sensor.sending_s else None,
        "feed_failure": outcome["feed_failure"],
        "held_mib": outcome["held_mib"],
        "pixel_to_packet_s": spread(alerts[:, 1]),
        "replay_settings": bench_settings(start.line_rate_hz),
    }
    summary["notes"] += _notes(summary["bench"], control.greeting["problems"]) + notices
    if summary["model"]["sha256"] != start.model_sha256 or control.greeting["model"].get("origin") == "activated":
        model, profile = summary["model"]["name"], summary["profile"]["name"]
        summary["notes"].append(f"The unit flew what was activated on it: model {model}, with profile {profile}.")
    if outcome["feed_failure"] and summary["stopped_by"]:
        summary["exit_status"] = EXIT_BUDGET
    write_durably(out / SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
    return BenchResult(summary, alerts)


def _ground_of(reader: PassReader) -> tuple[PassHeader, float]:
    """Returns the header of a pass's lines of ground, and how many go by for each line or row that it holds."""
    if not reader.header.frames:
        return reader.header, 1.0
    track = track_of(reader.header, reader.ties)
    return ground_of(reader.header, reader.ties, track)[0], track.step_lines / reader.header.strip_lines


def _time_alerts(
    downlink: Path, pass_number: int, arrivals: list[tuple[int, float]], began_s: float, period_s: float
) -> np.ndarray:
    """A unit's own spool may also bring down earlier passes' alerts, which are not timed."""
    alerts = [
        (span.stop, np.frombuffer(packet.body, packets.FIRE.dtype, 1)[0])
        for span, packet in find_packets(downlink.read_bytes())
        if (packet.service, packet.subtype) in _ALERTS
    ]
    ends_and_tops = [(end, fields["top"]) for end, fields in alerts if fields["pass_number"] == pass_number]
    (ends, tops), (sizes, times_s) = np.reshape(ends_and_tops, (-1, 2)).T, np.transpose(arrivals)
    arrived_s = times_s[np.searchsorted(sizes, ends)] - began_s
    return np.column_stack([arrived_s, arrived_s - tops * period_s])


def _notes(bench: dict[str, Any], problems: list[dict[str, Any]]) -> list[str]:
    notes = [f"On the unit: {problem['what']}; {problem['remedy']}." for problem in problems if problem["invalidates"]]
    if (latency := bench["pixel_to_packet_s"])["count"]:
        notes.append(
            f"Pixel-in to packet-out on the bench's clock, at {bench['line_rate_hz']:,.0f} lines a second: "
            f"median {latency['p50']:.2f} s, longest {latency['max']:.2f} s, of {latency['count']:,} fire packets."
        )
    return notes
