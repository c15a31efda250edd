"""Keeps the products current while a downlink is still arriving, in a file or over UDP."""

from __future__ import annotations

import contextlib
import math
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from flightsw.base import signals
from flightsw.base.errors import require
from flightsw.executive.run_folder import DOWNLINK, claim_folder
from ground_tools.decode import MAX_DOWNLINK_BYTES, DecodedPass, decode_passes, downlink_of, read_reception
from ground_tools.mission_control.udp import listen
from ground_tools.products.folder import held_for_products, write_passes

POLL_S = 0.2
_LARGEST_DATAGRAM_BYTES = 65_535


def follow_file(
    downlink: Path,
    out: Path,
    say: Callable[[str], object],
    idle_s: float | None = None,
    ended: Callable[[], bool] = bool,
) -> list[DecodedPass]:
    """Follows a growing downlink until SIGTERM, Ctrl-C, `idle_s` with nothing new, or `ended`.

    `say` is told of each fire once.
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
                    say(f"{'Fire' if alert.confirmed else 'Unconfirmed fire'} at {place}: {about}")
                told.update(keys)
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
    """Keeps the datagrams in `out/downlink.bin`. They cannot be had again, so an earlier one is never replaced."""
    downlink, done = out / DOWNLINK, threading.Event()
    require(not downlink.exists() or not downlink.stat().st_size, f"{downlink} exists; choose another --out")
    with listen(address) as link, ThreadPoolExecutor(1) as pool:
        claim_folder(out)
        with downlink.open("ab", buffering=0) as file:
            recording = pool.submit(_record, link, file, done)  # so that none is lost while the products are written
            say("Listening on {}:{}".format(*link.getsockname()))
            try:
                return follow_file(downlink, out, say, idle_s, recording.done)
            finally:
                done.set()
                recording.result()


def _record(link: socket.socket, file: BinaryIO, done: threading.Event) -> None:
    link.settimeout(POLL_S)
    while not done.is_set():
        require(file.tell() <= MAX_DOWNLINK_BYTES - _LARGEST_DATAGRAM_BYTES, f"{file.name} has reached its size limit")
        with contextlib.suppress(TimeoutError):
            file.write(link.recv(_LARGEST_DATAGRAM_BYTES))
