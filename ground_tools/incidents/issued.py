"""The record of the ids and messages that a folder has given out, so that none of them ever changes."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from flightsw.base.errors import InputError
from flightsw.base.files import write_durably
from flightsw.base.schema import check_version
from ground_tools.incidents.cap import CapSettings, Reference
from ground_tools.incidents.sightings import Anchor

RECORD = ".flightsw-issued.json"
FORMAT_VERSION = 1


class Told(NamedTuple):
    """What an incident's last message said."""

    time_s: float  # of its news
    digest: str


@dataclass(slots=True)
class Entry:
    """All that has been given out under one id."""

    anchor: Anchor
    merged: bool = False
    messages: list[Reference] = field(default_factory=list)  # the first, the last, and those that have not expired
    told: Told | None = None


@dataclass
class Issued:
    entries: dict[str, Entry] = field(default_factory=dict)  # by id, the oldest first
    settings: CapSettings = field(default_factory=CapSettings)

    @classmethod
    def read(cls, folder: Path) -> Issued | None:
        path = folder / RECORD
        if not path.exists():
            return None
        try:
            data = json.loads(path.read_bytes())
            check_version(data["format_version"], FORMAT_VERSION, str(path))
            entries = {
                name: Entry(Anchor(*anchor), merged, [Reference(*each) for each in messages], told and Told(*told))
                for name, anchor, merged, messages, told in data["entries"]
            }
            return cls(entries, CapSettings(**data["settings"]))
        except InputError:
            raise
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{path} is damaged ({error}); restore it, or choose another --out") from None

    def write(self, folder: Path) -> None:
        entries = [(name, each.anchor, each.merged, each.messages, each.told) for name, each in self.entries.items()]
        data = {"format_version": FORMAT_VERSION, "settings": dataclasses.asdict(self.settings), "entries": entries}
        write_durably(folder / RECORD, json.dumps(data).encode())
