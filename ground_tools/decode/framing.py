"""Finds every intact packet in a stream of bytes, whatever lies between them."""

from __future__ import annotations

import binascii
import itertools
from collections.abc import Iterator

import numpy as np

from flightsw.protocol import ccsds

_LONGEST_PACKET_BYTES = ccsds.PRIMARY_BYTES + (1 << 16)
_WINDOW_BYTES = 1 << 20
_PUS_OFFSET, _PREAMBLE_OFFSET = 6, 13
_CRC_POLYNOMIAL, _CRC_START = 0x11021, 0xFFFF


def find_packets(data: bytes) -> Iterator[tuple[slice, ccsds.Telemetry]]:
    """Finds each packet, with the bytes that it occupies.

    The time taken is linear in the length, however bad the damage.
    """
    position = 0
    for first in range(0, len(data), _WINDOW_BYTES):
        window = data[first : first + _WINDOW_BYTES + _LONGEST_PACKET_BYTES]
        starts, stops = _plausible_spans(window)
        intact = _checksums_hold(window, starts, stops)
        for start, stop in zip((starts[intact] + first).tolist(), (stops[intact] + first).tolist(), strict=True):
            if start >= position and (packet := ccsds.decode(data, start)):
                position = stop
                yield slice(start, stop), packet


def _plausible_spans(window: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Returns the spans that begin with a header's fixed bits and state a length that fits."""
    octets = np.frombuffer(window, np.uint8)
    room = min(max(len(octets) - ccsds.OVERHEAD_BYTES + 1, 0), _WINDOW_BYTES)
    starts = np.flatnonzero(octets[_PREAMBLE_OFFSET:][:room] == ccsds.CUC_PREAMBLE)
    starts = starts[
        (octets[starts] >> 3 == 1) & (octets[starts + 2] >> 6 == 3) & (octets[starts + _PUS_OFFSET] >> 4 == 2)
    ]
    sizes = octets[starts + 4].astype(np.int64) * 256 + octets[starts + 5] + ccsds.PRIMARY_BYTES + 1
    fits = (sizes >= ccsds.OVERHEAD_BYTES) & (starts + sizes <= len(octets))
    return starts[fits], (starts + sizes)[fits]


def _checksums_hold(window: bytes, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Checks overlapping spans in one reading of the bytes.

    A CRC is linear: a span is intact when the running CRC at its end equals the one at its start, plus the initial
    value, times x to the power of its length in bits.
    """
    if not len(starts):
        return np.zeros(0, bool)
    marks, index = np.unique(np.concatenate([starts, stops]), return_inverse=True)
    running, powers, edges = [0], [1], marks.tolist()
    for start, stop in itertools.pairwise(edges):
        running.append(binascii.crc_hqx(window[start:stop], running[-1]))
    for _ in range(int((stops - starts).max())):
        powers.append(binascii.crc_hqx(b"\0", powers[-1]))
    before, after = np.array(running)[index].reshape(2, -1)
    factor, power, product = before ^ _CRC_START, np.array(powers)[stops - starts], np.zeros_like(before)
    for bit in reversed(range(16)):
        product = (product << 1) ^ (product >> 15) * _CRC_POLYNOMIAL ^ (factor >> bit & 1) * power
    return product == after
