"""The pass that a qualification loops."""

from __future__ import annotations

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np

from flightsw.passfile import PassReader, PassWriter, encode_header
from flightsw.schema import require

_STRIP_OVERHEAD_BYTES = 32


def write_load(source: Path, out: Path, design_width: int, max_bytes: int = 1 << 62) -> Path:
    """The middle lines of a pass that fit in `max_bytes`, repeated across to the design's width if it is narrower.

    Gaps in the source are closed, so any line that is lost later is the unit's loss.
    """
    with PassReader.open(source) as reader:
        header = replace(reader.header, width=max(reader.header.width, design_width), strip_lines=8, line_period_s=None)
        room = max_bytes - len(encode_header(header, reader.ties)) - _STRIP_OVERHEAD_BYTES
        fitting = room // (header.strip_lines * header.line_bytes + _STRIP_OVERHEAD_BYTES) * header.strip_lines
        first_line = max(header.lines - fitting, 0) // 2
        lines = min(sum(len(strip.counts) for strip in reader.strips(first_line)), fitting)
    require(lines > 0, f"{source} has no intact line that fits in a held pass")
    with PassReader.open(source) as reader, out.open("wb") as file:
        writer, columns = PassWriter(file, replace(header, lines=lines), reader.ties), np.arange(header.width)
        rows = (row.take(columns, -1, mode="wrap") for strip in reader.strips(first_line) for row in strip.counts)
        while count := min(header.strip_lines, lines - writer.next_line):
            writer.write(np.stack(list(itertools.islice(rows, count))))
        writer.finish()
    return out
