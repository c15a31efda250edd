import tracemalloc

import numpy as np
import pytest
import rasterio

from flightsw.bands import UNITS
from flightsw.base.errors import InputError
from flightsw.config.loading import load_profile
from flightsw.config.sensor import with_design_load
from flightsw.passfile import PassReader
from ground_tools.science.scene import Scene
from ground_tools.simulate import simulate, truth_path


def sensor_sets(roles, **keys):
    keys = {"required_bands": list(roles), "optional_bands": [], "fold_bands": [], **keys}
    return [f"sensor.{key}={value}" for key, value in keys.items()]


def simulated(folder, roles, size=(96, 96), night=False, **keys):
    path = simulate(folder / "a.pass", "pi3-landsat", 1, *size, night, sensor_sets(roles, **keys))
    with rasterio.open(truth_path(path)) as truth:
        return Scene.from_pass(path), truth.read(1)


@pytest.mark.parametrize("roles", [("red", "nir", "swir2", "mwir"), tuple(UNITS), ("mwir", "tir"), ("swir",), ("t4",)])
@pytest.mark.parametrize("night", [False, True])
def test_any_mix_of_bands_sees_the_same_fires(tmp_path, roles, night):
    scene, truth = simulated(tmp_path, roles, night=night)
    assert set(scene.values) == set(roles) and (truth == 1).any()
    for role in {"swir2", "swir", "mwir", "t4"} & set(roles):
        assert scene.values[role][truth == 1].mean() > np.median(scene.values[role][truth == 0]), role


@pytest.mark.parametrize(("role", "noise"), [("nir", 0.01), ("swir", 0.5), ("t11", 0.8)])
def test_noise_is_as_stated(tmp_path, role, noise):
    quiet, noisy = (simulated(tmp_path, ["red", role], noise={role: n})[0].values[role] for n in (0, noise))
    assert (noisy - quiet).std() == pytest.approx(noise, rel=0.1)


@pytest.mark.parametrize(("role", "ceiling"), [("swir2", 0.4), ("t4", 340), ("swir", 10)])
def test_fire_saturates_at_the_stated_value_in_the_top_count(tmp_path, role, ceiling):
    scene, _ = simulated(tmp_path, ["red", role], bit_depth=10, saturation={role: ceiling})
    assert scene.band(role).saturation == 1023 and scene.values[role].max() == pytest.approx(ceiling, rel=1e-4)


def test_an_uncalibrated_band_keeps_its_stripes_from_tile_to_tile(tmp_path):
    scene, _ = simulated(tmp_path, ["mwir"], (1031, 64), night=True, self_calibrate=["mwir"], bit_depth=12)
    first, last = (np.diff(np.median(rows, 0)) for rows in (scene.values["mwir"][:300], scene.values["mwir"][-300:]))
    assert np.corrcoef(first, last)[0, 1] > 0.9 and np.nanmax(scene.values["mwir"]) <= 4095


def test_length_costs_no_memory_and_a_long_pass_keeps_its_pixel_size(tmp_path):
    peaks = []
    for lines in (512, 8192):
        tracemalloc.start()
        path = simulate(tmp_path / "a.pass", "xavier-mwir", lines=lines, width=64, sets=["sensor.pixel_size_m=2000"])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
    with PassReader.open(path) as reader:
        assert reader.header.crs is None
        assert reader.ties.footprint_m2(np.arange(0, 8192, 100), 10) == pytest.approx(2000**2, rel=0.02)


def test_whichever_is_said_last_sets_the_design_load():
    sensor = {"pixel_size_m": 50, "swath_km": 100}
    document = {"sensor": sensor, "design_load": {"width": 7, "line_rate_hz": 7}}
    assert with_design_load(document, {"sensor": sensor})["design_load"] == {"width": 2000, "line_rate_hz": 140}
    assert with_design_load(document, {"sensor": {"swath_km": 100}})["design_load"]["line_rate_hz"] == 7
    assert with_design_load(document, document) == with_design_load(document, {"model": "other"}) == document


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("swath_km=100", "swath_km needs pixel_size_m"),
        ("pixel_size_m=wide", "sensor.pixel_size_m must be a finite number"),
        ("bit_depth=32", "bit_depth must be 6 to 16"),
        ("noise.mwir=0.3", "noise.mwir is not for one of the sensor's bands"),
        ("saturation.tir=85", r"saturation.tir must be 300 to 2000 \(K\)"),
        ("saturation.red=4095", r"\(reflectance\)"),
    ],
)
def test_a_description_that_cannot_be_right_is_refused(setting, cause):
    with pytest.raises(InputError, match=cause):
        load_profile("pi3-landsat", [f"sensor.{setting}"])
