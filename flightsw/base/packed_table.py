"""A long table of numbers held as one buffer, and JSON that holds such tables, written a piece at a time.

As Python tuples, 20,000 rows take 3 MiB, and as one JSON text 1 MiB more. A full swath leaves room for neither.
"""

from __future__ import annotations

import binascii
import dataclasses
import itertools
import json
import os
from typing import Any, Iterable, Iterator, Sequence, Tuple

import numpy as np

from flightsw.base.errors import require
from flightsw.base.schema import build

_COLUMNS = 3
_PIECE_BYTES = 3 << 12
_MARKER = os.urandom(16).hex()  # stands for a table in JSON text, and cannot be in any other string there


class PackedTable:
    """Rows of three numbers. JSON stores them as the base64 of little-endian float64 values."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = np.asarray(rows, "<f8").reshape(-1, _COLUMNS)

    @classmethod
    def of(cls, rows: Iterable[Sequence[float]]) -> PackedTable:
        """Makes no list of the rows, whose scraps would stay in the heap."""
        return cls(np.fromiter(itertools.chain.from_iterable(rows), float))

    @classmethod
    def from_stored(cls, value: Any, key: str) -> PackedTable:
        """Reads the base64 text, or the list of rows that version 1 of a trace or a journal has."""
        if not isinstance(value, str):
            return cls.of(build(Tuple[Tuple[float, float, float], ...], value, key))  # type: ignore[arg-type]
        data = build(bytes, value, key)
        require(len(data) % (8 * _COLUMNS) == 0, f"{key} is not a packed table")
        return cls(np.frombuffer(data, "<f8"))

    def __len__(self) -> int:
        return len(self.rows)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, PackedTable) and np.array_equal(self.rows, other.rows))


def json_pieces(document: Any) -> Iterator[bytes]:
    """Yields compact JSON for a document that may hold dataclasses, NumPy scalars, bytes and packed tables."""
    buffers: list[memoryview] = []

    def plain(part: Any) -> Any:
        if isinstance(part, (PackedTable, bytes)):
            buffers.append(memoryview(part if isinstance(part, bytes) else part.rows.reshape(-1).view(np.uint8).data))
            return _MARKER
        return vars(part) if dataclasses.is_dataclass(part) else part.item()

    first, *rest = json.dumps(document, default=plain, separators=(",", ":")).split(_MARKER)
    yield first.encode()
    for buffer, text in zip(buffers, rest):
        for start in range(0, len(buffer), _PIECE_BYTES):
            yield binascii.b2a_base64(buffer[start : start + _PIECE_BYTES], newline=False)
        yield text.encode()
