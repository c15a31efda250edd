"""Each loop of the pipeline's kernels, with and without bounds checks, against a plain reference on random input."""

import itertools

import numpy as np
import pytest

from flightsw.base.kernels import checked
from flightsw.inference import tile_kernel
from flightsw.pipeline import conditioning_kernel, lattice_kernel, verdict_kernel
from flightsw.pipeline.conditioning_kernel import FOLDING, REQUIRED, STEADY
from flightsw.pipeline.lattice import hann_weights

pytestmark = pytest.mark.parametrize("width", [1, 37, 700])
DUTIES = np.array([STEADY | REQUIRED, FOLDING, FOLDING | REQUIRED, 0], np.uint8)


@pytest.fixture(params=[lambda kernel: kernel, checked], ids=["flight", "checked"])
def build(request):
    return request.param


@pytest.fixture
def random(width):
    return np.random.default_rng(width)


def ring_with_fill(random, width, share, lines=12):
    return (random.integers(1, 65536, (4, lines, width)) * (random.random((4, lines, width)) > share)).astype("u2")


def spread(mask, lines, columns):
    padded = np.pad(mask, ((lines, lines), (columns, columns)))
    return np.lib.stride_tricks.sliding_window_view(padded, (2 * lines + 1, 2 * columns + 1)).any((2, 3))


@pytest.mark.parametrize("share", [0.001, 0.3])
def test_mark_valid(build, random, width, share):
    counts = ring_with_fill(random, width, share)
    valid, ground, suspects = np.ones((5, width), bool), np.zeros((5, width), "u1"), np.zeros((5, width), bool)
    suspected = build(conditioning_kernel).mark_valid(counts, 9, DUTIES, 4, valid, ground, suspects)
    present = np.roll(counts, -9, 1)[:, :5] != 0
    assert np.array_equal(valid, present[0] & present[2]) and np.array_equal(ground, 4 * ~valid)
    assert np.array_equal(suspects, present[0] & ~(present[1] & present[2])) and suspected == suspects.any()


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_folds(build, random, width, share):
    kernel, counts = build(conditioning_kernel), ring_with_fill(random, width, 0.2)
    suspects, whole = random.random((5, width)) < share, np.zeros((9, width), bool)
    kernel.mark_whole_near(counts, 7, DUTIES, suspects, 2, whole)
    assert np.array_equal(whole, np.roll(counts, -7, 1)[:3, :9].all(0) & spread(suspects.any(0)[None], 0, 2))

    anchors, folded, before = random.random((9, width)) < 0.03, np.zeros((5, width), bool), np.roll(counts, -9, 1)
    saturations = np.array([0, 500, 600, 0], "u2")
    count = kernel.mend_folds(counts, 9, saturations, np.flatnonzero(anchors), 2, suspects, folded)
    assert np.array_equal(folded, spread(anchors, 2, 2)[2:-2] & suspects) and count == folded.sum()
    before[:, :5] += (folded & (before[:, :5] == 0)) * saturations[:, None, None]
    assert np.array_equal(np.roll(counts, -9, 1), before)


@pytest.mark.parametrize("share", [0, 0.5])
def test_count_readings(build, random, width, share):
    counts, found = ring_with_fill(random, width + 3, share), np.empty((4, 6), np.intc)
    well = build(conditioning_kernel).count_readings(counts, 10, width, 3, found)
    assert np.array_equal(found, (np.roll(counts, -10, 1)[:, :6, :width:3] != 0).sum(2))
    assert well == (4 * found.min(0) > 3 * found.max(0)).all()


def test_a_still_run_is_found_at_any_line_if_it_is_long_enough_and_new(build, random, width):
    for first, lines in itertools.product(range(18), (8, 15, 16, 17, 32)):
        counts, end = ring_with_fill(random, width + 1, 0, 40), min(first + lines, 32)
        band, column, runs = random.integers(4), random.integers(width), np.empty((4, 4), np.intc)
        counts[:, :, width], counts[band, first:end, column] = 0, random.integers(1, 65536)
        count = build(conditioning_kernel).find_still_runs(np.roll(counts, 30, 1), 30, 32, 16, width, runs)
        stuck = end - first >= 16 and end > 16 and width > 1
        assert runs[:count].tolist() == [[band, column, first, end]] * stuck


def test_decide_and_paint(build, random, width):
    shape = 5, width
    candidates, scores = random.random(shape) < 0.01 + 0.9 * (width < 99), random.choice([0, 49, 50, 100, 255], shape)
    ground, rejected = np.full(shape, 3, "u1"), np.zeros(shape, bool)
    counts = build(verdict_kernel).decide(candidates, scores.astype("u1"), 50, 1, ground, rejected)
    masks = [candidates & np.isin(scores, values) for values in ([50, 100], [0, 49], [255])]
    assert np.array_equal(ground, np.where(masks[0], 1, 3)) and np.array_equal(rejected, masks[1])
    assert counts == tuple(mask.sum() for mask in masks)
    build(verdict_kernel).paint(ground, rejected, 7)
    assert np.array_equal(ground, np.select(masks[:2], [1, 7], 3))


