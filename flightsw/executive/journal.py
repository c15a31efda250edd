"""The journal: checkpoints appended one a line, each behind its CRC-32. The last whole one is where a run resumes."""

from __future__ import annotations

import dataclasses
import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Tuple

from flightsw.base.errors import require
from flightsw.base.schema import build, check_version, parse_json
from flightsw.downlink.spool import SpoolState
from flightsw.protocol.packets import Cause, Level
from flightsw.state.ring import Geometry
from flightsw.state.run_state import Ledger
from flightsw.telecommands import check_command

FORMAT_VERSION = 1
MAX_RECORD_BYTES = 4 << 20


@dataclass(frozen=True)
class Checkpoint:
    identity: str
    ledger: Ledger
    environment: Tuple[int, ...]
    spool: SpoolState
    downlink_bytes: int
    format_version: int = FORMAT_VERSION

    def check_against(self, lines: int, geometry: Geometry, event_lines: int, source: Path) -> None:
        """Refuses a record that no run of this pass could have written."""
        ledger = self.ledger
        counts = [abs(count) for group in ledger.counts.values() for count in group.values()]
        numbers = [value for value in vars(ledger).values() if isinstance(value, int)]
        sound = (
            all(0 <= number < 1 << 50 for number in (*numbers, *counts, *self.environment, *ledger.peaks.values()))
            and ledger.next_product < 1 << 31
            and ledger.lines_mapped == max(ledger.step - geometry.lag, 0) * geometry.block_lines
            and ledger.lines_mapped % event_lines == 0
            and len(ledger.orders) == min(ledger.step, geometry.history) + 1
            and all(ledger.lines_mapped <= o.end_line <= lines and o.level in list(Level) for o in ledger.orders)
            and max(ledger.floor, ledger.highest_level) in list(Level)
            and all(0 <= first < end <= geometry.width for first, end in ledger.scar_edge)
            and ledger.stopped_by in list(Cause)
        )
        require(sound, f"{source} is damaged; delete it to fly the pass from its start")
        check_command(
            {"name": "abort", "contacts": ledger.contacts or (), "hot_spots": ledger.hot_spots or ()}, str(source)
        )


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
    return build(Checkpoint, data, str(path))


def append_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    record = json.dumps(
        checkpoint, default=lambda part: vars(part) if dataclasses.is_dataclass(part) else part.item()
    ).encode()
    with path.open("ab") as file:
        file.write(b"\n%08x %s\n" % (zlib.crc32(record), record))  # the first newline ends a torn tail
        file.flush()
        os.fsync(file.fileno())
