import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from flightsw.bands import FILL, Band
from flightsw.pipeline.conditioning.self_calibration.block import condition_block

BAND = Band("mwir", saturation=60000)
NOISE = 20


def ground(lines=192, width=160):
    rows, columns = np.mgrid[:lines, :width]
    return 9000 + 300 * np.sin(rows / 23) * np.cos(columns / 31) + np.random.default_rng(0).normal(0, NOISE, rows.shape)


def conditioned(image):
    counts = np.rint(image).astype(np.uint16)
    return counts, condition_block(counts, BAND)


@pytest.mark.parametrize("shape", [(1, 160), (192, 1)], ids=["columns", "lines"])
def test_stripes_are_removed(shape):
    stripes = np.random.default_rng(1).normal(0, 5 * NOISE, shape)
    counts, _ = conditioned(ground() + stripes)
    assert np.diff(counts - ground(), axis=shape.index(1) ^ 1).std() < 0.25 * np.diff(stripes.ravel()).std()


def test_a_clean_block_is_left_nearly_alone():
    counts, _ = conditioned(ground())
    assert (counts - ground()).std() < 0.2 * NOISE


def test_elements_that_see_nothing_become_fill_and_no_others():
    image, rng = ground(), np.random.default_rng(2)
    image[:, 0] = image[:, 30] = image[:, 31] = BAND.saturation
    image[:, 60] = 12
    image[:, 90] += rng.normal(0, 30 * NOISE, len(image))
    image[:, 120] += 4000  # a hot element, or else a front that fits it exactly
    image[:, 140] -= 4000  # cold, but it still sees
    counts, _ = conditioned(image)
    assert np.flatnonzero((counts == FILL).any(0)).tolist() == [0, 30, 31, 60, 90, 120]
    assert abs((counts - ground())[:, 140].mean()) < NOISE


@pytest.mark.parametrize("lines", [1, 3, 15, 16, 32, 50, 192])
@pytest.mark.parametrize("excess", [300, 51000])
def test_a_point_fire_keeps_its_excess(lines, excess):
    image = ground(lines)
    image[lines // 2, 70] = min(image[lines // 2, 70] + excess, BAND.saturation)
    counts, _ = conditioned(image)
    assert abs(counts[lines // 2, 70] - image[lines // 2, 70]) < NOISE


def test_a_straight_front_and_a_large_saturated_fire_survive():
    image = ground()
    image[10:140, 20] += 3000
    image[60:130, 70:130] = BAND.saturation
    counts, band = conditioned(image)
    assert np.abs(counts - image).max() < 2 * NOISE
    assert band.values(counts)[10:140, 20].min() > 50


@pytest.mark.parametrize("patchiness", [0, 1])
@pytest.mark.parametrize(
    "fire", [np.s_[:64], np.s_[:, :53], np.s_[40:140, 30:130], np.s_[:, 70:72], np.s_[70:72], np.s_[:, 3:12]]
)
def test_a_fire_over_up_to_a_third_of_the_block_sets_neither_its_scale_nor_its_stripes(fire, patchiness):
    image = ground()
    _, unburnt = conditioned(image)
    image[fire] += 3000 * (1 + patchiness * np.random.default_rng(3).exponential(size=image[fire].shape))
    counts, band = conditioned(image)
    assert band.scale == pytest.approx(unburnt.scale, rel=0.1)
    assert np.abs(counts - image).max() < 3 * NOISE


def test_an_element_stuck_hot_is_no_front_though_warm_ground_or_a_fire_lies_beside_it():
    image = ground()
    image[:, 100:] += 600
    image[40:140, 20:60] = image[:, 40] = image[:, 130] = BAND.saturation
    assert np.flatnonzero((conditioned(image)[0] == FILL).any(0)).tolist() == [40, 130]


def test_a_scanners_hot_lines_become_fill_but_one_hot_line_is_a_front():
    image = ground()
    image[5] += 3000
    assert abs((conditioned(image)[0] - image)[5]).max() < NOISE
    image[21::16] += 3000
    assert np.flatnonzero((conditioned(image)[0] == FILL).any(1)).tolist() == list(range(5, 192, 16))


@given(st.floats(0.5, 2), st.integers(-3000, 20000))
def test_deviations_do_not_depend_on_gain_or_offset(gain, offset):
    image = ground() + np.random.default_rng(1).normal(0, 3 * NOISE, 160)
    (counts, band), (other, other_band) = conditioned(image), conditioned(image * gain + offset)
    assert np.abs(band.values(counts) - other_band.values(other)).mean() < 0.1


@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=40), fill=st.sampled_from([0, 1, 900, 65535])))
def test_any_block_gives_finite_values_and_keeps_its_fill(counts):
    fill = counts == FILL
    values = condition_block(counts, BAND).values(counts)
    assert np.isnan(values[fill]).all()
    assert np.isfinite(values[counts != FILL]).all()


def test_a_flat_block_reads_zero():
    counts, band = conditioned(np.full((192, 64), 700))
    assert not band.values(counts).any()
