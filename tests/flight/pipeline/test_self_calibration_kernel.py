"""Each loop of the kernel, with and without bounds checks, against a plain reference."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from flightsw.base.kernels import checked
from flightsw.pipeline.conditioning.self_calibration import rank_kernel

SATURATION = 60000
shapes = pytest.mark.parametrize("shape", [(1, 1), (3, 128), (24, 301)])


@pytest.fixture(params=[rank_kernel, checked(rank_kernel)], ids=["flight", "checked"])
def kernel(request):
    return request.param


def random_counts(shape):
    """Lines within a wider array, as the ring holds them. Many are fill, saturated or at the ends of the range."""
    random, wider = np.random.default_rng(1), (shape[0], shape[1] + 3)
    special = random.choice([0, 1, SATURATION - 1, SATURATION, 65535], wider)
    counts = np.where(random.random(wider) < 0.3, special, random.integers(1, SATURATION, wider))
    return counts.astype(np.uint16)[:, : shape[1]]


@shapes
def test_column_extremes(kernel, shape):
    counts, (lowest, highest) = random_counts(shape), np.empty((2, shape[1]), np.uint16)
    kernel.column_extremes(counts, lowest, highest)
    assert lowest.tolist() == [min(column[column > 0], default=0) for column in counts.T]
    assert np.array_equal(highest, counts.max(0))


@shapes
def test_column_steps(kernel, shape):
    counts, steps, known = random_counts((shape[0], shape[1] + 1)), np.empty(shape, "f4"), np.zeros(shape[1], "i4")
    kernel.column_steps(counts, SATURATION, 30000, steps, known)
    expected = np.diff(np.where((counts == 0) | (counts >= SATURATION), np.nan, counts))
    expected[(counts[:, 1:] >= 30000) & (counts[:, :-1] >= 30000)] = np.nan
    np.testing.assert_array_equal(steps, expected)
    assert np.array_equal(known, np.isfinite(expected).sum(0))


@pytest.mark.parametrize("rows", range(1, 25))
def test_middle_means(kernel, rows):
    random, (medians, means) = np.random.default_rng(rows), np.empty((2, 130), np.float32)
    values = random.integers(-99, 99, (rows, 130)).astype(np.float32)
    values[random.random(values.shape) < np.linspace(0, 1, 130)] = np.nan
    kernel.middle_means(values, True, medians)
    kernel.middle_means(values, False, means)
    for column, median, mean in zip(values.T, medians, means):
        known = np.sort(column[~np.isnan(column)])
        middle = known[len(known) // 4 : len(known) - len(known) // 4]
        np.testing.assert_allclose((median, mean), (np.median(known), middle.mean()) if len(known) else np.nan)


@pytest.mark.parametrize("rank", [0, 7, 14])
def test_running_rank(kernel, rank):
    values, ranked = np.random.default_rng(0).normal(size=314).astype(np.float32), np.empty(300, np.float32)
    kernel.running_rank(values, rank, ranked)
    assert np.array_equal(ranked, np.sort(sliding_window_view(values, 15))[:, rank])


@shapes
@pytest.mark.parametrize("axis", [0, 1])
def test_removing_offsets(kernel, shape, axis):
    counts, random = random_counts(shape), np.random.default_rng(2)
    offsets = (random.integers(-9, 9, shape[axis]) * random.choice([1, 1000, 100000], shape[axis])).astype(np.int32)
    moved = np.clip(counts - np.expand_dims(offsets, 1 - axis), 1, SATURATION - 1)
    expected = np.where((counts == 0) | (counts >= SATURATION), counts, moved)
    (kernel.remove_column_offsets if axis else kernel.remove_line_offsets)(counts, offsets, SATURATION)
    assert np.array_equal(counts, expected)


@shapes
@pytest.mark.parametrize("every", [1, 5])
def test_sorted_levels_and_bends(kernel, shape, every):
    counts, bins = random_counts(shape), np.zeros(kernel.BINS, np.int32)
    sample = np.where((counts == 0) | (counts == 65535), np.nan, counts)[::every]
    bends = np.abs(2 * sample[:, 2:-2] - sample[:, :-4] - sample[:, 4:])
    for sort, expected in ((kernel.sorted_levels, sample), (kernel.sorted_bends, bends)):
        ordered = np.empty(sample.size, np.int32)
        found = sort(counts, every, 65535, bins, ordered)
        assert np.array_equal(ordered[:found], np.sort(expected[~np.isnan(expected)]))
        assert not bins.any()


def test_arrays_that_do_not_fit_are_refused(kernel):
    counts, three = random_counts((4, 5)), np.zeros(3, np.int32)
    calls = [
        (kernel.column_extremes, counts, *np.empty((2, 3), np.uint16)),
        (kernel.column_steps, counts, 9, 9, np.empty((4, 3), np.float32), three),
        (kernel.middle_means, np.empty((25, 3), np.float32), True, np.empty(3, np.float32)),
        (kernel.running_rank, np.empty(40, np.float32), 0, np.empty(3, np.float32)),
        (kernel.remove_column_offsets, counts, three, 9),
        (kernel.remove_line_offsets, counts, three, 9),
        (kernel.sorted_levels, counts, 1, 9, three, np.empty(20, np.int32)),
        (kernel.sorted_bends, counts, 1, 9, np.zeros(kernel.BINS, np.int32), three),
    ]
    for function, *arguments in calls:
        with pytest.raises(ValueError, match="must"):
            function(*arguments)
