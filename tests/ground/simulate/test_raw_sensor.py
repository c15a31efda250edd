import numpy as np
import pytest
import rasterio
import yaml

from flightsw.base.errors import InputError
from flightsw.config.loading import load_profile
from flightsw.passfile import PassReader
from ground_tools.api import IngestOptions, RunOptions, explain, ingest, replay, simulate
from ground_tools.datasets.scene_list import SceneList
from ground_tools.ingest import load_scene
from ground_tools.science.scene import Scene
from ground_tools.simulate import true_profile_path, truth_path
from tests.support.orbits import EPOCH, TLE

FRAMES = "sensor.frames={lines: 64, step_lines: 16}"


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("raw") / "raw.pass", lines=256, width=200, raw=True)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    out = tmp_path_factory.mktemp("frames") / "camera.yaml"
    return simulate(out, "xavier-frames", lines=256, width=96, sets=[FRAMES], raw=True)


def changed(recording, **keys):
    sidecar = {key: value for key, value in (yaml.safe_load(recording.read_text()) | keys).items() if value}
    (path := recording.with_name("changed.yaml")).write_text(yaml.safe_dump(sidecar))
    return path


def test_the_true_tables_give_back_the_flawless_scene(tmp_path, raw):
    flawless = Scene.from_pass(simulate(tmp_path / "flawless.pass", lines=256, width=200)).values
    corrected, plain = (
        Scene.from_pass(raw, profile).values for profile in (load_profile(true_profile_path(raw)), None)
    )
    for role in ("blue", "nir", "swir2"):
        errors = [np.nanmedian(np.abs(values[role] - flawless[role])) for values in (corrected, plain)]
        assert errors[0] < 0.003 and errors[1] > 3 * errors[0]


def test_a_profile_with_tables_is_simulated_through_them(tmp_path, raw):
    again = simulate(tmp_path / "again.pass", true_profile_path(raw), lines=256)
    with PassReader.open(raw) as one, PassReader.open(again) as other:
        assert np.percentile(np.abs(one.read_counts().astype(int) - other.read_counts()), 99) <= 2


def test_explain_the_report_and_training_see_the_corrected_lines(tmp_path, raw):
    profile = load_profile(true_profile_path(raw))
    values, options = Scene.from_pass(raw, profile).values, RunOptions(true_profile_path(raw))
    readings = explain(raw, pixel=(100, 100), options=options).readings
    assert [reading.value for reading in readings] == [values[reading.role][100, 100] for reading in readings]
    assert replay(raw, tmp_path / "run", options)["status"] == "nominal" and (tmp_path / "run/report.html").exists()
    (tmp_path / "scenes.csv").write_text(f"input\n{raw}\n")
    (sample,) = SceneList(tmp_path / "scenes.csv", IngestOptions(profile=profile)).training_samples(["nir", "swir2"])
    assert np.array_equal(sample.scene.values["swir2"], values["swir2"], equal_nan=True)


def test_only_its_own_files_are_replaced(tmp_path):
    for name, out in (("a-profile.yaml", "a.pass"), ("b-calibration.npz", "b.pass"), ("c.raw", "c.yaml")):
        (tmp_path / name).write_text("mine")
        with pytest.raises(InputError, match="choose another --out"):
            simulate(tmp_path / out, lines=32, width=32, raw=True)
        assert (tmp_path / name).read_text() == "mine"
    assert simulate(tmp_path / "d.yaml", lines=32, width=32, raw=True) == simulate(
        tmp_path / "d.yaml", lines=32, width=32, raw=True
    )


def test_a_recording_of_frames_replays_onto_the_grid_of_its_truth(tmp_path, recording):
    summary = replay(recording, tmp_path, RunOptions("xavier-frames"))
    with rasterio.open(tmp_path / "detections.tif") as found, rasterio.open(truth_path(recording)) as truth:
        assert (found.shape, found.transform) == (truth.shape, truth.transform)
        detected, burning = found.read(1) == 1, truth.read(1) == 1
    assert summary["status"] == "nominal" and 2 * (detected & burning).sum() > 0.6 * (detected.sum() + burning.sum())
    assert summary["timing"]["sensor_s"] == pytest.approx(256 / 3840, rel=1e-3)


@pytest.mark.parametrize("shape", [(-1, 96), (-1, 64, 96), (-1, 64, 1, 96)])
def test_frames_may_be_an_array_of_rows_or_of_frames(recording, shape):
    np.save(recording.with_name("frames.npy"), np.fromfile(recording.with_suffix(".raw"), "<u2").reshape(shape))
    scenes = load_scene(changed(recording, file="frames.npy")), load_scene(recording)
    assert scenes[0].shape == (256, 96) and np.array_equal(*(scene.values["mwir"] for scene in scenes), equal_nan=True)


def test_an_orbit_gives_the_step_and_the_size_of_the_pixels(recording):
    recording.with_name("orbit.tle").write_text(TLE)
    navigation = {"orbit": "orbit.tle", "field_of_view_deg": 1.55, "pointing": {"yaw_steering": True}}
    keys = {"crs": None, "transform": None, "pixel_size_m": None, "start_time_utc": EPOCH, "navigation": navigation}
    scene = load_scene(changed(recording, frames={"lines": 64, "period_s": 0.466}, **keys))
    assert scene.shape[0] == pytest.approx(256, abs=4) and scene.header["pixel_size_m"] == pytest.approx(200, rel=0.03)


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ({"lines": 64, "step_lines": 19}, "moves about 16 lines and 0 columns a frame, not 19 and 0"),
        ({"lines": 64, "step_lines": 16, "step_columns": 3}, "not 16 and 3"),
        ({"lines": 60, "step_lines": 16}, "not whole frames of 60 lines"),
        ({"lines": 64}, "step_lines, or navigation"),
    ],
)
def test_frames_that_are_not_as_stated_are_refused(tmp_path, recording, frames, message):
    with pytest.raises(InputError, match=message):
        ingest(changed(recording, frames=frames), tmp_path / "x.pass")
    assert not (tmp_path / "x.pass").exists()


def test_frames_that_are_upside_down_are_refused(tmp_path, recording):
    frames = np.fromfile(recording.with_suffix(".raw"), "<u2").reshape(-1, 64, 96)
    np.save(recording.with_name("turned.npy"), frames[:, ::-1])
    with pytest.raises(InputError, match="Turn each frame over"):
        ingest(changed(recording, file="turned.npy"), tmp_path / "x.pass")
