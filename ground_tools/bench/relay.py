"""Carries telecommands from a mission control system to a unit, and the unit's reports back."""

from __future__ import annotations

import contextlib
import os
import select
import socket
from collections.abc import Callable

import psutil

from flightsw.base import signals
from flightsw.base.errors import InputError, require
from flightsw.bench.link import LinkError
from flightsw.protocol import ccsds, reports
from ground_tools.bench.client import Client
from ground_tools.bench.commander import Commander, Report
from ground_tools.bench.remote import RemoteUnit
from ground_tools.mission_control.udp import resolve

_LOOPBACK = "127.0.0.1"
_POLL_S = 0.1


def relay(unit: RemoteUnit, port: int, reports_to: str, say: Callable[[str], object]) -> None:
    """Takes packets, end to end, on a loopback TCP port, and sends each report as a datagram. SIGTERM ends it.

    It holds the unit's key, so it serves only programs that the same user runs.
    """
    require(0 <= port <= 65535, "--listen must be a port, 0 to 65535")
    family, endpoint = resolve(reports_to)
    with (
        contextlib.closing(_Uplink(unit)) as uplink,
        socket.create_server((_LOOPBACK, port)) as listener,
        socket.socket(family, socket.SOCK_DGRAM) as downlink,
        signals.stop_signal() as stop,
    ):
        uplink.client()

        def deliver(report: Report) -> None:
            downlink.sendto(report.packet, endpoint)
            if report.kind in (reports.COMPLETED, reports.REJECTED, reports.FAILED):
                say(f"{report.kind.name}: {report.text}" if report.items else report.kind.name)

        say(f"Listening on {_LOOPBACK}:{listener.getsockname()[1]}")
        waiting: dict[socket.socket, bytes] = {}
        while not stop.is_set():
            for ready in select.select([listener, *waiting], [], [], _POLL_S)[0]:
                if ready is listener:
                    _accept(listener, waiting, say)
                    continue
                for packet in _read_packets(ready, waiting):
                    _forward(uplink, packet, deliver, say)
            for report in uplink.unasked():
                deliver(report)


class _Uplink:
    """One connection for as long as the unit keeps it, since the parts of a table must share one."""

    def __init__(self, unit: RemoteUnit) -> None:
        self._unit = unit
        self._client: Commander | None = None

    def client(self) -> Commander:
        client = self._client
        if isinstance(client, Client) and select.select([client.channel.connection], [], [], 0)[0]:  # it has hung up
            self.close()
        self._client = self._client or self._unit.connect()
        return self._client

    def unasked(self) -> list[Report]:
        """Returns what an upload's timers send. A unit that is away has nothing to say."""
        try:
            return self.client().unasked() if self._client or not self._unit.by_radio else []
        except InputError as error:
            if isinstance(error, LinkError):
                self.close()
            return []

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None


def _accept(listener: socket.socket, waiting: dict[socket.socket, bytes], say: Callable[[str], object]) -> None:
    connection, peer = listener.accept()
    if _is_ours(peer, connection.getsockname()):
        waiting[connection] = b""
    else:
        say("Refused a connection from another user's program.")
        connection.close()


def _is_ours(near: tuple[str, int], far: tuple[str, int]) -> bool:
    """Whether one of this user's processes holds the connection between those two addresses."""
    for process in psutil.process_iter(["uids"]):
        if process.info["uids"] and process.info["uids"].real == os.getuid():
            with contextlib.suppress(psutil.Error):
                for each in process.net_connections("tcp"):
                    ends = [(end.ip.removeprefix("::ffff:"), end.port) for end in (each.laddr, each.raddr) if end]
                    if ends == [near, far]:
                        return True
    return False


def _read_packets(connection: socket.socket, waiting: dict[socket.socket, bytes]) -> list[bytes]:
    """Returns the packets that are now whole. A connection that has ended is forgotten."""
    try:
        more = connection.recv(1 << 16)
    except OSError:
        more = b""
    data, found = waiting.pop(connection) + more, []
    while len(data) >= ccsds.PRIMARY_BYTES and len(data) >= (length := ccsds.packet_bytes(data)):
        found.append(data[:length])
        data = data[length:]
    if more:
        waiting[connection] = data
    else:
        connection.close()
    return found


def _forward(uplink: _Uplink, packet: bytes, deliver: Callable[[Report], None], say: Callable[[str], object]) -> None:
    try:
        for report in uplink.client().forward(packet):
            deliver(report)
    except InputError as error:
        uplink.close()
        say(f"Not delivered: {error}")
