"""What one run is given, and the hashes that tell it from other runs."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Sequence

from flightsw import __version__
from flightsw.base.errors import InputError, require
from flightsw.base.schema import hashed_form
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload, digest
from flightsw.downlink.radio import FOREVER_US
from flightsw.environment.faults import Faults
from flightsw.geolocation import Geolocation
from flightsw.passfile import PassHeader, PassReader
from flightsw.suspects import of_sensor
from flightsw.telecommands import Opening


@dataclass(frozen=True)
class Turn:
    """Makes a simulated run one of a series that a ground process flies, as a mission does.

    Its memory is the plan's alone, and its radio stops when its processing ends.
    """

    waited_us: int = 0  # from line 0 until the unit was free to start on it


@dataclass(frozen=True)
class RunContext:
    payload: Payload
    header: PassHeader
    ties: Geolocation | None
    faults: Faults
    clock: str  # simulated, real or trace
    trace: Path | None
    until_us: int  # the radio stops here
    pass_number: int  # of a first, untroubled flight, until `as_flight` says which this is
    trace_identity: str  # a trace plays only in a run that shares this
    identity: str  # a journal resumes only in a run that shares this
    opening: Opening
    turn: Turn | None = None
    resumable: bool = True  # a feed cannot be read again, and a real radio cannot take back what it has sent
    growing: bool = False  # the pass's length or its navigation is known only as far as it has been read

    @classmethod
    def of(
        cls, reader: PassReader, payload: Payload, options: RunOptions, opening: Opening | None = None
    ) -> RunContext:
        """Checks that the payload can fly the pass with those options. A bench unit gives an `opening`."""
        header, faults = reader.header, Faults(options.faults)
        roles = payload.roles(header)
        if payload.contacts is not None:
            check_contacts(payload.contacts, header, may_wait=bool(options.spool) or options.until_s is not None)
        faults.check_model(payload)
        clock = "trace" if options.trace and options.clock != "real" else options.clock or "simulated"
        until_us = FOREVER_US if options.until_s is None else round(options.until_s * 1e6)
        content = digest(reader.header_checksum, reader.content_checksum, payload.profile_digest, payload.bundle.digest)
        traced = digest(content, list(options.faults), until_us)
        costs = payload.listed_costs and hashed_form(payload.listed_costs)
        identity = digest(traced, clock, payload.backend, costs, __version__)
        number = int(content[:8], 16)
        on_board = [fault for fault in options.faults if not fault.startswith("packet-")]
        opening = replace(opening or Opening(), flight=os.urandom(8).hex() if clock == "real" else " ".join(on_board))
        opening, trace = replace(opening, suspects=of_sensor(opening.suspects, header.width, roles)), options.trace
        return cls(payload, header, reader.ties, faults, clock, trace, until_us, number, traced, identity, opening)

    def as_flight(self, earlier: int) -> RunContext:
        """Numbers this flight of the pass. `earlier` is 0 for a new spool, and never repeats within one."""
        if not (earlier or self.opening.flight):
            return self
        return replace(self, pass_number=int(digest(self.pass_number, earlier, self.opening.flight)[:8], 16))

    @property
    def profile_sha256(self) -> str:
        """The hash that the run reports. A bench's pacing is no part of it."""
        return self.opening.profile_sha256 or self.payload.profile_digest

    @property
    def paced(self) -> bool:
        """Whether the source is one that does not wait."""
        return self.payload.profile.source.paced or self.opening.live

    @property
    def real_clock(self) -> bool:
        """Whether the readings are measured ones, live or recorded."""
        return self.clock != "simulated"


def check_contacts(contacts: Sequence[Sequence[float]], header: PassHeader, may_wait: bool) -> None:
    """Refuses a table under which nothing could come down, unless the packets are meant to wait."""
    start_s = header.start_time_s
    if start_s is None:
        raise InputError("the pass has no start time, so a contact table cannot be placed against it")
    if not may_wait:
        check_contacts_to_come(contacts, start_s)


def check_contacts_to_come(contacts: Sequence[Sequence[float]], start_s: float) -> None:
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start_s))
    require(
        any(row[1] > start_s for row in contacts),
        f"the contact table ends before the pass starts, at {when}, so no alert could come down. "
        "Give a later table, or --spool DIR to keep the packets for another run",
    )
