"""How far a band lies from the ground's grid, along one axis."""

from __future__ import annotations

from typing import NamedTuple


class Offset(NamedTuple):
    """In eighths of a pixel. A ground pixel is interpolated from the readings `first` and `last` pixels further on."""

    eighths: int = 0

    @classmethod
    def of(cls, pixels: float) -> Offset:
        return cls(round(8 * pixels))

    @property
    def first(self) -> int:
        return self.eighths // 8

    @property
    def last(self) -> int:
        return -(-self.eighths // 8)

    @property
    def nearest(self) -> int:
        return (self.eighths + 3) // 8
