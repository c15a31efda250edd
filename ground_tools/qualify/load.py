"""The pass that a qualification loops."""

from __future__ import annotations

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio

from flightsw.base.errors import require
from flightsw.config.payload import Payload
from flightsw.passfile import PassReader, PassWriter, encode_header
from flightsw.pipeline.wiring import screened_blocks
from flightsw.protocol.packets import Ground
from flightsw.state.ring import Geometry, Ring
from ground_tools.simulate import truth_path

_STRIP_OVERHEAD_BYTES = 32
#: Seams and a last, partial loop move the share of candidates a little, and it must not end up under the design's.
_SHARE_MARGIN = 1.25
_COLUMN_STEP, _LEAST_COLUMNS = 16, 48


def design_columns(source: Path, payload: Payload) -> range:
    """Returns the columns of a simulated pass whose share of fire candidates is nearest above the design's.

    They have some true fire, so that there are alerts to time, and no less scar than the whole.
    """
    profile = payload.profile
    with PassReader.open(source) as reader:
        header, block_lines = reader.header, profile.sensor.block_lines
        ring = Ring(Geometry.of(header.width, block_lines, payload.bundle.heads), payload.roles(header))
        shares = {label: np.zeros(header.width) for label in payload.labels(header)}
        for block in itertools.islice(
            screened_blocks(reader, profile, ring, [*shares]), -(-header.lines // block_lines)
        ):
            for label, candidates in block.candidates.items():
                shares[label] += candidates[:, : header.width].sum(0) / header.lines
    fire, scar = (shares.get(label, np.zeros(header.width)) for label in ("fire", "scar"))
    target = _SHARE_MARGIN * profile.design_load.candidate_share
    with rasterio.open(truth_path(source)) as truth:
        burning = (truth.read(1) == Ground.FIRE).mean(0)
    spans = [
        range(left, right)
        for left, right in itertools.combinations(range(0, header.width + 1, _COLUMN_STEP), 2)
        if right - left >= _LEAST_COLUMNS
        and scar[left:right].mean() >= scar.mean()
        and burning[left:right].mean() >= burning.mean() / 4
    ]

    def miss(span: range) -> tuple[bool, float, int]:
        excess = fire[span.start : span.stop].mean() / target - 1
        return excess < 0, round(abs(excess), 1), -len(span)

    return min(spans, key=miss, default=range(header.width))


def write_load(source: Path, out: Path, design_width: int, max_bytes: int = 1 << 62, span: range | None = None) -> Path:
    """Writes the middle lines of a pass that fit in `max_bytes`, repeated across to the design's width if it is
    narrower.

    With a `span`, only those columns are used. Gaps in the source are closed, so any line that is lost
    later is the unit's loss.
    """
    with PassReader.open(source) as reader:
        span = span or range(reader.header.width)
        header = replace(reader.header, width=max(len(span), design_width), strip_lines=8, line_period_s=None)
        room = max_bytes - len(encode_header(header, reader.ties)) - _STRIP_OVERHEAD_BYTES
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