@pytest.mark.parametrize(("stride", "overlap", "step"), [(1, 0, 1), (4, 0, 1), (21, 0, 1), (4, 3, 1), (4, 3, 2)])
@pytest.mark.parametrize("first_line", [0, 50])
def test_wanted_tiles(build, random, width, stride, overlap, step, first_line):
    kernel, candidates = build(lattice_kernel), random.random((10, width)) < 0.01 + 0.2 * (width < 99)
    wanted, touched = np.zeros((20, -(-width // stride) + overlap), bool), bytearray(12 + overlap)
    kernel.want_tiles(candidates, first_line, stride, overlap, step, wanted, touched)
    rows = (np.flatnonzero(touched) + first_line // stride - overlap).astype(np.intc)
    tiles = np.empty((2, len(rows) * wanted.shape[1]), np.intc)
    count = kernel.take_tiles(wanted, rows, overlap, tiles)
    cells = (np.argwhere(candidates) + np.array([first_line, 0])) // stride
    over = {(row - down, cell - across) for row, cell in cells for down, across in np.ndindex(overlap + 1, overlap + 1)}
    assert tiles[:, :count].T.tolist() == sorted([row, cell] for row, cell in over if row % step == cell % step == 0)
    assert not wanted.any()


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_store_scores(build, random, width, scale):
    side, tiles = 2 * scale, random.integers(0, 101, (9, 2, 2), np.uint8)
    rows, columns = random.integers(-3, 20, 9, np.intc), random.integers(-1, width - 1, 9, np.intc)
    scores, expected = np.zeros((2, 3 * side, width * side), np.uint8)
    build(lattice_kernel).store_scores(tiles, rows, columns, 1, scale, scores)
    for tile, top, left in zip(tiles, rows % 3 * side, (columns + 1) * side):
        expected[top : top + side, left : left + side] = np.kron(tile, np.ones((scale, scale)))
    assert np.array_equal(scores, expected)
    with pytest.raises(ValueError, match="outside"):
        build(lattice_kernel).store_scores(tiles, rows, columns + width, 1, scale, scores)


@pytest.mark.parametrize("step", [1, 2])
def test_blend_windows(build, random, width, step):
    cells, weights, candidates = -(-width // 4), hann_weights(12), random.random((10, width)) < 0.2
    scores = np.where(random.random((9, cells + 2)) < 0.2, 255, random.integers(0, 101, (9, cells + 2))).astype("u1")
    blended, partial = np.full((10, width), 255, np.uint8), np.zeros((10, width), bool)
    lacking = build(lattice_kernel).blend_windows(scores, weights, 4, step, 2, candidates, blended, partial)
    for line, column in np.argwhere(candidates) + np.array([2, 0]):
        over = [(line // 4 - down, column // 4 - across) for down, across in np.ndindex(3, 3)]
        over = [(i, j) for i, j in over if i % step == j % step == 0]
        scored = {(i, j): int(scores[i % 9, j + 2]) for i, j in over if scores[i % 9, j + 2] != 255}
        weight = {(i, j): weights[line - 4 * i] * weights[column - 4 * j] for i, j in scored}
        mean = sum(scored[at] * weight[at] for at in scored) // sum(weight.values()) if scored else 255
        assert blended[line - 2, column] == mean
        assert partial[line - 2, column] == (len(scored) < len(over))
    assert lacking == partial.any()


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
@pytest.mark.parametrize(("stride", "halo", "scale"), [(1, 0, 1), (4, 3, 1), (6, 9, 3)])
def test_gather(build, random, width, dtype, stride, halo, scale):
    counts, tables = ring_with_fill(random, width, 0.1), random.integers(0, 256, (2, 65536)).astype(dtype)
    rows, columns = random.integers(-2, 30, 7, np.intc), random.integers(-9, width // stride + 9, 7, np.intc)
    offsets, sources = np.arange(-halo, stride + halo, scale), np.array([[0, 3, 1], [2, 1, 0]], np.intc)
    tiles = np.zeros((7, len(offsets), len(offsets), 3), dtype)
    build(tile_kernel).gather(counts, rows, columns, stride, halo, scale, sources, tables, tiles)
    padded = np.pad(counts, ((0, 0), (0, 0), (99, 99)))
    for tile, row, column in zip(tiles, rows, columns):
        cut = padded[:, (row * stride + offsets) % 12][:, :, 99 + column * stride + offsets]
        assert np.array_equal(tile, np.stack([tables[1, cut[3]], 0 * cut[0], tables[0, cut[1]]], -1))


def test_look_up(build, random, width):
    stored, table = random.integers(0, 256, (3, 4, width, 2), np.uint8)[..., 1], random.integers(0, 256, 256, np.uint8)
    scores = np.empty(stored.shape, np.uint8)
    build(tile_kernel).look_up(stored, table, scores)
    assert np.array_equal(scores, table[stored])
