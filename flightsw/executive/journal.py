"""The journal: checkpoints appended one a line, each behind its CRC-32. The last whole one is where a run resumes."""

from __future__ import annotations

import dataclasses
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Sequence, Tuple

from flightsw.base.errors import InputError, require
from flightsw.base.packed_table import json_pieces
from flightsw.base.runs import Edge
from flightsw.base.schema import build, check_version, parse_json
from flightsw.costs import STAGE_UNITS
from flightsw.downlink.spool_state import SpoolState
from flightsw.state.ring import Geometry
from flightsw.state.run_state import RunState
from flightsw.telecommands import check_tables

FORMAT_VERSION = 3
MAX_RECORD_BYTES = 4 << 20


@dataclass(frozen=True)
class Checkpoint:
    identity: str
    state: RunState
    environment: Tuple[int, ...]
    spool: SpoolState
    downlink_bytes: int
    pass_number: int
    format_version: int = FORMAT_VERSION

    def check_against(
        self, lines: int, geometry: Geometry, roles: Sequence[str], event_lines: int, source: Path
    ) -> None:
        """Refuses a record that no run of this pass could have written."""
        state, ladder, mapped, health = self.state, self.state.ladder, self.state.packetiser, self.state.health
        sound = (
            all(abs(number) < 1 << 50 for number in _numbers(state.loop.gates))
            and all(0 <= number < 1 << 50 for number in _numbers((self.environment, *_counted_parts(state))))
            and state.loop.stage_units.keys() == state.loop.stage_us.keys() == STAGE_UNITS.keys()
            and state.telemetry.next_product < 1 << 31
            and 0 <= self.pass_number < 1 << 32
            and mapped.lines_mapped == max(state.loop.step - geometry.lag, 0) * geometry.block_lines
            and mapped.lines_mapped % event_lines == 0
            and len(ladder.orders) == min(state.loop.step, geometry.history) + 1
            and all(mapped.lines_mapped <= orders.end_line <= lines for orders in ladder.orders)
            and mapped.lines_mapped == state.map.lines
            and all(_in_order(edge, geometry.width) for edge in (mapped.likely_edge, *vars(state.map.border).values()))
            and mapped.likely_end_line <= mapped.lines_mapped
            and {each.band for each in health.suspects} | {each.band for each in health.outages} <= {*roles}
            and all(suspect.column + suspect.columns <= geometry.width for suspect in health.suspects)
            and all(0 < len(chip.png) < 1 << 16 for chip in state.chips.waiting)
        )
        require(sound, f"{source} is damaged; delete it to fly the pass from its start")
        try:
            check_tables(state.uploads.contacts, state.uploads.hot_spots)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


@dataclass(frozen=True)
class EarlierCheckpoint:
    """What still matters of an earlier release's unfinished run. Its loop was another, so it is flown again."""

    spool: SpoolState


def _in_order(edge: Edge, width: int) -> bool:
    columns = [0, *(column for run in edge for column in run), width]
    return columns == sorted(columns)


def _counted_parts(state: RunState) -> tuple[object, ...]:
    """The parts of the state in which no number can be negative. A gate's step may remove pixels, so its count can."""
    loop = dataclasses.replace(state.loop, gates={})
    chips, sensor = (state.chips.chips, state.chips.sent_bytes, state.chips.waiting), (state.health, state.sensor)
    return loop, state.ladder.calm_blocks, state.budgets, sensor, state.packetiser, chips, state.telemetry, state.radio


def _numbers(value: object) -> Iterator[float]:
    """Every number within nested dataclasses, mappings and tuples."""
    if isinstance(value, (int, float)):
        yield value
    elif isinstance(value, (tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif dataclasses.is_dataclass(value):
        yield from _numbers(vars(value))


def last_checkpoint(path: Path) -> Checkpoint | EarlierCheckpoint | None:
    """A torn or damaged record is passed over."""
    last = None
    with path.open("rb") as file:
        for line in iter(lambda: file.readline(MAX_RECORD_BYTES), b""):
            checksum, _, record = line.rstrip(b"\n").partition(b" ")
            if record and checksum == b"%08x" % zlib.crc32(record):
                last = record
    if last is None:
        return None
    data = parse_json(last, str(path))
    require(isinstance(data, dict), f"{path} is not a journal")
    check_version(data.get("format_version"), FORMAT_VERSION, str(path))
    if data["format_version"] < FORMAT_VERSION:
        return build(EarlierCheckpoint, {"spool": data.get("spool")}, str(path))
    return build(Checkpoint, data, str(path))


def append_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """The checksum goes into its place last, so that a long table is written once and never held whole."""
    path.touch()
    with path.open("r+b") as file:
        start, checksum = file.seek(0, os.SEEK_END), 0
        file.write(b"\n" + b" " * 9)  # the newline ends a torn tail
        for piece in json_pieces(checkpoint):
            checksum = zlib.crc32(piece, checksum)
            file.write(piece)
        file.write(b"\n")
        file.seek(start + 1)
        file.write(b"%08x" % checksum)
        file.flush()
        os.fsync(file.fileno())
