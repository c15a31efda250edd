"""Rewrites the end of docs/packets.md from the packet table: `python -m ground_tools.packet_reference PAGE`."""

from __future__ import annotations

import enum
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flightsw.protocol import ccsds, packets
from flightsw.protocol.packets import Field, Kind
from ground_tools.decode.records import members
from ground_tools.mission_control.xtce import EVERY_KIND, HEADER

#: What follows this in the page is generated.
_MARK = " -->\n"
_INTRODUCTION = f"""
## Packets

`downlink.bin` is CCSDS Space Packets end to end, in format version {packets.FORMAT_VERSION}. Each stands alone and fits
`link.max_packet_bytes`. [Mission control](mission-control.md#xtce) has them as XTCE.

A packet is a {ccsds.HEADER_BYTES}-byte header, a body, and a CRC-16 of both (polynomial 0x1021, from 0xFFFF). All is
big-endian, with no padding. Spacecraft, pass and product numbers identify a packet. Its time counts as POSIX time does,
without leap seconds, or from line 0 if the pass has no time. The header follows PUS-C, but the services are not
complete, and those from 128 are ours. Its fields, in bits, are:
"""


def with_reference(page: str) -> str:
    """Returns the page with its generated part made afresh."""
    header = "".join(f"- `{name}:{bits}`" + f" ({about})" * bool(about) + "\n" for name, bits, about in HEADER)
    layouts: dict[object, list[Kind]] = {}
    for kind in EVERY_KIND:
        layouts.setdefault((kind.fields, kind.items), []).append(kind)
    map_values = _members(Field("run", "u2", names=packets.Ground))
    parts = [
        _INTRODUCTION,
        header,
        "## Bodies\n",
        "Each kind has its service, subtype and priority after its name. A body is its fields, then `count` items if "
        "it has any. The kinds from `accepted` on answer telecommands.\n",
        f"*Identity* stands for:\n\n{_fields(packets.IDENTITY)}",
        *map(_body, layouts.values()),
        "## Map values\n",
        f"{map_values}. Only clear, fire, scar and no_fire_seen were examined.\n",
    ]
    return page[: page.index(_MARK)] + _MARK + "\n".join(parts)


def _body(kinds: Sequence[Kind]) -> str:
    """Describes kinds that share a layout."""
    names = "\n".join(f"**`{k.name}`** ({k.service},{k.subtype}; {k.priority.name.lower()}). {k.about}" for k in kinds)
    items = f"- each item is\n{_fields(kinds[0].items, indent='  ')}" if kinds[0].items else ""
    return f"{names}\n\n{_fields(kinds[0].fields, abridged=True)}{items}"


def _fields(fields: Sequence[Field], abridged: bool = False, indent: str = "") -> str:
    """Returns a list, in which neighbours with the same note share a line."""
    lines = []
    for note, group in itertools.groupby(fields, lambda f: None if abridged and f in packets.IDENTITY else _note(f)):
        names = ", ".join(f"`{field.name}:{np.dtype(field.type)}`" for field in group)
        lines.append("*identity*" if note is None else names + f" ({note})" * bool(note))
    return "".join(f"{indent}- {line}\n" for line in lines)


def _note(field: Field) -> str:
    unit = "" if field.name.lower().endswith(f"_{field.unit}".lower()) else field.unit
    return "" if field == packets.COUNT else "; ".join(filter(None, (unit, field.about, _members(field))))


def _members(field: Field) -> str:
    lead = "the sum of " if field.names and issubclass(field.names, enum.Flag) else ""
    return lead + ", ".join(f"{value} {name}" for name, value in members(field).items())


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_reference(path.read_text()))
