"""The unit that a mission flies: the flight loop and its one spool, with the radio between passes."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.downlink.between_passes import send_spool
from flightsw.executive.context import Turn
from flightsw.executive.run_folder import DOWNLINK
from flightsw.executive.startup import run_pass
from flightsw.passfile import PassReader
from ground_tools.mission.ground import Ground
from ground_tools.mission.sky import Contact


class Unit:
    """Times are in seconds after `start_s`, which is POSIX. Whatever the radio sends goes to `ground`."""

    def __init__(self, payload: Payload, start_s: float, folder: Path, ground: Ground) -> None:
        self._payload, self._start_s, self._folder, self._ground = payload, start_s, folder, ground
        self._radio_s = 0.0  # all that could be sent until then has been
        self.free_s = 0.0
        self.packets = Counter(produced=0, sent=0, dropped=0)
        self.queued_packets = self.spool_bytes = self.spool_peak_bytes = 0
        self.spool_history = [(0.0, 0)]

    def fly(self, reader: PassReader, imaged_s: float, contacts: Sequence[Contact]) -> dict[str, Any]:
        """Processes a pass as soon as the unit is free, and returns its summary."""
        began_s, out = max(imaged_s, self.free_s), self._folder / "run"
        self.send_until(began_s, contacts)
        self.spool_history.append((began_s, self.spool_bytes))
        options, turn = RunOptions(spool=self._folder / "spool"), Turn(round(1e6 * (began_s - imaged_s)))
        never = threading.Event()  # so that an interrupt ends the whole mission, and not only this pass
        summary = run_pass(reader, self._hearing(contacts), out, options, abort=never, turn=turn)
        self.free_s = self._radio_s = round(imaged_s + summary["timing"]["ended_s"], 6)
        packets = {**summary["packets"], "produced": summary["packets"]["produced"] - summary["packets"]["inherited"]}
        self.spool_peak_bytes = max(self.spool_peak_bytes, packets["spool_peak_bytes"])
        self._ground.expect(summary["pass"]["number"], packets["produced"], self._start_s + began_s)
        self._deliver(out / DOWNLINK, packets, self.free_s)
        return summary

    def send_until(self, until_s: float, contacts: Sequence[Contact]) -> None:
        from_s, self._radio_s = self._radio_s, max(self._radio_s, until_s)
        open_now = [contact for contact in contacts if contact.start_s < until_s and contact.end_s > from_s]
        if from_s >= until_s or not open_now or not self.queued_packets:
            return
        self.spool_history.append((max(from_s, open_now[0].start_s), self.spool_bytes))
        downlink, times_s = self._folder / DOWNLINK, (self._start_s + from_s, self._start_s + until_s)
        packets = send_spool(self._hearing(open_now), self._folder / "spool", downlink, *times_s)
        self._deliver(downlink, packets, until_s)

    def _hearing(self, contacts: Sequence[Contact]) -> Payload:
        rows: Any = [(self._start_s + one.start_s, self._start_s + one.end_s, one.rate_bps) for one in contacts]
        return replace(self._payload, contacts=rows)

    def _deliver(self, downlink: Path, packets: dict[str, int], time_s: float) -> None:
        self.packets.update({name: packets[name] for name in self.packets})
        self.queued_packets, self.spool_bytes = packets["queued"], packets["spool_bytes"]
        self.spool_history.append((time_s, self.spool_bytes))
        self._ground.take(downlink.read_bytes(), spool_is_empty=not self.queued_packets)
        downlink.unlink()
