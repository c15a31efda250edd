"""Carries out the telecommands of one connection or radio, and makes the reports that answer them."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from typing import Any, Callable, Tuple

import numpy as np

from flightsw import telecommands
from flightsw.base.errors import InputError, require
from flightsw.base.packed_table import PackedTable
from flightsw.bench.link import Channel, LinkError
from flightsw.bench.unit import PassRequest, Unit
from flightsw.protocol import ccsds, packets, reports
from flightsw.protocol.reports import Failure, Origin, RefusalError, refuse_unless
from flightsw.telecommands import LoadContacts, LoadHotSpots, SetParameter, Start, TablePart
from flightsw.uplink.settings import Setting, threshold_change, unknown_setting
from flightsw.uplink.staging import TABLE, read_table

Kind = Tuple[int, int]  # a telecommand's service and subtype
_ORIGINS = {"original": Origin.PROFILE, "activated": Origin.ACTIVATED, "installed": Origin.INSTALLED}
_report_numbers = itertools.count()
#: An upload's timers run for this long, and for as long as the link takes over some packets.
_TIMER_S, _TIMER_PACKETS = 1.0, 4


class Handlers:
    """`send` is for the reports that cannot wait for their telecommand to end. A radio has no `channel`."""

    def __init__(self, unit: Unit, send: Callable[[list[bytes]], None], channel: Channel | None) -> None:
        self.admitted: PassRequest | None = None  # by the last telecommand; the caller must launch it
        self._unit, self._send, self._channel = unit, send, channel
        self._route = "bench" if channel else "radio"
        self._tables: dict[Kind, tuple[np.ndarray, int]] = {}  # those partly loaded, and how many rows have come
        self._answers: list[bytes] = []
        self._request_id = self._step = 0

    def answer(self, packet: bytes) -> list[bytes]:
        """Returns the reports that have not already been sent. A PDU is not acknowledged, unless it is refused."""
        self._request_id, self._step = int.from_bytes(packet[:4], "big"), 0
        self.admitted, failure = None, reports.REJECTED
        try:
            apid, kind, arguments = telecommands.parse_telecommand(packet)
            ours = self._unit.payload.profile.link.apids["link"]
            refuse_unless(apid == ours, Failure.WRONG_APID, f"the unit takes telecommands on APID {ours}, not {apid}")
            acknowledged, failure = kind != telecommands.CFDP, reports.FAILED
            if acknowledged:
                self._report(reports.ACCEPTED)
            _HANDLERS[kind](self, kind, arguments)
            if acknowledged:
                self._report(reports.COMPLETED)
        except (InputError, OSError) as error:
            code = getattr(error, "code", Failure.DISK if isinstance(error, OSError) else Failure.MALFORMED)
            self._report(failure, str(error).encode(errors="replace"), failure_code=code)
        return self._take_answers()

    def reject(self, packet: bytes, refusal: RefusalError, counter: int, challenge: bytes) -> list[bytes]:
        """Returns the answers to a telecommand that was not signed as it should be."""
        link, self._request_id = self._unit.payload.profile.link, int.from_bytes(packet[:4], "big")
        self._report(reports.REJECTED, str(refusal).encode(), failure_code=refusal.code)
        sizes = {"rate_bps": link.rate_bps, "max_packet_bytes": link.max_packet_bytes}
        self._report(reports.CHALLENGE, challenge, counter=counter, **sizes)
        return self._take_answers()

    def unasked(self) -> list[bytes]:
        """Returns the PDUs that an upload's timers have made due."""
        link = self._unit.payload.profile.link
        timer_s = _TIMER_S + _TIMER_PACKETS * 8 * link.max_packet_bytes / link.rate_bps
        for pdu in self._unit.receiver.due(reports.CFDP.capacity(link.max_packet_bytes), timer_s, self._route):
            self._report(reports.CFDP, pdu)
        return self._take_answers()

    def _ping(self, *_: object) -> None:
        self._report(reports.ALIVE)

    def _start(self, _: Kind, start: Start) -> None:
        self.admitted = self._unit.admit(start, self._channel)

    def _abort(self, *_: object) -> None:
        refuse_unless(self._unit.abort(), Failure.WRONG_STATE, "no pass is in flight")

    def _set(self, kind: Kind, parameter: SetParameter) -> None:
        self._unit.settings.order(threshold_change(self._unit.payload, *parameter), keep=kind in telecommands.KEPT)
        self._report(reports.PARAMETERS, np.array([tuple(parameter)], reports.PARAMETERS.item_dtype).tobytes())

    def _load(self, kind: Kind, part: TablePart) -> None:
        """A table takes effect only once its last part has come."""
        key, layout = telecommands.TABLES[kind]
        if not part.first_row:
            self._tables[kind] = np.empty((part.total_rows, layout.size // 8)), 0
        rows, filled = self._tables.pop(kind, (np.empty((0, 3)), 0))
        in_order = (part.first_row, part.total_rows) == (filled, len(rows))
        require(in_order, "a table's parts must come in order, on one connection")
        end = filled + len(part.rows)
        rows[filled:end] = np.reshape(part.rows, (-1, rows.shape[1]))
        keep = kind in telecommands.KEPT
        if end < len(rows):
            self._tables[kind] = rows, end
        elif key == "contacts":
            self._unit.settings.order(LoadContacts(tuple(map(tuple, rows.tolist()))), keep)
        else:
            self._unit.settings.order(LoadHotSpots(PackedTable(rows)), keep)

    def _get(self, _: Kind, name: str) -> None:
        unit = self._unit
        payload, selection = unit.payload, unit.activation.selection
        settings = [
            Setting("model", payload.bundle.manifest.name, _ORIGINS[selection.origin]),
            Setting("profile", payload.profile.name, Origin.ACTIVATED if selection.profile else Origin.PROFILE),
            *unit.settings.report(payload),
        ]
        if payload.calibration:
            origin = Origin.ACTIVATED if selection.calibration else Origin.PROFILE
            settings.insert(2, Setting("calibration", payload.calibration.name, origin))
        chosen = [setting for setting in settings if name in ("", setting.name)]
        if not chosen:
            raise unknown_setting(name, [setting.name for setting in settings])
        for each, value, origin, limits, profile_value in chosen:
            text, number = (f"{each}={value}", None) if isinstance(value, str) else (each, value)
            low, high = limits or (None, None)
            numbers = {"value": number, "low": low, "high": high, "profile_value": profile_value}
            known = {field: math.nan if number is None else number for field, number in numbers.items()}
            self._report(reports.SETTING, text.encode(errors="replace"), origin=origin, **known)

    def _reset(self, _: Kind, name: str) -> None:
        activated = ("model", "profile", "calibration")
        refuse_unless(name not in activated, Failure.UNKNOWN_NAME, f"the {name} is undone by `rollback`")
        self._unit.settings.reset(name, self._unit.payload)

    def _activate(self, _: Kind, name: str) -> None:
        staged = self._unit.staging.find(name)
        if staged and staged.suffix == TABLE:
            self._unit.settings.order(read_table(staged), keep=True)
        else:
            self._unit.activation.activate(name, self._progress)

    def _roll_back(self, *_: object) -> None:
        self._unit.activation.roll_back()

    def _receive(self, _: Kind, pdu: bytes) -> None:
        answer = self._unit.receiver.receive(
            pdu, reports.CFDP.capacity(self._unit.payload.profile.link.max_packet_bytes), self._route
        )
        for reply in answer.pdus:
            self._report(reports.CFDP, reply)
        if answer.refusal:
            raise RefusalError(answer.refusal.code, str(answer.refusal))

    def _progress(self, text: str) -> None:
        """Sends a progress report at once. The work goes on if the ground has gone."""
        self._step += 1
        self._report(reports.PROGRESS, text.encode(errors="replace"), step=self._step & 0xFFFF)
        with contextlib.suppress(LinkError):
            self._send(self._take_answers())

    def _take_answers(self) -> list[bytes]:
        answers, self._answers = self._answers, []
        return answers

    def _report(self, kind: packets.Kind, items: bytes = b"", **values: float) -> None:
        link, number = self._unit.payload.profile.link, next(_report_numbers) & 0xFFFF_FFFF
        values.update(request_id=self._request_id, product_number=number)
        values.update(format_version=packets.FORMAT_VERSION, spacecraft_id=link.spacecraft_id)
        if kind.items:
            items = items[: kind.capacity(link.max_packet_bytes) * kind.item_dtype.itemsize]
            values["count"] = len(items) // kind.item_dtype.itemsize
        body = np.array(tuple(values.get(field.name, 0) for field in kind.fields), kind.dtype).tobytes() + items
        time_us = max(time.time_ns() // 1000 - link.epoch_posix_s * 1_000_000, 0)
        self._answers.append(ccsds.encode(link.apids["link"], number, kind.service, kind.subtype, time_us, body))


_HANDLERS: dict[Kind, Callable[[Handlers, Kind, Any], None]] = {
    telecommands.PING: Handlers._ping,
    telecommands.START: Handlers._start,
    telecommands.ABORT: Handlers._abort,
    telecommands.SET_PARAMETER: Handlers._set,
    telecommands.KEEP_PARAMETER: Handlers._set,
    **dict.fromkeys(telecommands.TABLES, Handlers._load),
    telecommands.GET: Handlers._get,
    telecommands.RESET: Handlers._reset,
    telecommands.ACTIVATE: Handlers._activate,
    telecommands.ROLLBACK: Handlers._roll_back,
    telecommands.CFDP: Handlers._receive,
}
