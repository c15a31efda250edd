"""What a gate reads: some lines of counts, with their calibration and their survey."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

import numpy as np

from flightsw.bands import Band
from flightsw.base.runs import Runs
from flightsw.gate import mask_kernel, survey_kernel


class Survey(NamedTuple):
    """What one look at each reading of some lines shows, for each column of each slab of 16 lines."""

    table: np.ndarray  # uint16 (3, bands, slabs, width): the least count, the greatest, and the mask of fill

    @property
    def fill_masks(self) -> np.ndarray:
        return self.table[2]

    def fill(self, bands: Sequence[int], but: Sequence[int] = ()) -> Runs:
        """Returns where any of those bands has no reading, though all in `but` have."""
        return Runs.from_edges(mask_kernel.edges_of(self.table[2], bands, but))

    def update(self, counts: np.ndarray, band: int, changed: Runs) -> None:
        """Takes account of some readings that have been replaced."""
        survey_kernel.survey_again(counts, band, changed.edges, self.table)


def survey_lines(counts: np.ndarray, line_above: np.ndarray | None = None) -> tuple[Survey, np.ndarray]:
    """Surveys counts shaped (lines, bands, width). It also returns masks of the readings that equal the one above."""
    lines, bands, width = counts.shape
    shape = bands, -(-lines // mask_kernel.SLAB_LINES), width
    table, still = np.empty((3, *shape), np.uint16), np.empty(shape, np.uint16)
    survey_kernel.survey(counts, counts[0] if line_above is None else line_above, table, still)
    return Survey(table), still


class Planes(NamedTuple):
    """`counts` is uint16 (lines, roles, width), and wraps round. A gate tests `lines` of them from `first_line`.

    Runs count their lines from there. Without a survey of those lines, a gate takes no first look.
    """

    counts: np.ndarray
    roles: tuple[str, ...]
    bands: Mapping[str, Band]
    first_line: int
    lines: int
    night: bool = False
    survey: Survey | None = None

    @property
    def own_counts(self) -> np.ndarray:
        return self.counts[self.first_line : self.first_line + self.lines]

    def surveyed(self) -> Planes:
        return self._replace(survey=survey_lines(self.own_counts)[0])

    def sampled(self, roles: tuple[str, ...], step: int) -> Planes:
        """Returns every `step`-th line and column of some bands."""
        own, shape = self.own_counts, (-(-self.lines // step), len(roles), -(-self.counts.shape[2] // step))
        counts = np.empty(shape, np.uint16)
        survey_kernel.sample(own, [self.roles.index(role) for role in roles], step, counts)
        return Planes(counts, roles, self.bands, 0, len(counts), self.night)


def image_planes(
    bands: Mapping[str, Band], counts: Mapping[str, np.ndarray], margin: int, night: bool = False
) -> Planes:
    """Returns the planes of a whole image, followed by the `margin` lines of fill that keep its ends apart."""
    bands = {role: band for role, band in bands.items() if role in counts}
    roles = tuple(bands)
    lines, width = counts[roles[0]].shape
    stack = np.zeros((max(lines + margin, 1), len(roles), width), np.uint16)
    for index, role in enumerate(roles):
        stack[:lines, index] = counts[role]
    return Planes(stack, roles, bands, 0, lines, night)
