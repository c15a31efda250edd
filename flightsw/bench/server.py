"""Listens for benches. Each connection has a thread, so none of them can hold up the loop or another."""

from __future__ import annotations

import _socket as socket  # the `socket` module would add 0.3 MiB to every pass
import contextlib
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Callable

from backends import runtimes
from flightsw.base import memory
from flightsw.base.errors import InputError, require
from flightsw.bench.link import TICK_S, Channel, LinkError, parse_address, read_key, state_home
from flightsw.bench.outbox import Outbox
from flightsw.bench.session import Session
from flightsw.bench.unit import Unit
from flightsw.config.options import check_timeout
from flightsw.config.profile import Profile
from flightsw.executive.run_folder import SPOOL

MAX_CONNECTIONS = 8
#: On stopping, a connected bench has this long to fetch the last run.
LINGER_S = 3.0


def serve(
    profile: Profile,
    address: str,
    key_file: Path | None,
    state_dir: Path | None,
    threads: int | None,
    timeout_s: float,
    announce: Callable[[str], object],
    camera: Path | None = None,
    radio: str | None = None,
) -> None:
    """Returns after SIGTERM or SIGINT. `announce` is given HOST:PORT once the unit is listening."""
    check_timeout(timeout_s)
    require(
        runtimes.installed(profile.backend), f"the {profile.backend} runtime is not installed; see `flightsw check`"
    )
    memory.tune_allocator()  # before any thread can make an arena of its own
    with contextlib.closing(_listen(address, key_file is not None)) as listener, contextlib.ExitStack() as stack:
        key = read_key(key_file)
        host, port = listener.getsockname()[:2]
        folder = state_dir or state_home() / f"unit-{port}"
        unit = Unit(profile, threads, Outbox(folder))
        if camera or radio is not None:
            from flightsw.bench.camera_fifo import take_passes
            from flightsw.bench.station import on_the_air, opened_radio

            serial_port = stack.enter_context(opened_radio(radio, may_be_missing=True))
            transmitter = stack.enter_context(on_the_air(unit, folder / SPOOL, serial_port, key))
            stack.callback(transmitter.wait_until_sent, lambda: True, LINGER_S, for_contacts=False)
            if camera:
                take_passes(unit, camera, timeout_s)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: unit.stop())
        connections = _Connections(listener, unit, key, timeout_s)
        threading.Thread(target=connections.accept, daemon=True).start()
        announce(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        unit.fly_until_stopped()
        deadline = time.monotonic() + LINGER_S
        while connections.channels and unit.outbox.runs() and time.monotonic() < deadline:
            time.sleep(TICK_S)
    if state_dir is None:
        with contextlib.suppress(OSError):  # it stays if it holds a run
            folder.rmdir()


def _listen(address: str, keyed: bool) -> socket.socket:
    host, port = parse_address(address)
    try:
        # As bytes, the name does not load the IDNA codec and its Unicode tables.
        family, _, _, _, place = socket.getaddrinfo(host.encode(), port, 0, socket.SOCK_STREAM)[0]
        loopback = place[0] == "::1" or str(place[0]).startswith("127.")
        require(keyed or loopback, f"{host} is not loopback, so it needs --key-file: try `openssl rand -hex 32 > key`")
        listener = socket.socket(family)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(place if family == socket.AF_INET6 else (str(place[0]).encode(), port))
        listener.listen()
        return listener
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}") from None


class _Connections:
    def __init__(self, listener: socket.socket, unit: Unit, key: bytes, timeout_s: float) -> None:
        self.channels: list[Channel] = []
        self._listener, self._unit, self._key, self._timeout_s = listener, unit, key, timeout_s
        self._failures = 0

    def accept(self) -> None:
        while self._listener.fileno() >= 0:
            try:
                connection = socket.socket(fileno=self._listener._accept()[0])  # type: ignore[attr-defined]
                channel = Channel(connection, self._timeout_s)
            except OSError:
                time.sleep(TICK_S)
                continue
            if self._make_room():
                self.channels.append(channel)
                threading.Thread(target=self._converse, args=(channel,), daemon=True).start()
            else:
                connection.close()

    def _make_room(self) -> bool:
        """When full, drops the oldest peer that has sent no valid frame, so that those cannot lock a bench out."""
        strangers = [channel for channel in self.channels.copy() if not channel.received]
        if len(self.channels) >= MAX_CONNECTIONS and strangers:
            with contextlib.suppress(OSError):
                strangers[0].connection.shutdown(socket.SHUT_RDWR)
            while strangers[0] in self.channels and not strangers[0].received:
                time.sleep(0.001)
        return len(self.channels) < MAX_CONNECTIONS

    def _converse(self, channel: Channel) -> None:
        try:
            channel.greet(self._key)
            Session(self._unit, channel).serve()
        except InputError as error:
            if not (channel.received and isinstance(error, LinkError)):
                self._failures += 1
                if not self._failures & (self._failures - 1):  # the 1st, 2nd, 4th, 8th...
                    print(f"flightsw: dropped peer {self._failures}: {error}", file=sys.stderr)
        finally:
            channel.connection.close()
            self.channels.remove(channel)
