"""Packets over UDP, one a datagram."""

from __future__ import annotations

import socket
import time
from pathlib import Path
from typing import Any

from flightsw.base.errors import InputError, require
from flightsw.bench.link import parse_address
from ground_tools.decode import read_bytes
from ground_tools.decode.framing import find_packets

#: UDP has no flow control, so packets are paced. Waits between contacts are skipped.
DEFAULT_RATE_BPS = 2_000_000
_RECEIVE_BUFFER_BYTES = 4 << 20


def resolve(address: str) -> tuple[socket.AddressFamily, Any]:
    """Returns the address that HOST:PORT names. PORT alone means this machine."""
    host, port = parse_address(f":{address}" if address.isdecimal() else address)
    require(port, f"{address!r} is not HOST:PORT: the port cannot be 0")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot find the host in {address[:80]!r}: {error}") from None
    family, *_, endpoint = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, endpoint


def send_downlink(downlink: Path | str, address: str, rate_bps: float = DEFAULT_RATE_BPS) -> int:
    """Sends every intact packet of a stored downlink, and returns their number."""
    require(rate_bps >= 1, "the rate must be at least 1 bit/s")
    data, (family, endpoint) = read_bytes(downlink), resolve(address)
    sent, due = 0, time.monotonic()
    with socket.socket(family, socket.SOCK_DGRAM) as link:
        for span, _ in find_packets(data):
            time.sleep(max(due - time.monotonic(), 0))
            due += link.sendto(data[span], endpoint) * 8 / rate_bps
            sent += 1
    return sent


def listen(address: str) -> socket.socket:
    family, endpoint = resolve(address)
    link = socket.socket(family, socket.SOCK_DGRAM)
    try:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        link.bind(endpoint)
    except OSError as error:
        link.close()
        raise InputError(f"cannot listen on {address}: {error.strerror}") from None
    return link
