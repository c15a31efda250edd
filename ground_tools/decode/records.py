"""Sorts packets by pass and kind, drops repeats, and turns their bodies into arrays through the packet table."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flightsw.base.schema import check_version
from flightsw.downlink.encoder import NO_PASS
from flightsw.protocol import ccsds, packets
from flightsw.protocol.packets import Field, Kind
from flightsw.protocol.upgrade import upgrade_version_1
from ground_tools.decode.framing import find_packets

_KINDS = {(kind.service, kind.subtype): kind for kind in packets.KINDS}
_IDENTITY = np.dtype([(field.name, ">" + field.type) for field in packets.IDENTITY])
#: In seconds on the packets' time code. `contact_s` is when the contact that carried the packet opened.
TIMES = np.dtype([(name, "f8") for name in ("generated_s", "contact_s", "received_s")])


class Packet(NamedTuple):
    kind: Kind
    body: bytes
    times: tuple[float, float, float]


class Table(NamedTuple):
    """All the packets of one kind, in the order that they were made."""

    fields: np.ndarray
    items: np.ndarray  # each packet's `count` of them, end to end
    times: np.ndarray


@dataclass
class Reception:
    """What a downlink held. `passes` maps spacecraft and pass number to packets by product number."""

    passes: dict[tuple[int, int], dict[int, Packet]] = field(default_factory=dict)
    intact_packets: int = 0
    repeated_packets: int = 0
    unknown_packets: int = 0  # intact, but not laid out as any kind in the table
    damaged_bytes: int = 0


def receive(data: bytes, source: str) -> Reception:
    reception = Reception(damaged_bytes=len(data))
    burst_offset, burst_s, contact_s, byte_s = 0, math.nan, math.nan, math.nan
    for span, packet in find_packets(data):
        reception.intact_packets += 1
        reception.damaged_bytes -= span.stop - span.start
        identified = _identify(packet, source)
        if identified is None:
            reception.unknown_packets += 1
            continue
        kind, key, product_number, body = identified
        generated_s = packet.time_us / 1e6
        if kind is packets.BURST:
            burst = np.frombuffer(body, kind.dtype)[0]
            burst_offset, burst_s, byte_s = span.start, generated_s, 8 / (int(burst["rate_bps"]) or math.nan)
            contact_s = burst_s - float(burst["contact_open_s"])
            if key[1] == NO_PASS:  # the radio made it between passes
                continue
        received_s = burst_s + (span.stop - burst_offset) * byte_s
        dated = received_s >= generated_s and math.isfinite(contact_s)  # or else this packet's own burst was lost
        products = reception.passes.setdefault(key, {})
        if product_number in products:
            reception.repeated_packets += 1
        else:
            times = (generated_s, contact_s, received_s) if dated else (generated_s, math.nan, math.nan)
            products[product_number] = Packet(kind, body, times)
    return reception


def packet_numbers(data: bytes) -> tuple[int, int] | None:
    """Returns the pass number and the product number of one packet of a downlink."""
    packet = ccsds.decode(data)
    identified = _identify(packet, "the packet") if packet else None
    return (identified[1][1], identified[2]) if identified else None


def _identify(packet: ccsds.Telemetry, source: str) -> tuple[Kind, tuple[int, int], int, bytes] | None:
    """Returns the packet's kind, pass, product number and body. An older body is upgraded to today's layout."""
    kind, body = _KINDS.get((packet.service, packet.subtype)), packet.body
    if kind is None:
        return None
    offset, size = kind.dtype.fields["format_version"][1], kind.dtype.itemsize  # type: ignore[index]
    if len(body) < offset + _IDENTITY.itemsize:
        return None
    version, spacecraft_id, pass_number, product_number = np.frombuffer(body, _IDENTITY, 1, offset).item()
    if version > packets.FORMAT_VERSION:
        check_version(version, packets.FORMAT_VERSION, source)
    if version == 1:
        body = upgrade_version_1(kind, body) or b""
    if kind.items:
        size += int.from_bytes(body[size - 2 : size], "big") * kind.item_dtype.itemsize
    return (kind, (spacecraft_id, pass_number), product_number, body) if version and len(body) == size else None


def table(ordered: list[Packet], *kinds: Kind) -> Table:
    """Returns the packets of some kinds that share a layout."""
    kind, names = kinds[0], {kind.name for kind in kinds}
    chosen, size = [packet for packet in ordered if packet.kind.name in names], kind.dtype.itemsize
    fields = _native(b"".join(packet.body[:size] for packet in chosen), kind.dtype)
    items = _native(b"".join(packet.body[size:] for packet in chosen), kind.item_dtype) if kind.items else np.zeros(0)
    return Table(fields, items, np.array([packet.times for packet in chosen], TIMES))


def whole_files(parts: Table, *names: str) -> dict[tuple[int, ...], list[bytes]]:
    """Returns the copies of each file whose parts all came, in order, by the fields that tell files apart.

    If no one copy came whole, parts from different copies complete each other, provided that they agree.
    """
    found: dict[tuple[int, ...], list[tuple[int, int, int, bytes]]] = {}
    data, ends = parts.items.tobytes(), np.cumsum(parts.fields["count"], dtype=np.int64).tolist()
    described = parts.fields[[*names, "product_number", "offset", "total", "count"]].tolist()
    for (*key, number, offset, total, count), end in zip(described, ends, strict=True):
        found.setdefault(tuple(key), []).append((number, offset, total, data[end - count : end]))
    files = {}
    for key, some in found.items():
        # The parts of one copy have consecutive product numbers.
        breaks = [at for at, (number, offset, *_) in enumerate(some) if not offset or number != some[at - 1][0] + 1]
        copies = [_joined(some[start:stop]) for start, stop in itertools.pairwise([*breaks, len(some)])]
        if whole := list(filter(None, copies)) or list(filter(None, [_joined(some)])):
            files[key] = whole
    return files


def _joined(parts: list[tuple[int, int, int, bytes]]) -> bytes | None:
    content = b""
    for offset, total, data in sorted({part[1:] for part in parts}):
        if offset != len(content) or total != parts[0][2]:
            return None
        content += data
    return content if len(content) == parts[0][2] else None


def members(field: Field) -> dict[str, int]:
    """Returns the values of an enumerated field, by lower-case name."""
    return {name.lower(): int(member) for name, member in getattr(field.names, "__members__", {}).items()}


def _native(data: bytes, dtype: np.dtype) -> np.ndarray:
    """Returns the records in this machine's byte order, with a plain NaN for every float that is not finite."""
    records = np.frombuffer(data, dtype).astype(dtype.newbyteorder("="))
    for name in dtype.names or ():
        if dtype[name].kind == "f":
            records[name][~np.isfinite(records[name])] = np.nan
    return records
