import numpy as np
import pytest
from scipy import stats

from flightsw.bands import planck_radiance
from flightsw.config.loading import load_profile
from ground_tools.evaluate import Request, run_suite
from ground_tools.science.intervals import percentile_interval, share_interval
from ground_tools.simulate.instrument import WAVELENGTH_UM, Optics
from ground_tools.simulate.optical.physics import Flames
from ground_tools.sizing import size
from ground_tools.sizing.sensitivity import measure_sensitivity


def smallest_m2(profile, *sets):
    """By day and by night."""
    measured = measure_sensitivity(load_profile(profile, sets), 800)
    return np.median([measured.day_m2, measured.night_m2], 1)


def test_90_m_pixels_need_nine_times_the_fire_of_30_m_ones():
    ratio = smallest_m2("pi3-landsat", "sensor.pixel_size_m=90") / smallest_m2("pi3-landsat", "sensor.pixel_size_m=30")
    assert ratio == pytest.approx(9, rel=0.1)


@pytest.mark.parametrize("worse", ["noise.mwir=5", pytest.param("bit_depth=6", marks=pytest.mark.slow)])
def test_a_worse_thermal_sensor_needs_more_fire(worse):
    assert (smallest_m2("xavier-mwir", f"sensor.{worse}") > 1.3 * smallest_m2("xavier-mwir")).all()


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["pi3-landsat", "xavier-mwir", "pi3-thermal", "pi3-master"])
def test_size_gives_smaller_areas_for_hotter_fire_with_no_data_folder(profile, monkeypatch):
    monkeypatch.delenv("FLIGHTSW_DATA", raising=False)
    result = size(profile, ["design_load.width=256"])
    for light in ("smallest_fire", "smallest_night_fire"):
        areas_m2, intervals_m2 = result[f"{light}_m2"], result[f"{light}_interval_m2"]
        assert result["pixel_size_m"] ** 2 > areas_m2["600"] > 2 * areas_m2["800"] > 4 * areas_m2["1000"] > 0
        assert all(low <= areas_m2[kelvin] <= high < 2 * low for kelvin, (low, high) in intervals_m2.items())


@pytest.mark.slow
def test_a_sensor_that_cannot_see_fire_has_no_smallest_fire():
    never = "[{name: never, action: require, any: [[nir < -1]]}]"
    result = size("pi3-landsat", [f"gates.{name}.steps={never}" for name in ("fire", "certain", "evidence")])
    assert set(result["smallest_fire_m2"].values()) == {None}


@pytest.mark.slow
def test_fire_injected_into_real_scenes_goes_through_the_profiles_sensor(data):
    def murphy(*sets):
        (table,) = run_suite("injected", Request(sets=sets, scenes=("alabama", "montana"))).tables
        return next(row for row in table.rows if row["detector"] == "Murphy")

    fine, coarse = murphy(), murphy("sensor.pixel_size_m=90")
    assert 6 < coarse["800 K, m2"] / fine["800 K, m2"] < 13
    low, high = map(float, fine["800 K, 95% interval"].split(" to "))
    assert low < fine["800 K, m2"] < high
    clipped = murphy("sensor.pixel_size_m=90", "sensor.saturation.swir2=0.1")  # below the rule's least reflectance
    assert np.isnan(clipped["800 K, m2"])


@pytest.mark.parametrize("blur_pixels", [0.05, 0.4, 1.5])
def test_blur_spreads_a_fires_light_and_keeps_all_of_it(blur_pixels):
    flames = Flames(*np.array([[15.0], [20.2], [50], [900]]))
    added = Optics(100, blur_pixels).fire_signals(flames, ["red", "t4"], (32, 40), 1)
    assert list(added) == ["t4"] and np.unravel_index(added["t4"].argmax(), (32, 40)) == (15, 20)
    assert added["t4"].sum() == pytest.approx(50 / 100**2 * planck_radiance(900, WAVELENGTH_UM["t4"]), rel=1e-4)
    assert added["t4"].max() > Optics(100, blur_pixels + 0.2).fire_signals(flames, ["t4"], (32, 40), 1)["t4"].max()


@pytest.mark.parametrize("count", [3, 20, 500])
def test_intervals_against_scipy(count):
    for found in (0, count // 3, count):
        assert share_interval(found, count) == pytest.approx(tuple(stats.binomtest(found, count).proportion_ci()))
    ranked = np.arange(1.0, count + 1)
    for percent in (50, 90):
        expected = np.nan_to_num(stats.quantile_test(ranked, p=percent / 100).confidence_interval(), nan=-1)
        found = [bound if 0 < bound < np.inf else -1 for bound in percentile_interval(ranked, percent)]
        assert found == list(expected)
