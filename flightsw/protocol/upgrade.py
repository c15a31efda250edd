"""Turns the body of a version 1 packet into today's layout, so that a decoder knows only one."""

from __future__ import annotations

import functools

import numpy as np

from flightsw.protocol.packets import MAP, RUN_LENGTH_BITS, Field, Kind, wire_dtype

_VERSION_1_RUN_LENGTH_BITS = 13


def upgrade_version_1(kind: Kind, body: bytes) -> bytes | None:
    """Returns None if the body is not laid out as that kind was. A field that it lacked is NaN, or else 0."""
    field_dtype, item_dtype = _version_1_dtype(kind.fields), _version_1_dtype(kind.items)
    if len(body) < field_dtype.itemsize:
        return None
    fields = _widened(np.frombuffer(body, field_dtype, 1), kind.dtype)
    count = int(fields["count"][0]) if kind.items else 0
    if len(body) != field_dtype.itemsize + count * item_dtype.itemsize:
        return None
    if not count:
        return fields.tobytes()
    items = _widened(np.frombuffer(body, item_dtype, count, field_dtype.itemsize), kind.item_dtype)
    if kind is MAP:
        items = _shorter_runs(items["run"])
        fields["count"] = len(items)
    return fields.tobytes() + items.tobytes()


@functools.lru_cache(maxsize=None)
def _version_1_dtype(fields: tuple[Field, ...]) -> np.dtype:
    return wire_dtype(tuple(field for field in fields if field.since == 1))


def _widened(records: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if records.dtype == dtype:
        return records.copy()
    wide = np.zeros(len(records), dtype)
    for name in dtype.names or ():
        if name in (records.dtype.names or ()):
            wide[name] = records[name]
        elif dtype[name].kind == "f":
            wide[name] = np.nan
    return wide


def _shorter_runs(runs: np.ndarray) -> np.ndarray:
    """A version 1 run could be twice as long as today's longest, so it becomes one run or two."""
    values, lengths = np.divmod(runs.astype(np.int64), 1 << _VERSION_1_RUN_LENGTH_BITS)
    first = np.minimum(lengths + 1, 1 << RUN_LENGTH_BITS)
    parts = np.column_stack([first, lengths + 1 - first])
    return ((values[:, None] << RUN_LENGTH_BITS) + parts - 1)[parts > 0].astype(">u2")
