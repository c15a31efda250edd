"""Takes datagrams on one address and serves their packets over TCP, for a system whose own UDP link binds them all."""

from __future__ import annotations

import contextlib
import select
import socket
from collections.abc import Callable

from flightsw.protocol import ccsds
from ground_tools.decode.framing import find_packets
from ground_tools.mission_control.udp import listen

_POLL_S = 0.2
_LARGEST_DATAGRAM_BYTES = 65_535


def bridge(address: str, announce: Callable[[int], object], ended: Callable[[], bool]) -> None:
    """`announce` is given the TCP port, which is on loopback. Datagrams wait in their socket while it has no client."""
    with listen(address) as datagrams, socket.create_server(("127.0.0.1", 0)) as listener:
        announce(listener.getsockname()[1])
        while not ended():
            if select.select([listener], [], [], _POLL_S)[0]:
                with listener.accept()[0] as client, contextlib.suppress(OSError):
                    _serve(datagrams, client, ended)


def _serve(datagrams: socket.socket, client: socket.socket, ended: Callable[[], bool]) -> None:
    """Only intact packets go on, since anything else would cost the stream its framing."""
    while not ended():
        ready = select.select([client, datagrams], [], [], _POLL_S)[0]
        if client in ready and not client.recv(_LARGEST_DATAGRAM_BYTES):
            return
        if datagrams in ready:
            data = datagrams.recv(_LARGEST_DATAGRAM_BYTES)
            client.sendall(data if _is_one_packet(data) else b"".join(data[span] for span, _ in find_packets(data)))


def _is_one_packet(data: bytes) -> bool:
    return ccsds.decode(data) is not None and ccsds.packet_bytes(data) == len(data)
