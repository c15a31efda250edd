"""The counts that a gate reads, with their calibration."""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from flightsw.bands import Band


class Planes(NamedTuple):
    """`counts` is uint16 (roles, lines, width). Its lines wrap round, and a mask's first row is `first_line`."""

    counts: np.ndarray
    roles: tuple[str, ...]
    bands: Mapping[str, Band]
    first_line: int = 0
    night: bool = False


def image_planes(
    bands: Mapping[str, Band], counts: Mapping[str, np.ndarray], margin: int, night: bool = False
) -> Planes:
    """Returns the planes of a whole image, followed by the `margin` lines of fill that keep its ends apart."""
    bands = {role: band for role, band in bands.items() if role in counts}
    roles = tuple(bands)
    lines, width = counts[roles[0]].shape
    stack = np.zeros((len(roles), max(lines + margin, 1), width), np.uint16)
    for plane, role in zip(stack, roles):
        plane[:lines] = counts[role]
    return Planes(stack, roles, bands, night=night)
