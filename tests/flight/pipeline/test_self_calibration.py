import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from flightsw.bands import FILL, RADIANCE, Band, planck_radiance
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


def burning(share, strength=6000):
    """Quiet ground, of which that share has ragged fire. Returns the counts, and the fire's excess."""
    rng = np.random.default_rng(4)
    excess = np.kron(strength * rng.lognormal(0, 0.9, (64, 54)), np.ones((3, 3)))[:, :160]
    excess[:, round(160 * share) :] = 0
    return np.minimum(9000 + rng.normal(0, NOISE, excess.shape) + excess, BAND.saturation).astype(np.uint16), excess


@pytest.mark.parametrize("strength", [4000, 15000])
@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.7, 0.85, 0.93, 1])
def test_the_scale_is_kept_however_much_burns(share, strength):
    unburnt = condition_block(burning(0)[0], BAND)
    counts, excess = burning(share, strength)
    band = condition_block(counts, BAND, above=unburnt if share == 1 else None)
    assert 0.5 < band.scale / unburnt.scale < 1.1
    assert (band.values(counts)[excess > 150 * NOISE] > 60).mean() > 0.98


def test_the_scale_is_handed_on_through_fire_and_lost_lines_and_then_measured_afresh():
    band = first = condition_block(burning(0)[0], BAND)
    for counts in (burning(1)[0], np.zeros((192, 160), np.uint16), burning(1)[0], burning(1)[0]):
        band = condition_block(counts, BAND, above=band)
        assert band.scale == pytest.approx(first.scale)
    shifted = np.rint(ground() + 20000).astype(np.uint16)
    assert np.abs(condition_block(shifted, BAND, above=band).values(shifted)).max() < 30


@pytest.mark.parametrize("share", [0.07, 0.2, 0.4])
@pytest.mark.parametrize("noise", [0, 3], ids=["padding", "a calm sea"])
def test_land_far_above_the_coolest_readings_is_no_fire(share, noise):
    image, columns = ground(), round(160 * share)
    image[:, :columns] = 100 + np.random.default_rng(5).normal(0, noise, (192, columns))
    counts, band = conditioned(image)
    assert np.nanmax(band.values(counts)) < 30


@pytest.mark.parametrize("share", [0.3, 0.8, 1])
def test_radiance_keeps_its_scale_with_no_ground_in_sight(share):
    radiance = Band("mwir", 0.001, unit=RADIANCE, wavelength_um=3.8)
    kelvin = 300 + np.random.default_rng(6).normal(0, 1, (192, 160))
    kelvin[:, : round(160 * share)] += 80
    counts = radiance.counts(planck_radiance(kelvin, 3.8))
    values = condition_block(counts, radiance).values(counts)
    assert values[kelvin > 350].min() > 60 > values[kelvin < 350].max(initial=0)


@pytest.mark.parametrize("fire", [np.s_[90, 70], np.s_[:, 70], np.s_[90], np.s_[:, :130]], ids=str)
def test_a_band_in_kelvin_only_loses_its_stripes(fire):
    t4, rng = Band("t4", 0.02), np.random.default_rng(7)
    kelvin = 300 + rng.normal(0, 0.2, (192, 160))
    kelvin[fire] = 400
    counts = t4.counts(kelvin + rng.normal(0, 1, 160))
    assert condition_block(counts, t4) is t4
    assert t4.values(counts)[fire].min() > 395
    assert np.diff(t4.values(counts) - kelvin)[:80, 135:].std() < 0.5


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
