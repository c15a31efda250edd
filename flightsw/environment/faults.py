"""Faults that users inject with `--fault NAME[:KEY=VALUE,...]`. Each strikes the same place on every run."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Iterable, Iterator, Sequence

from backends.runtimes import RUNTIMES
from flightsw.base.errors import require, unknown
from flightsw.base.schema import build
from flightsw.config.payload import Payload
from flightsw.inference.workers import Call
from flightsw.passfile import PassHeader, Strip

_SPAN = ("line", "lines")
_ELEMENTS, _ELEMENTS_BY = ((*_SPAN, "band", "column", "columns", key) for key in ("count", "by"))
_OF_READINGS = ("-lines", "-band", "-pixel")
_DEFAULTS = {
    "corrupt-strip": {"lines": 1},
    "lost-strip": {"lines": 1},
    "repeated-lines": {"every": 1},
    "late-band": {"by": 3},
}
#: Each fault's keys, and what it does.
FAULTS = {
    "corrupt-strip": (_SPAN, "strips fail their checksum (one, unless `lines` is given)"),
    "lost-strip": (_SPAN, "strips never come (one, unless `lines` is given)"),
    "blank-lines": (_SPAN, "every band reads as fill"),
    "repeated-lines": ((*_SPAN, "band", "every"), "the last `every` lines come again and again, in one band or in all"),
    "dead-band": ((*_SPAN, "band"), "a band reads as fill"),
    "constant-band": ((*_SPAN, "band", "count"), "a band holds a count"),
    "late-band": (("band", "by"), "a band sees the ground `by` lines late"),
    "stuck-pixel": (_ELEMENTS, "detectors of a band repeat a count; 0 makes them dead"),
    "warm-pixel": (_ELEMENTS_BY, "detectors read `by` counts high, or low if that is negative"),
    "noisy-pixel": (_ELEMENTS_BY, "detectors read up to `by` counts high or low"),
    "flickering-pixel": ((*_ELEMENTS_BY, "every"), "detectors jump `by` counts, on one line in `every`"),
    "model-bit": ((), "a bit of the model flips before it is checked"),
    "backend-nan": (_SPAN, "the network returns NaN"),
    "backend-error": (_SPAN, "the backend raises"),
    "backend-slow": ((*_SPAN, "ms"), "each call takes `ms` longer"),
    "backend-hang": (_SPAN, "a call never returns"),
    "memory-leak": (("line", "kib"), "the process grows by `kib` a line"),
    "disk-full": (_SPAN, "the spool's disk has no room"),
    "packet-loss": (("every",), "every nth packet is lost on its way down"),
    "packet-repeat": (("every",), "every nth packet arrives twice"),
    "packet-reorder": (("every",), "every nth packet arrives after the next"),
}


@dataclass(frozen=True)
class Fault:
    name: str
    line: int = 0
    lines: int = 1 << 30
    band: str = ""  # the profile's last required band, if not given
    column: int = 0
    columns: int = 1
    count: int = 65535
    by: int = 6000
    ms: float = 500.0
    kib: float = 64.0
    every: int = 10

    def __post_init__(self) -> None:
        require(min(self.line, self.column, self.ms, self.kib) >= 0, "its values cannot be negative")
        require(min(self.lines, self.columns, self.every) >= 1, "lines, columns and every must be at least 1")
        require(abs(self.by) <= 65535, "by must be within 65535 of zero")
        held = {"late-band": self.by, "repeated-lines": self.every}.get(self.name, 1)
        require(1 <= held <= 256, "it can hold back 1 to 256 lines")
        require(0 <= self.count <= 65535, "count must be 0 to 65535")

    def strikes(self, first_line: int, lines: int = 1) -> bool:
        return first_line < self.line + self.lines and self.line < first_line + lines


def parse_fault(text: str) -> Fault:
    name, _, rest = text.partition(":")
    if name not in FAULTS:
        raise unknown("fault", name, FAULTS)
    values: dict[str, object] = {**_DEFAULTS.get(name, {})}
    for key, _, value in (setting.partition("=") for setting in rest.split(",") if setting):
        if key not in FAULTS[name][0]:
            raise unknown(f"key of fault {name}", key, FAULTS[name][0] or ["(none)"])
        values[key] = value
    return build(Fault, {"name": name, **values}, f"--fault {text}")


class Faults:
    def __init__(self, texts: Sequence[str] = ()) -> None:
        self._faults = [parse_fault(text) for text in texts]

    def _named(self, *names: str) -> list[Fault]:
        return [fault for fault in self._faults if fault.name in names]

    def check_model(self, payload: Payload) -> None:
        if self._named("model-bit"):
            bundle = payload.bundle
            name = bundle.model(bundle.heads[0], RUNTIMES[payload.backend].model_format).path
            content = bytearray((bundle.folder / name).read_bytes())
            content[len(content) // 2] ^= 1
            bundle.verify(name, bytes(content))

    def strips(self, strips: Iterator[Strip], header: PassHeader, default_band: str) -> Iterator[Strip]:
        missing = self._named("corrupt-strip", "lost-strip")
        for fault in (fault for fault in self._faults if fault.name.endswith(_OF_READINGS)):
            from flightsw.environment.faulty_sensor import FaultySensor

            strips = map(FaultySensor(fault, header, default_band).spoil, strips)
        if not missing:
            return strips
        return (
            strip for strip in strips if not any(each.strikes(strip.first_line, len(strip.counts)) for each in missing)
        )

    def inject(self, calls: Sequence[Call]) -> None:
        for fault, call in itertools.product(self._faults, calls):
            head, top = call.head, int(call.places[0, 0]) * call.head.stride
            if fault.strikes(top, int(call.places[-1, 0]) * head.stride - top + head.span - 2 * head.halo):
                call.fault = {"backend-nan": "nan", "backend-error": "raise"}.get(fault.name, call.fault)
                call.delay_us += {"backend-slow": fault.ms * 1000, "backend-hang": math.inf}.get(fault.name, 0)

    def leaked_mib(self, line: int) -> float:
        return sum(max(line - fault.line, 0) * fault.kib / 1024 for fault in self._named("memory-leak"))

    def disk_full(self, line: int) -> bool:
        return any(fault.strikes(line) for fault in self._named("disk-full"))

    def packets(self, sent: Iterator[bytes], first_number: int) -> Iterator[bytes]:
        """What arrives of packets that are numbered in their order of sending."""
        faults = self._named("packet-loss", "packet-repeat", "packet-reorder")
        return _disturbed(enumerate(sent, first_number), faults) if faults else sent


def _disturbed(numbered: Iterable[tuple[int, bytes]], faults: Sequence[Fault]) -> Iterator[bytes]:
    held: list[bytes] = []
    for number, packet in numbered:
        struck = [fault.name for fault in faults if number % fault.every == 0]
        copies = [] if "packet-loss" in struck else [packet] * (1 + ("packet-repeat" in struck))
        if "packet-reorder" in struck and not held:
            held = copies
        else:
            yield from copies + held
            held = []
    yield from held
