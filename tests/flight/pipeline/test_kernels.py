"""Each loop of the pipeline's kernels, with and without bounds checks, against a plain reference on random input."""

import itertools

import numpy as np
import pytest

from flightsw.base.kernels import checked
from flightsw.base.runs import Runs, connect
from flightsw.inference import tile_kernel
from flightsw.pipeline.classify import map_kernel
from flightsw.pipeline.conditioning import mend_kernel
from flightsw.pipeline.packetiser import fire_kernel, piece_kernel
from flightsw.pipeline.tiles import lattice_kernel
from flightsw.pipeline.tiles.lattice import hann_weights

pytestmark = pytest.mark.parametrize("width", [1, 37, 300])
LINES = 12


@pytest.fixture(params=[lambda kernel: kernel, checked], ids=["flight", "checked"])
def build(request):
    return request.param


@pytest.fixture
def random(width):
    return np.random.default_rng(width)


def ring_with_fill(random, width, share=0.1, highest=65536):
    shape = LINES, 4, width
    return (random.integers(1, highest, shape) * (random.random(shape) > share)).astype("u2")


def some_pixels(random, width, lines=LINES):
    """A mask with lone pixels and long runs, and its runs."""
    mask = (random.random((lines, width)) < 0.3) | (random.random((lines, 1)) < 0.3)
    return mask, Runs.from_mask(mask)


def test_an_estimate_is_the_median_of_four_neighbours(build, random, width):
    counts, (mask, runs) = ring_with_fill(random, width), some_pixels(random, width)
    expected, beside = counts.copy(), np.pad(np.where(mask, 0, counts[:, 2]).astype(int), ((0, 0), (2, 2)))
    build(mend_kernel).estimate(counts, 2, runs.edges)
    for line, left, length in runs.table().T:
        four = beside[line, [left, left + 1, left + length + 2, left + length + 3]]
        near = four[1:3][four[1:3] > 0]
        value = sum(sorted(four)[1:3]) // 2 if four.all() else near.sum() // max(len(near), 1)
        expected[line, 2, left : left + length] = beside[line, left + 2 : left + length + 2] = value
    assert np.array_equal(counts, expected)


