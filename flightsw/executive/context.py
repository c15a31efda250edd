"""What one run is given, and the hashes that tell it from other runs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from flightsw.base.errors import require
from flightsw.base.schema import hashed_form
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload, digest
from flightsw.downlink.radio import FOREVER_US
from flightsw.environment.faults import Faults
from flightsw.geolocation import TiePoints
from flightsw.passfile import PassHeader, PassReader

#: The earliest release whose unfinished runs this one can resume.
RESUMABLE_SINCE = "0.1.0"


@dataclass(frozen=True)
class RunContext:
    payload: Payload
    header: PassHeader
    ties: TiePoints | None
    faults: Faults
    clock: str  # simulated, real or trace
    trace: Path | None
    until_us: int  # the radio stops here
    pass_number: int
    trace_identity: str  # a trace plays only in a run that shares this
    identity: str  # a journal resumes only in a run that shares this

    @classmethod
    def of(cls, reader: PassReader, payload: Payload, options: RunOptions) -> RunContext:
        """Checks that the payload can fly the pass with those options."""
        header, faults = reader.header, Faults(options.faults)
        payload.roles(header)
        known_start = payload.contacts is None or header.start_time_s is not None
        require(known_start, "the pass has no start time, so a contact table cannot be placed against it")
        faults.check_model(payload)
        clock = "trace" if options.trace and options.clock != "real" else options.clock
        until_us = FOREVER_US if options.until_s is None else round(options.until_s * 1e6)
        content = digest(reader.header_checksum, reader.content_checksum, payload.profile_digest, payload.bundle.digest)
        traced = digest(content, list(options.faults), until_us)
        costs = payload.costs and hashed_form(payload.costs)
        identity = digest(traced, clock, payload.backend, costs, RESUMABLE_SINCE)
        number = int(content[:8], 16)
        return cls(payload, header, reader.ties, faults, clock, options.trace, until_us, number, traced, identity)

    @property
    def real_clock(self) -> bool:
        """Whether the readings are measured ones, live or recorded."""
        return self.clock != "simulated"
