"""Each operation on runs, against the same on plain masks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flightsw.base.runs import NOWHERE, Runs, connect, edge_of, on_edge, overlaps, union

LINES, WIDTH = 11, 40
masks = st.builds(
    lambda seed, share: np.random.default_rng(seed).random((LINES, WIDTH)) < share,
    st.integers(0, 9999),
    st.sampled_from([0, 0.02, 0.5, 0.97, 1]),
)


def spread(mask, lines, columns):
    padded = np.pad(mask, ((lines, lines), (columns, columns)))
    return np.lib.stride_tricks.sliding_window_view(padded, (2 * lines + 1, 2 * columns + 1)).any((2, 3))


@given(one=masks, other=masks, third=masks)
def test_runs_are_sets(one, other, third):
    a, b = Runs.from_mask(one), Runs.from_mask(other)
    assert (a | b, a & b, a - b) == tuple(map(Runs.from_mask, (one | other, one & other, one & ~other)))
    assert union(map(Runs.from_mask, (one, other, third))) == Runs.from_mask(one | other | third)
    assert np.array_equal(a.mask(LINES, WIDTH), one) and a.pixels == one.sum() and bool(a) == one.any()
    assert np.array_equal(a.points(3, -2), np.argwhere(one) + np.array([3, -2])) and Runs.from_edges(a.edges) == a
    assert overlaps(a, b).tolist() == [other[line, left : left + size].sum() for line, left, size in a.table().T]


@given(mask=masks, reach=st.integers(0, 5), top=st.integers(-30, 30))
def test_runs_move_and_grow(mask, reach, top):
    runs = Runs.from_mask(mask).moved(top)
    assert runs.on_lines(top + 2, top + 7).moved(-top - 2) == Runs.from_mask(mask[2:7])
    expected = spread(np.pad(mask, ((reach, reach), (0, 0))), reach, reach)
    assert runs.grown(reach, WIDTH).moved(reach - top) == Runs.from_mask(expected)


@given(mask=masks, height=st.integers(1, 5), width=st.integers(1, 7), rows=st.integers(-4, 4))
def test_runs_change_scale(mask, height, width, rows):
    padded = np.pad(mask, ((0, -LINES % height), (0, -WIDTH % width)))
    cells = padded.reshape(-1, height, padded.shape[1] // width, width).any((1, 3))
    found = Runs.from_mask(mask).moved(rows * height).cells(height, width)
    assert found == Runs.from_mask(cells).moved(rows)
    enlarged = np.kron(cells, np.ones((height, width), bool))
    assert found.enlarged(height, width) == Runs.from_mask(enlarged).moved(rows * height)
    assert Runs.from_mask(mask).sampled(height) == Runs.from_mask(mask[::height, ::height])


@given(mask=masks)
def test_runs_connect_as_a_flood_fill_does(mask):
    labels = np.where(mask, np.arange(mask.size).reshape(mask.shape), mask.size)
    for _ in range(mask.size // 3):
        around = np.lib.stride_tricks.sliding_window_view(np.pad(labels, 1, constant_values=mask.size), (3, 3))
        labels = np.where(mask, around.min((2, 3)), mask.size)
    rows, columns = np.nonzero(mask)  # runs of one pixel also touch along a line
    for line, column, length in ((rows, columns, np.ones_like(rows)), Runs.from_mask(mask).table()):
        assert np.array_equal((line * WIDTH + column)[connect(line, column, length)], labels[line, column])


@given(mask=masks)
def test_an_edge_gives_the_pixels_that_touch_it(mask):
    assert on_edge(edge_of(Runs.from_mask(mask), 4), WIDTH) == Runs.from_mask(spread(mask[4:5], 0, 1))


def test_the_widest_swath_keeps_its_lines_apart():
    whole = Runs.box(-1, 2, 0, 65535)
    assert len(whole.grown(1, 65535)) == 5 and whole.enlarged(1, 2) == whole and whole - whole == NOWHERE


@pytest.mark.parametrize("edges", [[5, 9, 1, 3], [65530, 65540]])
def test_runs_out_of_order_or_across_lines_are_refused(edges):
    with pytest.raises(ValueError, match="out of order, or cross"):
        Runs.from_edges(np.array(edges, np.intc))
