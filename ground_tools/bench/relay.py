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
from flightsw.bench.link import TICK_S, Frame
from flightsw.protocol import ccsds, reports
from ground_tools.bench.client import Client, read_reports
from ground_tools.bench.remote import RemoteUnit
from ground_tools.mission_control.udp import resolve

_LOOPBACK = "127.0.0.1"


def relay(unit: RemoteUnit, port: int, reports_to: str, say: Callable[[str], object]) -> None:
    """Takes packets, end to end, on a loopback TCP port, and sends each report as a datagram. SIGTERM ends it.

    It holds the unit's key, so it serves only programs that the same user runs.
    """
    require(0 <= port <= 65535, "--listen must be a port, 0 to 65535")
    family, endpoint = resolve(reports_to)
    unit.status()
    with (
        contextlib.closing(_Uplink(unit)) as uplink,
        socket.create_server((_LOOPBACK, port)) as listener,
        socket.socket(family, socket.SOCK_DGRAM) as downlink,
        signals.stop_signal() as stop,
    ):
        say(f"Listening on {_LOOPBACK}:{listener.getsockname()[1]}")
        waiting: dict[socket.socket, bytes] = {}
        while not stop.is_set():
            for ready in select.select([listener, *waiting], [], [], TICK_S)[0]:
                if ready is listener:
                    _accept(listener, waiting, say)
                    continue
                for packet in _read_packets(ready, waiting):
                    _forward(uplink, packet, lambda report: downlink.sendto(report, endpoint), say)


class _Uplink:
    """One connection for as long as the unit keeps it, since the parts of a table must share one."""

    def __init__(self, unit: RemoteUnit) -> None:
        self._unit = unit
        self._client: Client | None = None

    def client(self) -> Client:
        if self._client and select.select([self._client.channel.connection], [], [], 0)[0]:  # the unit has hung up
            self.close()
        self._client = self._client or self._unit.connect()
        return self._client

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


def _forward(uplink: _Uplink, packet: bytes, send: Callable[[bytes], object], say: Callable[[str], object]) -> None:
    try:
        client, in_progress = uplink.client(), True
        client.channel.send(Frame.TELECOMMAND, packet)
        while in_progress:
            answers = read_reports(client.expect(Frame.REPORTS)[1])
            for answer in answers:
                send(answer.packet)
            in_progress = bool(answers) and answers[-1].kind is reports.PROGRESS
        for answer in answers[-1:]:
            say(f"{answer.kind.name}: {answer.text}" if answer.kind is reports.FAILED else answer.kind.name)
    except InputError as error:
        uplink.close()
        say(f"Not delivered: {error}")
