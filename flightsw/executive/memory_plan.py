"""The memory plan, made before the first line: what the process will hold, and how many workers fit."""

from __future__ import annotations

import io
import math
import os
from dataclasses import dataclass

from backends.runtimes import RUNTIMES
from flightsw.bands import Band
from flightsw.base.errors import BudgetError
from flightsw.base.memory import HEADROOM_MIB, MIB
from flightsw.config.payload import Payload
from flightsw.inference.model import part_size
from flightsw.inference.workers import GROUP_ELEMENTS
from flightsw.passfile import Frames, PassHeader, PassReader, encode_header
from flightsw.pipeline.acquisition.ground_lines import correction_bytes, ground_lines
from flightsw.state.ring import Geometry
from flightsw.telecommands import Opening

_SMALL_NETWORKS_MIB = 2  # networks whose working sets are smaller than this take a few milliseconds a call
_QUEUES_MIB = 1.8
#: Ground that is thick with fire takes this much more, so workers beyond the usual number must leave it free.
_THICK_FIRE_MIB, _USUAL_WORKERS = 2.0, 2
_SERVING_MIB = 0.9  # the link's modules, threads and frames, measured on a host
_CONTACT_BYTES = 320  # a row, and its place in the radio's schedule
_DESIGN_LINES = 1 << 16  # the plan does not depend on a long pass's length
_RING = "line ring"
_CORRECTION = "tables, delay lines and frames"
_SURVEYS, _MASKS = 8, 8  # numbers for each column of 16 lines: of each band, and of a gate


@dataclass(frozen=True)
class Plan:
    geometry: Geometry
    workers: int
    items_mib: dict[str, float]

    @property
    def total_mib(self) -> float:
        return round(sum(self.items_mib.values()), 2)

    @property
    def needed_mib(self) -> float:
        """The least budget in which it fits."""
        return self.total_mib + HEADROOM_MIB + (_THICK_FIRE_MIB if self.workers > _USUAL_WORKERS else 0)


def default_threads(payload: Payload) -> int:
    """Short calls leave the loop a core of its own, and get at most two workers.

    The loop cannot feed a third, and the memory is better kept for ground that is thick with fire.
    """
    cores = min(payload.profile.board.cores, os.cpu_count() or 1)
    short = sum(head.working_set_mib for head in payload.bundle.heads) < _SMALL_NETWORKS_MIB
    return min(max(cores - 1, 1), _USUAL_WORKERS) if short else cores


def plan_memory(
    payload: Payload,
    width: int,
    bands: int,
    threads: int,
    strip_bytes: int = 0,
    tie_bytes: int = 0,
    opening: Opening | None = None,
    must_fit: bool = True,
    corrector_bytes: int = 0,
) -> Plan:
    """The plan with the most workers, up to `threads`, that fits the budget. A bench unit gives an `opening`.

    If none fits it raises BudgetError, or without `must_fit` returns the plan for one worker.
    """
    profile, heads = payload.profile, payload.bundle.heads
    geometry = Geometry.of(width, profile.sensor.block_lines, heads)
    strip_lines, spare_bytes = divmod(strip_bytes, 2 * bands * width)
    if strip_lines and not spare_bytes and geometry.takes_strips(strip_lines):
        strip_bytes = 0
    fixed = {
        f"Python and {profile.backend}": RUNTIMES[profile.backend].resident_mib,
        _RING: _ring_mib(geometry, bands),
        "input strip and tie points": (strip_bytes + tie_bytes) / MIB,
        "surveys and masks": 2 * (_SURVEYS * bands + _MASKS) * -(-geometry.block_lines // 16) * width / MIB,
        "runs, chips and queues": _QUEUES_MIB + payload.hot_spots.table.nbytes / MIB,
    }
    if corrector_bytes:
        fixed[_CORRECTION] = corrector_bytes / MIB
    if opening:
        kept_bytes = opening.hot_spots.rows.nbytes if opening.hot_spots else 0
        kept_bytes += len(opening.contacts or ()) * _CONTACT_BYTES
        fixed["bench link and kept tables"] = _SERVING_MIB + kept_bytes / MIB
    fixed["start-up peak, beyond those"] = max(RUNTIMES[profile.backend].start_up_mib - sum(fixed.values()), 0)
    tflite = RUNTIMES[profile.backend].model_format == "tflite"
    worker_mib = sum(head.working_set_mib * (part_size(head.batch) / head.batch if tflite else 1) for head in heads)
    worker_mib += GROUP_ELEMENTS * (1 if tflite else 4) / MIB
    for workers in range(threads, 0, -1):
        items = {name: round(size, 2) for name, size in {**fixed, "workers": workers * worker_mib}.items()}
        plan = Plan(geometry, workers, items)
        if plan.needed_mib <= profile.budgets.memory_mib:
            return plan
    shallow = Geometry.of(width, geometry.block_lines, heads, call_depth=1)  # a lone worker needs no more
    items = {**items, _RING: round(_ring_mib(shallow, bands), 2)}
    plan = Plan(shallow, 1, items)
    if plan.needed_mib <= profile.budgets.memory_mib or not must_fit:
        return plan
    largest = ", ".join(f"{name} {items[name]:.1f}" for name in sorted(items, key=items.__getitem__, reverse=True)[:3])
    if corrector_bytes:
        largest += (
            f". Correction takes {items[_CORRECTION]:.1f}, which grows with sensor.band_offsets and a frame's size"
        )
    raise BudgetError(
        f"a swath of {width:,} pixels needs {plan.needed_mib:.1f} MiB of memory, "
        f"over budgets.memory_mib of {profile.budgets.memory_mib:g}. The largest items, in MiB: {largest}"
    )


def _ring_mib(geometry: Geometry, bands: int) -> float:
    return 2 * bands * geometry.lines * geometry.width / MIB


def plan_pass(
    payload: Payload, reader: PassReader, threads: int, opening: Opening | None = None, must_fit: bool = True
) -> Plan:
    """Plans for a reader that `ground_lines` has returned."""
    header, correction = reader.header, correction_bytes(reader)
    bands, strip_bytes = len(payload.roles(header)), header.strip_lines * header.line_bytes
    tie_bytes = reader.held_bytes - correction
    return plan_memory(payload, header.width, bands, threads, strip_bytes, tie_bytes, opening, must_fit, correction)


def plan_design_load(payload: Payload, threads: int, opening: Opening | None = None) -> tuple[Plan, str]:
    """Plans the profile's own swath and sensor. Returns the plan, and a phrase that gives its size."""
    profile, sensor, width = payload.profile, payload.profile.sensor, payload.profile.design_load.width
    frames, shape = sensor.frames, payload.calibration.shape if payload.calibration else ()
    if len(shape) == 2:
        frames = Frames(shape[0], frames.step_lines if frames else max(shape[0] / 4, 1))
    strip_lines = frames.lines if frames else math.gcd(sensor.block_lines, PassHeader.strip_lines)
    bands, lines = tuple(map(Band, sensor.roles)), -(-_DESIGN_LINES // strip_lines) * strip_lines
    header = PassHeader("design load", width, lines, bands, strip_lines, frames=frames)
    reader = ground_lines(PassReader(io.BytesIO(encode_header(header))), profile, payload.calibration)
    plan = plan_pass(payload, reader, threads, opening)
    size = f"{plan.total_mib:.1f} of {profile.budgets.memory_mib:g} MiB"
    return plan, f"a swath of {width:,} pixels is planned at {size}"
