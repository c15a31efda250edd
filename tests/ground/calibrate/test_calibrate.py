import dataclasses

import numpy as np
import pytest
from scipy import ndimage

from flightsw.base.errors import InputError
from flightsw.config.loading import load_profile
from flightsw.passfile import PassReader
from ground_tools.api import calibrate, simulate
from ground_tools.calibrate.bad_elements import unsteady
from ground_tools.calibrate.offsets import measure_offsets
from ground_tools.cli.main import main
from ground_tools.simulate import true_profile_path
from ground_tools.simulate.passes import write_strips


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    (folder / "three.yaml").write_text(
        "extends: xavier-mwir\nsensor: {required_bands: [red, nir, swir2], optional_bands: [], self_calibrate: []}"
    )
    return simulate(folder / "raw.pass", folder / "three.yaml", lines=320, width=400, raw=True)


@pytest.fixture(scope="module")
def truth(raw):
    return dict(np.load(raw.with_name("raw-calibration.npz")))


def calibrated(raw, out, inputs=None, **more):
    result = calibrate(inputs or raw, out, profile=raw.with_name("three.yaml"), **more)
    return result, dict(np.load(out / "calibration.npz"))


def rewritten(raw, name, counts):
    with PassReader.open(raw) as reader:
        counts = counts(reader.read_counts().transpose(1, 0, 2)).astype(np.uint16)
    header = dataclasses.replace(reader.header, lines=len(counts), width=counts.shape[2])
    return write_strips(raw.with_name(name), header, None, [counts])


def error(tables, truth, role, count):
    found, right = ((count - each[f"{role}.dark"]) * each[f"{role}.gain"] for each in (tables, truth))
    return (found - right)[~truth[f"{role}.bad"]] / count


def test_an_ordinary_pass_gives_the_gains_the_bad_elements_and_the_offsets(tmp_path, raw, truth, capsys):
    assert main(["calibrate", str(raw), "--profile", str(raw.with_name("three.yaml")), "--out", str(tmp_path)]) == 0
    assert "too little" not in capsys.readouterr().out
    tables, sensor = np.load(tmp_path / "calibration.npz"), load_profile(tmp_path / "profile.yaml").sensor
    assert sensor.band_offsets["red"] == (0, 0) and sensor.required_bands == ("red", "nir", "swir2")
    for role, offset in load_profile(true_profile_path(raw)).sensor.band_offsets.items():
        assert sensor.band_offsets[role] == pytest.approx(offset, abs=0.26)
    for role, count in (("red", 9000), ("nir", 15000), ("swir2", 11000)):
        assert np.diff(error(tables, truth, role, count)).std() < 0.01 < 0.04 < np.diff(truth[f"{role}.gain"]).std()
        assert (tables[f"{role}.bad"] == truth[f"{role}.bad"]).all()
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/jpeg") == 8 and page.count("<svg") == 3


def test_dark_and_flat_recordings_make_the_tables_exact_at_any_level(tmp_path, raw, truth):
    gain, dark = (np.array([truth[f"{role}.{kind}"] for role in ("red", "nir", "swir2")]) for kind in ("gain", "dark"))
    noise = np.random.default_rng(0).normal(0, 20, (64, 3, 400))
    darkness, lamp = (rewritten(raw, f"{n}.pass", lambda _, n=n: n / gain + dark + noise) for n in (5000, 30000))
    result, tables = calibrated(raw, tmp_path, dark=darkness, flat=lamp)
    assert result["enough_data"] and not result["notes"]
    assert all(np.abs(error(tables, truth, "swir2", count)).max() < 0.005 for count in (5000, 20000, 60000))
    with pytest.raises(InputError, match="swapped"):
        calibrated(raw, tmp_path, dark=lamp, flat=darkness)


def test_it_says_when_the_data_is_too_little(tmp_path, raw):
    result, _ = calibrated(raw, tmp_path, rewritten(raw, "short.pass", lambda counts: counts[:40]))
    assert not result["enough_data"] and "40 lines are too little data" in (tmp_path / "report.html").read_text()
    sea = rewritten(raw, "sea.pass", lambda counts: np.random.default_rng(0).normal(6000, 20, counts.shape))
    result, _ = calibrated(raw, tmp_path, sea)
    assert result["bands"]["nir"]["offset"] is None and "offsets of nir, swir2" in result["notes"][0]
    for name, counts in (("tiny.pass", lambda counts: counts[:8]), ("blank.pass", np.zeros_like)):
        with pytest.raises(InputError, match="too little data"):
            calibrated(raw, tmp_path / "none", rewritten(raw, name, counts))
    assert not (tmp_path / "none").exists()


def test_other_sensors_and_other_files_are_left_alone(tmp_path, raw):
    with pytest.raises(InputError, match="is 399 pixels wide"):
        calibrated(raw, tmp_path, [raw, rewritten(raw, "narrow.pass", lambda counts: counts[..., 1:])])
    (tmp_path / "report.html").write_text("a run's")
    with pytest.raises(InputError, match="choose another --out"):
        calibrated(raw, tmp_path)


def test_cloud_does_not_lend_the_bands_its_parallax():
    ground, cloud = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 400, 300)), (0, 1.2, 1.2))
    cloudy = np.arange(400)[:, None] > 130
    window = np.array(
        [np.where(cloudy, 9 + np.roll(cloud, 5 + by, 0), np.roll(ground, 5 * by // 3, 0)) for by in (0, 3)]
    )
    offsets, cloud_seen = measure_offsets([window.astype(np.float32)], 0, cloud_is_bright=True)
    assert cloud_seen and offsets[1][:2] == (5, 0)


def test_frames_get_tables_for_the_whole_array(tmp_path):
    sets = ["sensor.frames={lines: 48, step_lines: 12}"]
    frames = simulate(tmp_path / "frames.pass", "xavier-frames", lines=400, width=64, sets=sets, raw=True)
    calibrate(frames, tmp_path / "out")
    tables, truth = np.load(tmp_path / "out/calibration.npz"), np.load(tmp_path / "frames-calibration.npz")
    uncorrected = {"mwir.dark": 0, "mwir.gain": 1}
    assert error(tables, truth, "mwir", 17600).std() < error(uncorrected, truth, "mwir", 17600).std() / 3
    assert (tables["mwir.bad"] != truth["mwir.bad"]).sum() <= 2
    assert load_profile(tmp_path / "out/profile.yaml").sensor.frames.lines == 48


def test_a_faint_flicker_is_found_over_rough_ground():
    rng = np.random.default_rng(0)
    ground = 9000 + 3000 * ndimage.gaussian_filter(rng.normal(size=(600, 1, 200)), (0.8, 0, 0.8))
    ground[:, 0, 70] += 3000 * (rng.random(600) < 0.1)
    assert np.flatnonzero(unsteady(ground)).tolist() == [70]
