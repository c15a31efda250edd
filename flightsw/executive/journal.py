"""The journal: checkpoints appended one a line, each behind its CRC-32. The last whole one is where a run resumes."""

from __future__ import annotations

import dataclasses
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional, Tuple

from flightsw.base.errors import InputError, require
from flightsw.base.packed_table import json_pieces
from flightsw.base.schema import build, check_version, parse_json
from flightsw.costs import STAGE_UNITS
from flightsw.downlink.spool_state import SpoolState
from flightsw.executive.journal_upgrade import upgrade_version_1
from flightsw.state.ring import Geometry
from flightsw.state.run_state import RunState
from flightsw.telecommands import check_tables

FORMAT_VERSION = 2
MAX_RECORD_BYTES = 4 << 20
_LOOK_BACK_STEPS = 2  # the first release kept this many fewer orders for some bundles


@dataclass(frozen=True)
class Checkpoint:
    identity: str
    state: RunState
    environment: Tuple[int, ...]
    spool: SpoolState
    downlink_bytes: int
    pass_number: Optional[int] = None  # version 1 had none: every flight of a pass had the same
    format_version: int = FORMAT_VERSION

    def check_against(self, lines: int, geometry: Geometry, event_lines: int, source: Path) -> None:
        """Refuses a record that no run of this pass could have written."""
        state, ladder, mapped = self.state, self.state.ladder, self.state.packetiser
        sound = (
            all(abs(number) < 1 << 50 for number in _numbers(state.loop.gates))
            and all(0 <= number < 1 << 50 for number in _numbers((self.environment, *_counted_parts(state))))
            and state.loop.stage_units.keys() == state.loop.stage_us.keys() == STAGE_UNITS.keys()
            and state.telemetry.next_product < 1 << 31
            and 0 <= (self.pass_number or 0) < 1 << 32
            and mapped.lines_mapped == max(state.loop.step - geometry.lag, 0) * geometry.block_lines
            and mapped.lines_mapped % event_lines == 0
            and min(state.loop.step, geometry.history - _LOOK_BACK_STEPS) < len(ladder.orders)
            and len(ladder.orders) <= min(state.loop.step, geometry.history) + 1
            and all(mapped.lines_mapped <= orders.end_line <= lines for orders in ladder.orders)
            and all(0 <= first < end <= geometry.width for first, end in mapped.scar_edge)
        )
        require(sound, f"{source} is damaged; delete it to fly the pass from its start")
        try:
            check_tables(state.uploads.contacts, state.uploads.hot_spots)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


def _counted_parts(state: RunState) -> tuple[object, ...]:
    """The parts of the state in which no number can be negative. A gate's step may remove pixels, so its count can."""
    loop = dataclasses.replace(state.loop, gates={})
    return loop, state.ladder.calm_blocks, state.budgets, state.sensor, state.packetiser, state.telemetry, state.radio


def _numbers(value: object) -> Iterator[float]:
    """Every number within nested dataclasses, mappings and tuples."""
    if isinstance(value, (int, float)):
        yield value
    elif isinstance(value, (tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif dataclasses.is_dataclass(value):
        yield from _numbers(vars(value))


def last_checkpoint(path: Path) -> Checkpoint | None:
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
    if data["format_version"] == 1:
        data = upgrade_version_1(data, str(path))
    return build(Checkpoint, data, str(path))


def append_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    checksum = 0
    for piece in json_pieces(checkpoint):
        checksum = zlib.crc32(piece, checksum)
    with path.open("ab") as file:
        file.write(b"\n%08x " % checksum)  # the newline ends a torn tail
        file.writelines(json_pieces(checkpoint))
        file.write(b"\n")
        file.flush()
        os.fsync(file.fileno())
