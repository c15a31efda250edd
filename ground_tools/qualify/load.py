"""The design load: the pass that a qualification loops, and that sizing flies."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio

from flightsw.base.errors import require
from flightsw.config.loading import DEFAULT_PROFILE, load_profile
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.config.profile import Profile
from flightsw.passfile import PassReader, PassWriter, encode_header
from flightsw.pipeline.acquisition.frame_track import track_of
from flightsw.pipeline.acquisition.ground_lines import open_lines
from flightsw.pipeline.wiring import screened_blocks
from flightsw.protocol.packets import Ground
from flightsw.state.ring import Geometry, Ring
from ground_tools.ingest import IngestOptions
from ground_tools.replay.single import Say, as_pass
from ground_tools.simulate import simulate, truth_path
from ground_tools.simulate.passes import write_strips
from ground_tools.simulate.raw_sensor import RawSensor, flawless

_STRIP_OVERHEAD_BYTES = 32
#: Frames make a load of at least this many, so that the seam of its loop counts for little.
_LOOPED_FRAMES = 24
#: Seams and a last, partial loop move the share of candidates a little, and it must not end up under the design's.
_SHARE_MARGINS, _LEAST_MARGIN = (1.25, 1.5, 2, 3), 1.1
_COLUMN_STEP, _LEAST_COLUMNS = 16, 48
_SIMULATED_WIDTH, _TRIAL_WIDTH = 1024, 2048
#: Each is tried in turn. In fewer lines, a fire fills more of its columns.
_SIMULATED_LINES = (768, 384, 192)


class DesignGround(NamedTuple):
    path: Path
    profile: Profile
    span: range | None  # the columns to use, if not all


@contextlib.contextmanager
def design_ground(
    source: Path | None, scratch: Path, options: RunOptions, ingest_options: IngestOptions | None, say: Say
) -> Iterator[DesignGround]:
    """Yields the input as a pass, or with no input a pass that is simulated for the profile's own sensor."""
    if source:
        with as_pass(source, lambda: scratch / "input.pass", options, ingest_options or IngestOptions(), say) as opened:
            path, profile = opened
            with open_lines(path, profile):  # which refuses tables that are not the input's
                yield DesignGround(path, profile.with_width_of(profile.read_calibration()), span=None)
        return
    profile = load_profile(options.profile or DEFAULT_PROFILE, options.settings, options.backend)
    say("No INPUT: the ground is SIMULATED.")
    profile = profile.with_width_of(profile.read_calibration())
    any_size = replace(profile, budgets=replace(profile.budgets, model_mib=1e9))  # only its gates are run here
    payload, grounds = Payload.load(flawless(any_size), simulated=True), dict[float, DesignGround]()
    for lines in _SIMULATED_LINES:
        path = simulate(scratch / f"simulated-{lines}.pass", payload.profile, lines=lines, width=_SIMULATED_WIDTH)
        span, share = _design_columns(path, payload)
        grounds.setdefault(share, DesignGround(path, profile, span))
        if share >= _LEAST_MARGIN * profile.design_load.candidate_share:
            break
    ground = grounds[max(grounds)]
    yield ground if flawless(profile) == profile else _as_raw(ground, scratch)


def _as_raw(ground: DesignGround, scratch: Path) -> DesignGround:
    """Returns the design's swath of that ground as the profile's sensor gives it, before correction."""
    profile, width = ground.profile, ground.profile.design_load.width
    camera = RawSensor.of(profile, [], width, uneven=False)
    with PassReader.open(write_load(ground.path, scratch / "flawless.pass", width, span=ground.span)) as reader:
        counts, frames = reader.read_counts().transpose(1, 0, 2), profile.sensor.frames
    lines = (
        _LOOPED_FRAMES * (frames.step_lines or 1) + frames.lines if frames else 2 * profile.sensor.unregistered_lines
    )
    repeats = math.ceil(max(lines / len(counts), 1))
    header = camera.header_for(replace(reader.header, lines=repeats * len(counts)))
    strips = camera.strips(header, [counts] * repeats, [1.0] * len(header.bands), seed=0)
    return DesignGround(write_strips(scratch / "raw.pass", header, reader.ties, strips), profile, None)


