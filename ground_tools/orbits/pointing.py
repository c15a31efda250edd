"""How a sensor is held against its orbit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Pointing:
    """The orbit's axes, and a fixed turn from them: yaw, then pitch, then roll, each right-handed.

    z is down, x is forward and y is to the right. So a positive roll looks left, and a positive pitch looks ahead.
    """

    nadir: Literal["geodetic", "geocentric"] = "geodetic"  # square to the ground below, or to the Earth's centre
    yaw_steering: bool = False  # x follows the track over the turning Earth, rather than the orbit
    roll_deg: float = 0.0
    pitch_deg: float = 0.0
    yaw_deg: float = 0.0
