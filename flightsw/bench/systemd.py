"""Tells systemd that the unit is ready and making progress. Outside systemd it does nothing."""

from __future__ import annotations

import _socket as socket
import contextlib
import os
import time

_PERIOD_S = 0.5


class Watchdog:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._fed_s = 0.0

    def notify(self, state: str) -> None:
        if self._address:
            with contextlib.suppress(OSError), contextlib.closing(
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            ) as notifier:
                notifier.setblocking(False)
                notifier.sendto(state.encode(), self._address)

    def feed(self) -> None:
        """Only the thread that flies calls this, so a stuck loop starves the watchdog however lively the link is."""
        if time.monotonic() - self._fed_s >= _PERIOD_S:
            self._fed_s = time.monotonic()
            self.notify("WATCHDOG=1")
