"""From a downlink, and nothing else, to passes with their alerts and maps."""

from __future__ import annotations

from pathlib import Path

from flightsw.base.errors import require
from flightsw.executive.run_folder import DOWNLINK
from ground_tools.decode.alerts import Alert
from ground_tools.decode.chips import Chip
from ground_tools.decode.ground_map import GROUND_NAMES, NOT_EXAMINED, NOT_RECEIVED, UNREAD
from ground_tools.decode.passes import DecodedPass, decode_pass
from ground_tools.decode.records import Reception, receive

__all__ = [
    "GROUND_NAMES",
    "MAX_DOWNLINK_BYTES",
    "NOT_EXAMINED",
    "NOT_RECEIVED",
    "UNREAD",
    "Alert",
    "Chip",
    "DecodedPass",
    "Reception",
    "decode_passes",
    "downlink_of",
    "read_bytes",
    "read_downlink",
    "read_reception",
    "receive",
]

MAX_DOWNLINK_BYTES = 256 << 20
MAX_PASSES = 1000


def read_downlink(path: Path | str) -> list[DecodedPass]:
    """Returns every pass of which an intact packet came, in the order that they began to arrive."""
    return decode_passes(read_reception(downlink_of(Path(path))), str(path))


def downlink_of(path: Path) -> Path:
    """Returns the downlink in a run's folder, or the path itself if it is not a folder."""
    return path / DOWNLINK if path.is_dir() else path


def read_reception(path: Path | str) -> Reception:
    return receive(read_bytes(path), str(path))


def read_bytes(path: Path | str) -> bytes:
    with Path(path).open("rb") as file:
        data = file.read(MAX_DOWNLINK_BYTES + 1)
    require(len(data) <= MAX_DOWNLINK_BYTES, f"{path} is over the limit of {MAX_DOWNLINK_BYTES >> 20} MiB")
    return data


def decode_passes(reception: Reception, source: str) -> list[DecodedPass]:
    require(len(reception.passes) <= MAX_PASSES, f"{source} holds over {MAX_PASSES:,} passes; split it")
    return [decode_pass(key, products, source) for key, products in reception.passes.items()]
