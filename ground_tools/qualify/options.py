"""The options of a qualification, and the command line that gives them."""

from __future__ import annotations

import dataclasses
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from flightsw.base.errors import require
from flightsw.config.options import RunOptions
from ground_tools.ingest import IngestOptions

#: MLPerf's minimum, since heat makes samples depend on one another.
FULL_DURATION_S = 600.0
MAX_DURATION_S = 86400.0
_INPUT_FLAGS = {
    "bands": "--bands",
    "sun_elevation_deg": "--sun-elevation",
    "scale": "--scale",
    "offset": "--offset",
    "reader": "--reader",
}


@dataclass(frozen=True)
class QualifyOptions:
    run: RunOptions = dataclasses.field(default_factory=RunOptions)  # its profile, backend, sets, threads and faults
    unit: str | None = None  # HOST:PORT; by default one is started here
    key_file: Path | None = None
    duration_s: float = FULL_DURATION_S  # of the design load and the soak together
    feed: Literal["held", "live"] = "held"
    radio: str | None = None  # kiss:DEVICE, the ground's end of the unit's radio, where its packets are timed

    def __post_init__(self) -> None:
        require(0 < self.duration_s <= MAX_DURATION_S, f"--duration-s must be above 0, and at most {MAX_DURATION_S:g}")
        require(self.unit or not self.key_file, "--key-file goes with --unit")
        require(self.unit or self.radio is None, "--radio goes with --unit, since the unit has the link's other end")


@dataclass(frozen=True)
class Invocation:
    """All that a qualification was asked to do, so that it can say how to do it again."""

    source: Path | None
    out: Path
    options: QualifyOptions
    ingest_options: IngestOptions

    def command(self) -> str:
        options, run = self.options, self.options.run
        words = ["flightsw-ground", "qualify", *self._input_words(), f"--out={self.out}", *self._profile_words()]
        words += _flags({"--threads": run.threads}) + [f"--fault={fault}" for fault in run.faults]
        words += self._unit_words() + _flags(
            {"--duration-s": f"{options.duration_s:g}", "--feed": options.feed, "--radio": options.radio}
        )
        return shlex.join(words)

    def on_unit(self, command: str) -> str:
        """Returns a command of the flight software, with this qualification's profile."""
        return shlex.join(["flightsw", command, *self._profile_words()])

    def sizing(self) -> str:
        return shlex.join(["flightsw-ground", "size", *self._input_words(), *self._profile_words()])

    def overrides(self) -> list[str]:
        """Returns each option that makes what was flown differ from the profile."""
        run = self.options.run
        changed = _flags({"--backend": run.backend, "--threads": run.threads})
        return [*(f"--set={each}" for each in run.settings), *changed, *(f"--fault={fault}" for fault in run.faults)]

    def telecommand(self, name: str) -> str:
        return shlex.join(["flightsw-ground", "command", name, *self._unit_words()])

    def _profile_words(self) -> list[str]:
        run = self.options.run
        return _flags({"--profile": run.profile, "--backend": run.backend}) + [f"--set={each}" for each in run.settings]

    def _unit_words(self) -> list[str]:
        return _flags({"--unit": self.options.unit, "--key-file": self.options.key_file})

    def _input_words(self) -> list[str]:
        if self.source is None:
            return []
        given = {flag: getattr(self.ingest_options, name) for name, flag in _INPUT_FLAGS.items()}
        given["--bands"] = ",".join(given["--bands"]) or None
        return [str(self.source), *_flags(given), *["--unchecked"] * self.ingest_options.unchecked]


def _flags(values: dict[str, object]) -> list[str]:
    return [f"{flag}={value}" for flag, value in values.items() if value is not None]
