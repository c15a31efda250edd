"""KISS, the framing that radios take on a serial port. Only data frames on its port 0 are used."""

from __future__ import annotations

from flightsw.protocol.ccsds import PRIMARY_BYTES

_END, _ESCAPE, _DATA_ON_PORT_0 = b"\xc0", b"\xdb", b"\0"
_ESCAPED_END, _ESCAPED_ESCAPE = b"\xdb\xdc", b"\xdb\xdd"
#: The longest packet with a signature after it, if every byte were escaped.
_MAX_FRAME_BYTES = 2 * (PRIMARY_BYTES + (1 << 16) + 64)


def frame(data: bytes) -> bytes:
    return _END + _DATA_ON_PORT_0 + data.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END


class Deframer:
    """Noise between two frames looks like a third, so whoever takes a frame must check its content."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def take(self, data: bytes) -> list[bytes]:
        """Returns the content of each frame that these bytes complete."""
        *ends, rest = data.split(_END)
        if ends:
            ends[0], self._partial = bytes(self._partial) + ends[0], bytearray()
        self._partial += rest[: _MAX_FRAME_BYTES - len(self._partial)]
        return [
            each[1:].replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
            for each in ends
            if each.startswith(_DATA_ON_PORT_0)
        ]
