"""Finds the positions that lie near a standing heat source."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, double
from cython.cimports.libc.math import M_PI, cos, fabs, sin

Doubles = cython.typedef(cython.const[double][::1])
Indices = cython.typedef(cython.const[Py_ssize_t][::1])


def mark_near(
    spots: cython.const[double][:, :],
    latitude: Doubles,
    longitude: Doubles,
    first: Indices,
    last: Indices,
    margin_m: double,
    earth_radius_m: double,
    found: cython.uchar[::1],
) -> None:
    """Tries each position against its own range of spots, whose rows are latitude, longitude and radius in metres."""
    radians: double = M_PI / 180
    for index in range(latitude.shape[0]):
        if first[index] < last[index]:
            own_cosine: double = cos(latitude[index] * radians)
            ends = fabs(spots[first[index], 0]), fabs(spots[last[index] - 1, 0])
            least_cosines: double = own_cosine * cos(max(ends[0], ends[1]) * radians)
            for spot in range(first[index], last[index]):
                reach: double = (spots[spot, 2] + margin_m) / earth_radius_m
                east: double = fabs(spots[spot, 1] - longitude[index])
                east = min(east, fabs(360 - east)) * radians
                if least_cosines * (east * 2 / M_PI) ** 2 > reach**2:  # no chord over that angle is shorter
                    continue
                north: double = (spots[spot, 0] - latitude[index]) * radians
                cosines: double = own_cosine * cos(spots[spot, 0] * radians)
                if 4 * (sin(north / 2) ** 2 + cosines * sin(east / 2) ** 2) <= reach**2:
                    found[index] = 1
                    break
