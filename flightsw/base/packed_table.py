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
_PIECE_BYTES, _PIECE_ITEMS = 3 << 12, 32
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

    def pieces(self) -> Iterator[bytes]:
        """Yields its JSON text."""
        buffer = self.rows.reshape(-1).view(np.uint8).data
        yield b'"'
        for start in range(0, len(buffer), _PIECE_BYTES):
            yield binascii.b2a_base64(buffer[start : start + _PIECE_BYTES], newline=False)
        yield b'"'

    def __len__(self) -> int:
        return len(self.rows)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, PackedTable) and np.array_equal(self.rows, other.rows))


def json_pieces(document: Any) -> Iterator[bytes]:
    """Yields compact JSON for a document that may hold dataclasses, NumPy scalars, bytes and packed tables."""
    deferred: list[Iterator[bytes]] = []

    def plain(part: Any) -> Any:
        if isinstance(part, (PackedTable, _Long)):
            deferred.append(part.pieces())
            return _MARKER
        if isinstance(part, bytes):
            return binascii.b2a_base64(part, newline=False).decode()
        if not dataclasses.is_dataclass(part):
            return part.item()
        return {
            name: _Long(value) if type(value) in (tuple, dict) and len(value) > _PIECE_ITEMS else value
            for name, value in vars(part).items()
        }

    first, *rest = json.dumps(document, default=plain, separators=(",", ":")).split(f'"{_MARKER}"')
    yield first.encode()
    for pieces, text in zip(deferred, rest):
        yield from pieces
        yield text.encode()


class _Long:
    """A tuple or dict that is written a few items at a time, since the encoder holds a string for every number."""

    def __init__(self, whole: tuple | dict) -> None:
        self._whole = whole

    def pieces(self) -> Iterator[bytes]:
        whole = self._whole
        items, brackets = (iter(whole.items()), b"{}") if isinstance(whole, dict) else (iter(whole), b"[]")
        for start in range(0, len(whole), _PIECE_ITEMS):
            few = type(whole)(itertools.islice(items, _PIECE_ITEMS))
            yield (b"," if start else brackets[:1]) + b"".join(json_pieces(few))[1:-1]
        yield brackets[1:]
