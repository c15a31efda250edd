"""Measures the fire candidates that are one column wide, each against the two columns on either side."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, double, uint

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # line, band, column
Edges = cython.typedef(cython.const[cython.int][::1])
Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))

#: The part of the second band that takes the ground out of the hot one, and a rise that real ground seldom has.
SHARE, LEAST_RISE = cython.declare(double, 0.9), cython.declare(double, 0.045)
MOST_IN_A_BLOCK = cython.declare(Py_ssize_t, 256)


def find_lone(counts: Counts, edges: Edges, bands: tuple, scales: tuple) -> list:
    """Returns a LonePixel's fields for each that rises in the first of two bands. `scales` give their reflectance."""
    hot_band: Py_ssize_t = bands[0]
    second_band: Py_ssize_t = bands[1]
    hot_scale: double = scales[0]
    second_scale: double = scales[1]
    if min(hot_band, second_band) < 0 or max(hot_band, second_band) >= counts.shape[1]:
        raise ValueError("there is no such band")
    found, heat = [], cython.declare(double[5])
    for run in range(edges.shape[0] // 2):
        line, column = edges[2 * run] >> 16, edges[2 * run] & 0xFFFF
        if edges[2 * run + 1] - edges[2 * run] > 1 or not 2 <= column < counts.shape[2] - 2:
            continue
        if not 0 <= line < counts.shape[0]:
            raise ValueError("the runs do not fit the counts")
        hot: Line = cython.address(counts[line, hot_band, column - 2])
        second: Line = cython.address(counts[line, second_band, column - 2])
        lowest: cython.int = 1
        for i in range(5):
            heat[i], lowest = hot_scale * hot[i] - SHARE * second_scale * second[i], min(lowest, hot[i], second[i])
        rise = heat[2] - max(heat[1], heat[3])
        if lowest and LEAST_RISE < rise < hot_scale * (2 * hot[2] - hot[1] - hot[3]):
            spread = (heat[1] + heat[3] - heat[0] - heat[4]) / 2
            glow = second_scale * (2 * second[2] - second[1] - second[3]) / 2
            texture = second_scale * (abs(second[0] - second[1]) + abs(second[3] - second[4])) / 2
            found.append((line, column, rise, spread, glow, texture, cython.cast(uint, hot[0]) << 16 | hot[1]))
            if len(found) == MOST_IN_A_BLOCK:
                break
    return found
