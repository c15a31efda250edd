"""Keeps the products current while a downlink is still arriving, in a file, over UDP or from a radio."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from flightsw.base import signals
from flightsw.base.errors import require
from flightsw.executive.run_folder import DOWNLINK, claim_folder
from flightsw.protocol.packets import AlertFlag
from ground_tools.decode import MAX_DOWNLINK_BYTES, DecodedPass, decode_passes, downlink_of, read_reception
from ground_tools.mission_control.radio import GroundPort, is_report
from ground_tools.mission_control.udp import listen
from ground_tools.products.folder import held_for_products, write_passes

POLL_S = 0.2
_LARGEST_DATAGRAM_BYTES = 65_535
_MOST_AT_ONCE_BYTES = 2 << 20


def follow_file(
    downlink: Path,
    out: Path,
    say: Callable[[str], object],
    idle_s: float | None = None,
    ended: Callable[[], bool] = bool,
) -> list[DecodedPass]:
    """Follows a growing downlink until SIGTERM, Ctrl-C, `idle_s` with nothing new, or `ended`.

    `say` is told once of each fire, and of each pass that has all come.
    """
    downlink = downlink_of(downlink)
    downlink.stat()
    passes: list[DecodedPass] = []
    told: set[tuple[int, ...]] = set()
    size, changed_at = 0, time.monotonic()

    def refresh() -> None:
        reception = read_reception(downlink)
        passes[:] = decode_passes(reception, str(downlink))
        for decoded in passes:
            for alert in decoded.alerts:
                keys = {
                    (decoded.spacecraft_id, decoded.pass_number, *run)
                    for run in alert.runs.tolist()
                    if alert.label == "fire"
                }
                if keys and told.isdisjoint(keys):
                    place = f"line {alert.line}, column {alert.column}"
                    place = place if alert.latitude is None else f"{alert.latitude}, {alert.longitude}"
                    about = f"{alert.pixels:,} px" + (f", {alert.tier}" if alert.tier else "")
                    about += ", may be a sensor fault" * (AlertFlag.MAY_BE_FAULT in alert.flags)
                    say(f"{'Fire' if alert.confirmed else 'Unconfirmed fire'} at {place}: {about}")
                told.update(keys)
            identity = decoded.spacecraft_id, decoded.pass_number
            if decoded.summary and not decoded.missing_packets and identity not in told:
                told.add(identity)
                say(f"The whole of {decoded.printable_name} has come down.")
        if passes:
            write_passes(out, passes, reception, report=True)

    with held_for_products(out, downlink):
        with contextlib.suppress(KeyboardInterrupt), signals.stop_signal() as stop:
            while not (stop.is_set() or ended()) and time.monotonic() - changed_at < (idle_s or math.inf):
                time.sleep(POLL_S)
                if (grown := downlink.stat().st_size) != size:
                    refresh()
                    size, changed_at = grown, time.monotonic()
        if downlink.stat().st_size != size:
            refresh()
    return passes


def follow_udp(address: str, out: Path, say: Callable[[str], object], idle_s: float | None = None) -> list[DecodedPass]:
    with listen(address) as link:
        link.settimeout(POLL_S)

        def receive() -> bytes:
            with contextlib.suppress(TimeoutError):
                return link.recv(_LARGEST_DATAGRAM_BYTES)
            return b""

        return _follow_link(receive, "{}:{}".format(*link.getsockname()), out, say, idle_s)


def follow_radio(radio: str, out: Path, say: Callable[[str], object], idle_s: float | None = None) -> list[DecodedPass]:
    """Follows a serial port, through any number of unpluggings."""
    with GroundPort(radio, follow="all", say=say) as port:

        def receive() -> bytes:
            return b"".join(packet for packet in port.receive() if not is_report(packet))

        passes = _follow_link(receive, port.device, out, say, idle_s)
        port.forget()
        return passes


def _follow_link(
    receive: Callable[[], bytes], name: str, out: Path, say: Callable[[str], object], idle_s: float | None
) -> list[DecodedPass]:
    """Keeps the packets in `out/downlink.bin`. They cannot be had again, so an earlier one is never replaced."""
    downlink, done = out / DOWNLINK, threading.Event()
    require(not downlink.exists() or not downlink.stat().st_size, f"{downlink} exists; choose another --out")
    claim_folder(out)
    with downlink.open("ab", buffering=0) as file, ThreadPoolExecutor(1) as pool:
        recording = pool.submit(_record, receive, file, done)  # so that none is lost while the products are written
        say(f"Listening on {name}")
        try:
            return follow_file(downlink, out, say, idle_s, recording.done)
        finally:
            done.set()
            recording.result()


def _record(receive: Callable[[], bytes], file: BinaryIO, done: threading.Event) -> None:
    while not done.is_set():
        require(file.tell() <= MAX_DOWNLINK_BYTES - _MOST_AT_ONCE_BYTES, f"{file.name} has reached its size limit")
        file.write(receive())
