"""docs/packets.md, generated from the packet table: `python -m ground_tools.packet_reference > docs/packets.md`."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence

import numpy as np

from flightsw.protocol import ccsds, packets, reports
from flightsw.protocol.packets import Field, Kind
from ground_tools.decode.records import members
from ground_tools.mission_control.xtce import EVERY_KIND, HEADER

_INTRODUCTION = f"""# Packets

<!-- From flightsw/protocol/packets.py: python -m ground_tools.packet_reference > docs/packets.md -->

`downlink.bin` is CCSDS Space Packets end to end, in the order that they were sent. This is format version
{packets.FORMAT_VERSION}. Each packet stands alone and fits the profile's `link.max_packet_bytes`.
[Mission control](mission-control.md) has the same table as XTCE.

- A packet is a {ccsds.HEADER_BYTES}-byte header, a body, and a CRC-16 of both (polynomial 0x1021, from 0xFFFF).
- Everything is big-endian, with no padding. A body is its fields, then `count` items if it has any.
- The service and subtype give the kind. The APID gives only the priority, and the profile chooses it.
- Spacecraft, pass and product numbers identify a packet. The 14-bit sequence count does not, because it wraps.
- Time is a CCSDS unsegmented code (CUC) with its P-field. It counts as POSIX time does, leaving leap seconds
  out, where the standard counts every second: tell a receiver so. If the pass has no time, it counts from line 0.
- The header follows PUS-C, but the service is not complete: housekeeping has one fixed structure, and events carry
  their number and then fixed fields. Services from 128 are ours.
"""


def reference() -> str:
    kinds = [
        (f"[`{k.name}`](#{k.name})", f"{k.service}, {k.subtype}", k.priority.name.lower(), k.about) for k in EVERY_KIND
    ]
    priorities = ", ".join(priority.name.lower() for priority in packets.Priority if priority < packets.Priority.LINK)
    parts = [
        _INTRODUCTION,
        "## Kinds\n",
        f"Queues leave in this order: {priorities}. A link packet is made as the radio sends, and never queued.\n",
        f"The kinds from `{reports.REPORTS[0].name}` on answer telecommands, on the bench link only.\n",
        _table(("kind", "service, subtype", "priority", "content"), kinds),
        "## Header\n",
        _table(("field", "bits", "value"), [(f"`{name}`", bits, about) for name, bits, about in HEADER]),
        "## Bodies\n",
        "Every body holds these four fields, shown below as *identity*.\n",
        _fields(packets.IDENTITY),
        *map(_body, EVERY_KIND),
        "## Map values\n",
        f"{_members(Field('run', 'u2', names=packets.Ground))}. From cloud on, the ground was not examined.\n",
    ]
    return "\n".join(parts)


def _body(kind: Kind) -> str:
    twin = next(other for other in EVERY_KIND if (other.fields, other.items) == (kind.fields, kind.items))
    if twin is not kind:
        return f"### {kind.name}\n\nAs [`{twin.name}`](#{twin.name}).\n"
    items = f"\nEach item, {kind.item_dtype.itemsize} bytes:\n\n{_fields(kind.items)}" if kind.items else ""
    return f"### {kind.name}\n\n{_fields(kind.fields, abridged=True)}{items}"


def _fields(fields: Sequence[Field], abridged: bool = False) -> str:
    rows: list[Sequence[object]] = []
    offset = 0
    for field in fields:
        if not abridged or field not in packets.IDENTITY:
            about = "; ".join(filter(None, (field.about, _members(field))))
            rows.append((offset, f"`{field.name}`", np.dtype(field.type), field.unit, about))
        elif field == packets.IDENTITY[0]:
            rows.append((offset, "*identity*", "", "", ""))
        offset += np.dtype(field.type).itemsize
    return _table(("offset", "field", "type", "unit", "meaning"), rows)


def _members(field: Field) -> str:
    lead = "the sum of " if field.names and issubclass(field.names, enum.Flag) else ""
    return lead + ", ".join(f"{value} {name}" for name, value in members(field).items())


def _table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (heading, ["---"] * len(heading), *rows))


if __name__ == "__main__":
    print(reference(), end="")
