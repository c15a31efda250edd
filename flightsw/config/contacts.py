"""Reads a table of ground-station contacts."""

from __future__ import annotations

from pathlib import Path

from flightsw.base.csv_table import read_table
from flightsw.base.errors import require
from flightsw.telecommands import MAX_CONTACTS

_COLUMNS = {"start": ("start_utc", "start_time", "aos"), "end": ("end_utc", "end_time", "stop", "los"), "rate_bps": ()}


def read_contacts(path: Path) -> list[tuple[float, ...]]:
    """Returns the start and end of each contact in POSIX seconds, and then its rate if it has one of its own."""
    contacts: list[tuple[float, ...]] = []
    for row in read_table(path, _COLUMNS, ("start", "end")):
        rate_bps = [row.number("rate_bps", 1, (1 << 32) - 1)] if row.cells.get("rate_bps") else []
        contacts.append((row.time_s("start"), row.time_s("end"), *rate_bps))
        require(contacts[-1][0] < contacts[-1][1], f"{row.where}: the contact must end after it starts")
        require(len(contacts) <= MAX_CONTACTS, f"{path} is over the limit of {MAX_CONTACTS:,} contacts")
    return contacts
