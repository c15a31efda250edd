"""Commands a unit over a radio, where any frame may be lost and anyone may send."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Iterator, Sequence

from flightsw import telecommands
from flightsw.base.errors import InputError
from flightsw.bench.link import LinkError
from flightsw.protocol import ccsds, cfdp, reports, signing
from flightsw.protocol.reports import Failure
from flightsw.telecommands import Arguments, Telecommand, encode_telecommand
from ground_tools.bench.commander import Commander, Report, accepted, read_reports
from ground_tools.mission_control.radio import GroundPort, is_report

#: A frame that gets no answer is sent this many times.
TRIES = 8
#: An answer may take this long, and as long as the link takes over some packets. A step of an activation, longer.
_ANSWER_S, _ANSWER_PACKETS, _STEP_S = 1.5, 8, 15.0
_QUIET_S = 0.05
_ENDINGS = (reports.COMPLETED, reports.FAILED, reports.REJECTED)


class RadioClient(Commander):
    def __init__(self, radio: str, key: bytes) -> None:
        self._port, self._key = GroundPort(radio, follow=None), key
        self._nonce, self._counter, self._sequence = b"", 0, secrets.randbelow(ccsds.SEQUENCE_MODULUS)
        self._apid, self._rate_bps, self._answer_s = 0, float("inf"), _ANSWER_S
        self._free_s, self._silent_rounds, self._downlink_packets = 0.0, 0, 0
        self._pending: list[Report] = []
        try:
            self.reconnect("Is it running with --radio, at this baud rate?")
        except BaseException:
            self.close()
            raise

    @property
    def kept_packets(self) -> int:
        """How many of the downlink's packets came meanwhile, and wait for a follower."""
        return 0 if self._port.followed else self._downlink_packets

    def close(self) -> None:
        self._port.close()

    def reconnect(self, advice: str) -> None:
        """Has the unit reject a ping, since with that it says how to sign."""
        frames, answered = [], False
        for _ in range(TRIES):
            frames.append(signing.sign(self._packet(telecommands.PING, None), self._key, secrets.token_bytes(16), 0))
            self._port.send(frames[-1])
            while report := self._next(self._answer_s):
                answered |= report.kind is reports.CHALLENGE
                if report.kind is reports.CHALLENGE and any(self._take_challenge(report, each) for each in frames):
                    return
            if answered and len(frames) > 1:  # the first may have been meant for another commander
                raise InputError(f"the unit on {self._port.device} has another key; give its --key-file")
        raise LinkError(f"no unit answers on {self._port.device}. {advice}")

    def ask(
        self, kind: tuple[int, int], arguments: Arguments = None, say: Callable[[str], object] = lambda _: None
    ) -> list[Report]:
        """The same frame is sent until it is answered, so the unit cannot carry it out twice."""
        packet = self._packet(kind, arguments)
        frame, only_reads = self._signed(packet), kind in (telecommands.PING, telecommands.GET)
        for attempt in range(TRIES):
            self._send(frame)
            answers = self._answers_to(packet, say)
            numbers = [int(answer.fields["product_number"]) for answer in answers]
            ended = bool(answers) and answers[-1].kind in _ENDINGS
            code = answers[-1].fields["failure_code"] if ended and answers[-1].kind is reports.REJECTED else None
            gaps = ended and not code and (len(answers) < 2 or numbers[-1] - numbers[0] >= len(numbers))
            if code == Failure.REPLAYED and attempt and not only_reads:
                raise LinkError("the unit took the telecommand, but its answer was lost; `get` shows what is in force")
            if ended and not (only_reads and (gaps or code == Failure.REPLAYED)):
                return [answer for answer in accepted(answers) if answer.kind is not reports.PROGRESS]
            if only_reads:
                packet = self._packet(kind, arguments)
                frame = self._signed(packet)
        raise LinkError(f"the unit on {self._port.device} has stopped answering")

    def exchange(self, pdus: Sequence[bytes]) -> list[bytes]:
        for pdu in pdus:
            self._send(self._signed(self._packet(telecommands.CFDP, pdu)))
        asking = not pdus or isinstance(cfdp.parse_pdu(pdus[-1])[1], cfdp.EndOfFile | cfdp.Prompt)
        answers, wait_s = [], self._answer_s if asking else _QUIET_S
        while report := self._next(wait_s):
            if self._disowns_us(report):
                raise LinkError("the unit has restarted")
            if report.kind in (reports.CFDP, reports.FAILED):
                answers.append(report)
                wait_s = _QUIET_S + 2 * 8 * self.max_packet_bytes / self._rate_bps
        self._silent_rounds = 0 if answers else self._silent_rounds + asking
        if self._silent_rounds > 2 * TRIES:
            self._silent_rounds = 0
            raise LinkError(f"the unit on {self._port.device} has stopped answering")
        return [answer.items for answer in accepted(answers)]

    def forward(self, packet: bytes) -> Iterator[Report]:
        self._send(self._signed(packet))
        return iter(())

    def unasked(self) -> list[Report]:
        heard, self._pending = self._pending + self._read(), []
        if any(map(self._disowns_us, heard)):
            self.reconnect("Telecommands cannot be signed")
        return [report for report in heard if report.kind is not reports.CHALLENGE]

    def _disowns_us(self, report: Report) -> bool:
        """Whether it shows that the unit has restarted, and so has another nonce."""
        return report.kind is reports.CHALLENGE and not report.items.startswith(self._nonce)

    def _take_challenge(self, report: Report, frame: bytes) -> bool:
        nonce, counter = report.items[: signing.NONCE_BYTES], int(report.fields["counter"])
        if len(nonce) < signing.NONCE_BYTES or report.items != signing.challenge(frame, self._key, nonce, counter):
            return False
        self._nonce, self._counter, self._apid = nonce, counter, int.from_bytes(report.packet[:2], "big") & 0x7FF
        self._rate_bps = max(int(report.fields["rate_bps"]), 1)
        self.max_packet_bytes = int(report.fields["max_packet_bytes"]) - signing.SIGNATURE_BYTES
        self.table_packet_bytes = self.max_packet_bytes
        self._answer_s = _ANSWER_S + _ANSWER_PACKETS * 8 * self.max_packet_bytes / self._rate_bps
        return True

    def _packet(self, kind: tuple[int, int], arguments: Arguments) -> bytes:
        self._sequence += 1
        return encode_telecommand(Telecommand(self._apid, kind, arguments), self._sequence)

    def _signed(self, packet: bytes) -> bytes:
        """The counter follows the clock, so that two commanders on one machine seldom cross."""
        self._counter = max(self._counter + 1, time.time_ns() // 1000)
        return signing.sign(packet, self._key, self._nonce, self._counter)

    def _send(self, frame: bytes) -> None:
        """Keeps to the link's rate, since a radio has little room for what it cannot yet send."""
        while self._free_s > time.monotonic() + _QUIET_S:
            self._pending += self._read()
        self._port.send(frame)
        self._free_s = max(self._free_s, time.monotonic()) + 8 * len(frame) / self._rate_bps

    def _answers_to(self, packet: bytes, say: Callable[[str], object]) -> list[Report]:
        """Returns the reports from its acceptance to its end, or as many as come."""
        answers: list[Report] = []
        request_id = int.from_bytes(packet[:4], "big")
        while report := self._next(
            _STEP_S if answers and packet[7:9] == bytes(telecommands.ACTIVATE) else self._answer_s
        ):
            named = "request_id" in (report.fields.dtype.names or ())
            ours = (
                report.fields["request_id"] == request_id
                if named
                else report.kind not in (reports.CFDP, reports.CHALLENGE)
            )
            if ours:
                answers.append(report)
            if ours and report.kind is reports.PROGRESS and report.items:
                say(report.text)
            if ours and report.kind in _ENDINGS:
                break
        return answers

    def _next(self, wait_s: float) -> Report | None:
        """Returns the next report, unless none comes that soon after the last frame has gone."""
        deadline_s = max(self._free_s, time.monotonic()) + wait_s
        while not self._pending and time.monotonic() < deadline_s:
            self._pending += self._read()
        return self._pending.pop(0) if self._pending else None

    def _read(self) -> list[Report]:
        packets = self._port.receive()
        heard = [report for packet in filter(is_report, packets) for report in read_reports(packet)]
        self._downlink_packets += len(packets) - len(heard)
        return heard
