"""Lets the fire gate bear witness against an element.

The gate takes a second band off the hottest one, so over rough ground it sees a fault that no band shows alone. A
candidate that is one column wide, with nothing spread into the columns beside it, is what such a fault would make.
"""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, bint, double, uint

Counts = cython.typedef(cython.const[cython.ushort][:, :, ::1])  # line, band, column
Edges = cython.typedef(cython.const[cython.int][::1])
Line = cython.typedef(cython.pointer(cython.const[cython.ushort]))

SLAB = cython.declare(Py_ssize_t, 16)
#: The part of the second band that takes the ground out of the hot one, and a rise that real ground seldom has.
SHARE, LEAST_RISE = cython.declare(double, 0.9), cython.declare(double, 0.045)
#: The least part of a real source's rise that spreads, or that shows in the second band.
SPREAD, GLOW = cython.declare(double, 0.1), cython.declare(double, 0.03)
BEYOND_CHANCE = cython.declare(double, 3)
MOST_IN_A_BLOCK = cython.declare(Py_ssize_t, 256)


def find_lone(counts: Counts, edges: Edges, bands: tuple, scales: tuple) -> list:
    """Returns a Witness's fields for each column of a slab whose lone candidates rise in the first of two bands."""
    hot_band: Py_ssize_t = range(counts.shape[1])[bands[0]]
    second_band: Py_ssize_t = range(counts.shape[1])[bands[1]]
    hot_scale: double = scales[0]
    second_scale: double = scales[1]
    heat, tallies = cython.declare(double[5]), {}
    pixels: Py_ssize_t = 0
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
        if lowest and LEAST_RISE < rise < hot_scale * (2 * hot[2] - hot[1] - hot[3]) and pixels < MOST_IN_A_BLOCK:
            tally: Tally = tallies.setdefault((column, line - line % SLAB), Tally())
            tally.add(line % SLAB, cython.cast(uint, hot[0]) << 16 | hot[1])
            tally.rise += rise
            tally.spread += (heat[1] + heat[3] - heat[0] - heat[4]) / 2
            tally.glow += second_scale * (2 * second[2] - second[1] - second[3]) / 2
            tally.texture += second_scale * (abs(second[0] - second[1]) + abs(second[3] - second[4])) / 2
            pixels += 1
    found = []
    for (left, top), tally in tallies.items():
        found.append((hot_band, left, left + 1, top, tally.raised, 0, True, tally.looks_real(), tally.prints))
    return found


@cython.final
@cython.cclass
class Tally:
    """Sums over one column's lone candidates in a slab."""

    pixels: Py_ssize_t
    raised: uint  # a bit for each line
    rise: double  # over the higher of the neighbours
    spread: double  # of those neighbours over the next ones out
    glow: double  # the rise in the second band
    texture: double  # the steps of the ground beside them, in the second band
    prints: tuple  # of the ground beside the first two

    @cython.cfunc
    @cython.exceptval(-1)
    def add(self, row: Py_ssize_t, ground: uint) -> cython.int:
        self.pixels, self.raised = self.pixels + 1, self.raised | 1 << row
        self.prints = (*(self.prints or ()), ground)[:2]
        return 0

    @cython.cfunc
    def looks_real(self) -> bint:
        beyond_chance: bint = self.glow**2 * self.pixels > (BEYOND_CHANCE * self.texture) ** 2
        return self.spread > SPREAD * self.rise or (self.glow > GLOW * self.rise and beyond_chance)