@pytest.mark.parametrize(("stride", "side"), [(1, 1), (4, 4), (8, 4), (8, 2), (9, 3)])
def test_each_pixel_reads_its_own_tile(build, random, width, stride, side):
    (mask, runs), present = some_pixels(random, width), random.random((80 // stride, width // stride + 1)) < 0.8
    tiles = random.integers(0, 101, (*present.shape, side, side), np.uint8)
    plane = np.where(present[..., None, None], tiles, 255).swapaxes(1, 2).reshape(len(present) * side, -1)
    scores, places = np.empty(mask.sum(), np.uint8), np.ascontiguousarray(np.argwhere(present), np.intc)
    build(lattice_kernel).read_tiles(runs.edges, 50, places, tiles[present], stride, scores)
    enlarged = plane.repeat(stride // side, 0).repeat(stride // side, 1)
    assert np.array_equal(scores, enlarged[50 : 50 + LINES, :width][mask])


@pytest.mark.parametrize("step", [1, 2])
def test_windows_blend_by_their_weights(build, random, width, step):
    (mask, runs), weights = some_pixels(random, width), hann_weights(12)
    scored = {
        place: random.choice([0, 37, 100, 255]) for place in itertools.product(range(-2, 4), range(-2, width // 4 + 1))
    }
    total, weight, lacking = np.zeros((3, 40, width + 24), int)
    for (row, column), score in scored.items():
        area = np.s_[4 * row + 8 : 4 * row + 20, 4 * column + 8 : 4 * column + 20]
        if row % step == column % step == 0:
            lacking[area] += score == 255
            total[area] += np.outer(weights, weights) * score * (score != 255)
            weight[area] += np.outer(weights, weights) * (score != 255)
    scores, partial = np.empty((2, mask.sum()), np.uint8)
    places, tiles = np.array(list(scored), np.intc), np.array(list(scored.values()), np.uint8)[:, None, None]
    build(lattice_kernel).blend_windows(runs.edges, 1, places, tiles, weights, 4, step, scores, partial)
    own = np.s_[9 : 9 + LINES, 8 : 8 + width]
    assert np.array_equal(scores, np.where(weight, total // np.maximum(weight, 1), 255)[own][mask])
    assert np.array_equal(partial, lacking[own][mask] > 0)


@pytest.mark.parametrize(("low", "high"), [(0, 100), (50, 100), (255, 255)])
def test_scores_become_runs_and_peaks(build, random, width, low, high):
    mask, runs = some_pixels(random, width)
    plane = random.choice([0, 49, 50, 100, 255], (LINES, width // 20 + 1)).repeat(20, 1)[:, :width].astype(np.uint8)
    selected = Runs.from_edges(build(lattice_kernel).select(runs.edges, plane[mask], low, high))
    assert selected == Runs.from_mask(mask & (plane >= low) & (plane <= high))
    parts = runs & some_pixels(random, width)[1]
    peaks = np.empty(len(parts), np.uint8)
    build(lattice_kernel).highest(runs.edges, plane[mask], parts.edges, peaks)
    cuts = [plane[line, left : left + length] for line, left, length in parts.table().T]
    assert peaks.tolist() == [max(cut[cut != 255], default=255) for cut in cuts]


@pytest.mark.parametrize("length_bits", [5, 12])
def test_the_first_layer_with_a_pixel_names_it(build, random, width, length_bits):
    layers, expected = [(value, *some_pixels(random, width)) for value in (3, 10, 3, 1)], np.full((LINES, width), 9)
    for value, mask, _ in layers[::-1]:
        expected[mask] = value
    pixels = np.zeros(1 << 16 - length_bits, np.int64)
    edges = [(value, runs.edges) for value, _, runs in layers]
    values, lengths = np.divmod(build(map_kernel).paint(edges, 9, LINES, width, length_bits, pixels), 1 << length_bits)
    assert np.array_equal(np.repeat(values, lengths + 1), expected.ravel())
    begins = (expected != np.roll(expected, 1, 1)) | (np.arange(width) % (1 << length_bits) == 0)
    assert len(values) == begins.sum() and np.array_equal(pixels, np.bincount(expected.ravel(), minlength=len(pixels)))


@pytest.mark.parametrize("capacity", [2, 1000])
def test_pieces_hold_their_events_runs_and_facts(build, random, width, capacity):
    runs = some_pixels(random, width)[1]
    table = np.vstack([runs.table(), random.integers(0, 9, (3, len(runs)), np.intc)])
    root = connect(*table[:3])
    order, pieces = build(piece_kernel).gather_pieces(table, root, capacity)
    assert np.array_equal(order, np.argsort(root, kind="stable")) and pieces[1].sum() == len(runs)
    for first, count, event, *described in pieces.T.tolist():
        (line, left, length, heat, _, fact), whole = table[:, order[first : first + count]], table[:, root == event]
        hottest, extent = heat.argmax(), [line[0], left.min(), line[-1] + 1 - line[0], max(left + length) - left.min()]
        place = [line[hottest], left[hottest] + length[hottest] // 2]
        assert count <= capacity
        assert described == [*place, length.sum(), *extent, whole[4].sum(), fact.max(), whole[5].max()]


def test_peaks_and_excess_radiance_equal_plain_ones(build, random, width):
    counts, (_, runs) = ring_with_fill(random, width, highest=9), some_pixels(random, width, lines=4)
    peaks, excess, expected = np.empty((1, len(runs)), np.intc), np.empty(len(runs)), []
    build(fire_kernel).highest_counts(counts, 8, [1], runs.edges, peaks)
    assert peaks[0].tolist() == [counts[8 + line, 1, left : left + size].max() for line, left, size in runs.table().T]
    build(fire_kernel).excess_radiance(counts, 8, 1, runs.edges, 3, np.arange(65536, dtype="f4"), excess)
    wide = np.pad(np.roll(counts[:, 1], -5, 0).astype(float), ((0, 0), (3, 3)))
    for line, column, length in runs.table().T:
        ends, total = wide[line : line + 7 : 3, [column, column + length + 5]].ravel(), 0
        for pixel in range(column + 3, column + 3 + length):
            around = sorted(count for count in (*ends, wide[line, pixel], wide[line + 6, pixel]) if count)
            total += max(wide[line + 3, pixel] - around[len(around) // 4], 0) if around else np.nan
        expected.append(total)
    np.testing.assert_array_equal(excess, expected)


def test_a_run_outside_the_counts_is_refused(build, random, width):
    counts, outside = ring_with_fill(random, width), Runs.box(0, 1, 0, width + 1)
    with pytest.raises(ValueError, match="outside"):
        build(fire_kernel).highest_counts(counts, 0, [0], outside.edges, np.empty((1, 1), np.intc))
    with pytest.raises(ValueError, match="do not fit"):
        build(mend_kernel).overwrite(counts, 0, outside.edges, 0)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
@pytest.mark.parametrize(("stride", "halo", "scale"), [(1, 0, 1), (4, 3, 1), (6, 9, 3)])
def test_gather(build, random, width, dtype, stride, halo, scale):
    counts, tables = ring_with_fill(random, width), random.integers(0, 256, (2, 65536)).astype(dtype)
    places = random.integers((-2, -9), (30, width // stride + 9), (7, 2), np.intc)
    offsets, sources = np.arange(-halo, stride + halo, scale), np.array([[0, 3, 1], [2, 1, 0]], np.intc)
    tiles = np.zeros((7, len(offsets), len(offsets), 3), dtype)
    build(tile_kernel).gather(counts, places, stride, halo, scale, sources, tables, tiles)
    padded = np.pad(counts.swapaxes(0, 1), ((0, 0), (0, 0), (99, 99)))
    for tile, (row, column) in zip(tiles, places):
        cut = padded[:, (row * stride + offsets) % LINES][:, :, 99 + column * stride + offsets]
        assert np.array_equal(tile, np.stack([tables[1, cut[3]], 0 * cut[0], tables[0, cut[1]]], -1))


def test_look_up(build, random, width):
    stored, table = random.integers(0, 256, (3, 4, width, 2), np.uint8)[..., 1], random.integers(0, 256, 256, np.uint8)
    scores = np.empty(stored.shape, np.uint8)
    build(tile_kernel).look_up(stored, table, scores)
    assert np.array_equal(scores, table[stored])
