import numpy as np
import pytest
import rasterio

from flightsw.bands import planck_radiance
from flightsw.config.loading import default_profile, load_profile
from flightsw.config.payload import Payload
from flightsw.passfile import PassReader
from ground_tools.cli.main import main
from ground_tools.science.scene import Scene
from ground_tools.simulate import demo_scene, simulate, truth_path
from ground_tools.simulate.optical import physics
from ground_tools.simulate.optical.landscape import ROLES, Window, landscape


def flat(sun_elevation_deg=90.0):
    return physics.Canvas.over({r: np.full((21, 21), 300.0 if r == "tir" else 0.1) for r in ROLES}, sun_elevation_deg)


def flame(area_m2, temperature_k, line=10.0):
    return physics.Flames(*(np.array([x]) for x in (line, 10.0, area_m2, temperature_k)))


def test_windows_of_the_landscape_join_exactly():
    whole, part = landscape(Window(3, 90, 120)), landscape(Window(3, 40, 50, top=37, left=61))
    for role in ROLES:
        np.testing.assert_allclose(part[role], whole[role][37:77, 61:111], rtol=1e-5)


@pytest.mark.parametrize(("line", "blur"), [(10.0, 0.5), (10.4, 0.8)])
def test_fire_adds_plancks_radiance_wherever_it_lies(line, blur):
    canvas = flat(30.0)
    physics.add_fire(canvas, flame(9.0, 800.0, line), blur)
    assert planck_radiance(800.0, 2.201) == pytest.approx(652, rel=0.01)
    assert canvas.glow.sum() == pytest.approx(0.01 * 652 / (25.6 * 0.5), rel=0.01)
    np.testing.assert_allclose(canvas.values["swir2"], 0.1 + canvas.glow, rtol=1e-5)
    assert 0 < (canvas.values["swir1"] - 0.1).sum() < 0.1 * canvas.glow.sum()
    assert np.ptp(canvas.values["red"]) == 0
    assert 300 < canvas.values["tir"].max() < 303


def test_only_the_hottest_pixels_fold():
    canvas = flat()
    physics.add_fire(canvas, flame(40.0, 1000.0))
    physics.fold(canvas, np.random.default_rng(0), share=1.0)
    assert np.argwhere(np.isnan(canvas.values["swir2"])).tolist() == [[10, 10]]
    assert not np.isnan(canvas.values["nir"]).any()


def test_smoke_hides_blue_but_not_swir():
    canvas = flat()
    physics.add_aerosol(canvas, 1.0)
    assert canvas.values["blue"][0, 0] > 0.2 > 0.13 > canvas.values["swir2"][0, 0]


def test_the_written_pass_is_the_demo_scene(tmp_path):
    out = simulate(tmp_path / "a.pass", seed=2, lines=520, width=90)
    (scene, truth), written = demo_scene(2, 520, 90), Scene.from_pass(out)
    for role in ROLES:
        np.testing.assert_array_equal(written.values[role], scene.values[role])
    with rasterio.open(truth_path(out)) as file:
        np.testing.assert_array_equal(file.read(1), truth)
        assert tuple(file.transform)[:6] == written.header["transform"]
    assert {0, 1, 2} <= set(np.unique(truth))
    assert written.header["simulated"] and "simulated" in written.name and written.ties


@pytest.mark.parametrize(("profile", "role"), [("pi3-landsat", "nir"), ("xavier-mwir", "mwir"), ("pi3-master", "t4")])
@pytest.mark.parametrize("night", [False, True])
def test_each_sensor_is_simulated_by_day_and_night(tmp_path, profile, role, night):
    out = tmp_path / "a.pass"
    arguments = ["simulate", "--profile", profile, "--lines", "32", "--width", "40", "--out", str(out)]
    assert main(arguments + ["--night"] * night) == 0
    with PassReader.open(out) as reader:
        assert role in reader.header.roles and reader.header.night == night and reader.header.simulated


@pytest.mark.parametrize("name", ["a.pass", "a-truth.tif"])
def test_a_users_file_is_never_replaced(tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert main(["simulate", "--out", str(tmp_path / "a.pass")]) == 2
    assert name in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_an_earlier_simulation_is_replaced(tmp_path):
    first = simulate(tmp_path / "a.pass", lines=32, width=32).read_bytes()
    assert simulate(tmp_path / "a.pass", seed=1, lines=32, width=32).read_bytes() != first


@pytest.mark.parametrize("bad", ["--lines=0", "--lines=100000000", "--width=70000", "--seed=-1", "--profile=pi4"])
def test_bad_options_are_refused(tmp_path, bad):
    assert main(["simulate", "--out", str(tmp_path / "a.pass"), bad]) == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["pi3-landsat", "pi3-master", "pi3-thermal", "xavier-mwir"])
def test_a_simulated_pass_flies_by_default_under_its_own_profile_at_a_pixel_size_that_suits_it(tmp_path, name):
    with PassReader.open(simulate(tmp_path / "a.pass", name, lines=32, width=32)) as reader:
        header = reader.header
    assert default_profile(header.roles, header.labels) == name
    assert not [
        note for note in Payload.load(load_profile(name), simulated=True).caveats(header) if "pixel size" in note
    ]