def _design_columns(source: Path, payload: Payload) -> tuple[range, float]:
    """Returns the columns of a simulated pass with the share of fire candidates nearest above the design's, and it.

    They have some true fire, so that there are alerts to time, and no less scar than the whole. Self-calibration sees
    other ground once the columns are cut out, so each choice is tried.
    """
    design, (fire, scar) = payload.profile.design_load, _candidate_shares(source, payload)
    with warnings.catch_warnings(action="ignore"), rasterio.open(truth_path(source)) as truth:  # it may have no grid
        burning = (truth.read(1) == Ground.FIRE).mean(0)
    spans = [
        range(left, right)
        for left, right in itertools.combinations(range(0, len(fire) + 1, _COLUMN_STEP), 2)
        if _LEAST_COLUMNS <= right - left <= max(design.width, _LEAST_COLUMNS)
        and scar[left:right].mean() >= scar.mean()
        and burning[left:right].mean() >= burning.mean() / 4
    ]

    def miss(target: float, span: range) -> tuple[bool, float, int]:
        excess = fire[span.start : span.stop].mean() / target - 1
        return excess < 0, round(abs(excess), 1), -len(span)

    tried: dict[range, float] = {}
    with tempfile.TemporaryDirectory(prefix="flightsw-") as scratch:
        for margin in _SHARE_MARGINS:
            span = min(spans, key=functools.partial(miss, margin * design.candidate_share), default=range(len(fire)))
            if span not in tried:
                load = write_load(source, Path(scratch, "trial.pass"), min(design.width, _TRIAL_WIDTH), span=span)
                tried[span] = _candidate_shares(load, payload)[0].mean()
            if tried[span] >= _LEAST_MARGIN * design.candidate_share:
                break
    return max(tried.items(), key=lambda choice: choice[1])


def _candidate_shares(source: Path, payload: Payload) -> tuple[np.ndarray, np.ndarray]:
    """Returns the share of each column's pixels that pass the fire gate, and the scar gate."""
    profile = payload.profile
    with PassReader.open(source) as reader:
        header, block_lines = reader.header, profile.sensor.block_lines
        ring = Ring(Geometry.of(header.width, block_lines, payload.bundle.heads), payload.roles(header))
        shares = {label: np.zeros(header.width) for label in ("fire", "scar")}
        for screened in screened_blocks(reader, profile, ring, payload.labels(header)):
            for label, candidates in screened.candidates.items():
                shares[label] += candidates.mask(block_lines, header.width).sum(0) / header.lines
    return shares["fire"], shares["scar"]


def write_load(
    source: Path,
    out: Path,
    design_width: int,
    max_bytes: int = 1 << 62,
    span: range | None = None,
    exact_width: bool = False,
) -> Path:
    """Writes the middle lines of a pass that fit in `max_bytes`, repeated across to the design's width if it is
    narrower.

    With a `span`, only those columns are used. With that or `exact_width`, a wider pass is cut to the design's width.
    Gaps in the source are closed, so any line that is lost later is the unit's loss.
    """
    with PassReader.open(source) as reader:
        span, exact_width = span or range(reader.header.width), exact_width or span is not None
        width = design_width if exact_width else max(len(span), design_width)
        header, ties = replace(reader.header, width=width, line_period_s=None), reader.ties
        if header.frames:
            step_lines = header.frames.step_lines or max(track_of(reader.header, ties).step_lines, 1)
            header = replace(header, frames=replace(header.frames, step_lines=step_lines))
        else:
            header = replace(header, strip_lines=8)
        room = max_bytes - len(encode_header(header, ties)) - _STRIP_OVERHEAD_BYTES
        fitting = room // (header.strip_lines * header.line_bytes + _STRIP_OVERHEAD_BYTES) * header.strip_lines
        first_line = max(header.lines - fitting, 0) // 2
        lines = min(sum(len(strip.counts) for strip in reader.strips(first_line)), fitting)
    require(lines > 0, f"{source} has no intact line that fits in a held pass")
    with PassReader.open(source) as reader, out.open("wb") as file:
        writer, columns = PassWriter(file, replace(header, lines=lines), reader.ties), np.resize(span, header.width)
        rows = (row.take(columns, -1) for strip in reader.strips(first_line) for row in strip.counts)
        while count := min(header.strip_lines, lines - writer.next_line):
            writer.write(np.stack(list(itertools.islice(rows, count))))
        writer.finish()
    return out
