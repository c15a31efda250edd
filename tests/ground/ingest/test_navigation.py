import json
from datetime import UTC, datetime

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation
from skyfield.framelib import itrs

from flightsw.base.errors import InputError
from ground_tools.ingest import open_product
from ground_tools.orbits.elements import TIMESCALE, read_satellite
from tests.support.input_files import distance_m
from tests.support.orbits import OMM, TLE, omm_csv

START = datetime(2020, 9, 13, 12, 10, tzinfo=UTC)
TIMES_S = np.arange(-40.0, 100, 10)
PIXELS = np.mgrid[:600:50, :32:5]
ORBIT = {"orbit": "sat.tle", "field_of_view_deg": 10, "pointing": {"nadir": "geocentric"}}


@pytest.fixture
def opened(tmp_path):
    (tmp_path / "sat.tle").write_text(TLE)
    np.save(tmp_path / "image.npy", np.ones((600, 32), np.uint16))

    def opened(navigation, **keys):
        keys = {"start_time_utc": START.isoformat(), "line_period_s": 0.05, "navigation": navigation, **keys}
        keys = json.dumps({"file": "image.npy", "bands": [{"role": "mwir"}], **keys}, default=np.ndarray.tolist)
        (tmp_path / "pass.yaml").write_text(yaml.safe_dump(json.loads(keys)))
        with open_product(tmp_path / "pass.yaml") as product:
            return product

    return opened


@pytest.fixture
def logs(opened, tmp_path):
    """What a receiver and a star tracker would log on that orbit, by frame, from skyfield's own conversions."""
    times = TIMESCALE.from_datetime(START) + TIMES_S / 86400
    place = read_satellite(tmp_path / "sat.tle").at(times)
    fixed = place.frame_xyz_and_velocity(itrs)
    down, right = -place.xyz.m.T, np.cross(place.velocity.m_per_s.T, place.xyz.m.T)
    axes = np.stack([np.cross(right, down), right, down], -1)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    turns = {"j2000": axes, "earth_fixed": np.moveaxis(itrs.rotation_at(times), -1, 0) @ axes, "orbit": np.eye(3)[None]}
    states = {"j2000": (place.xyz.m, place.velocity.m_per_s), "earth_fixed": (fixed[0].m, fixed[1].m_per_s)}
    quaternions = {frame: np.roll(Rotation.from_matrix(turn).as_quat(), 1, -1) for frame, turn in turns.items()}
    return (
        {frame: np.vstack([TIMES_S, *state]).T for frame, state in states.items()},
        {frame: np.column_stack([TIMES_S, np.resize(q, (len(TIMES_S), 4))]) for frame, q in quaternions.items()},
    )


def sampled(logs, state_frame="earth_fixed", attitude_frame="earth_fixed", **keys):
    tables = {"states": logs[0][state_frame], "attitudes": logs[1][attitude_frame]}
    return {**ORBIT, "orbit": None, "state_frame": state_frame, "attitude_frame": attitude_frame, **tables, **keys}


@pytest.mark.parametrize("state_frame", ["earth_fixed", "j2000"])
@pytest.mark.parametrize("attitude_frame", ["earth_fixed", "j2000", "orbit"])
def test_samples_in_any_frame_agree_with_their_orbit(opened, logs, state_frame, attitude_frame):
    product = opened(sampled(logs, state_frame, attitude_frame))
    assert distance_m(product.ties.locate(*PIXELS), opened(ORBIT).ties.locate(*PIXELS)).max() < 1
    assert len(product.ties.states) < len(TIMES_S)


def test_tables_may_be_csv_with_their_columns_in_any_order(opened, logs, tmp_path):
    rows = (",".join(map(str, row[[0, 2, 3, 4, 1]])) for row in logs[1]["earth_fixed"])
    (tmp_path / "stars.csv").write_text("\n".join(["Time (s),qx,qy,qz,qw", *rows]))
    assert opened(sampled(logs, attitudes="stars.csv")).ties.locate(5, 5) == opened(sampled(logs)).ties.locate(5, 5)


def test_an_orbit_gives_the_pixel_size_the_sun_and_an_uncertainty(opened, tmp_path):
    (tmp_path / "sat.csv").write_text(omm_csv(OMM))
    product = opened({"orbit": "sat.csv", "satellite": 100123, "field_of_view_deg": 0.9, "errors": {"attitude_deg": 0}})
    assert product.header.pixel_size_m == pytest.approx(342, rel=0.03) and not product.notes
    assert product.header.sun_elevation_deg == pytest.approx(90 - product.ties.angles_deg(300, 16)["sun_zenith"], 0.01)
    assert product.ties.angles_deg(300, 15.5)["view_zenith"] < 1e-3
    assert product.ties.uncertainty_m(300, 16) == pytest.approx(1015, abs=5)
    assert "attitude_deg" in opened(ORBIT).notes[0]


def test_yaw_steering_squares_the_lines_to_the_track(opened):
    def skew(steered):
        ground = opened({**ORBIT, "pointing": {"yaw_steering": steered}}).ties._view([0, 1, 0], [15.5, 15.5, 16]).ground
        along, across = (side / np.linalg.norm(side) for side in ground[1:] - ground[0])
        return abs(np.degrees(along @ across))

    assert skew(True) < 0.05 and skew(False) > 2


def test_samples_that_end_early_are_noted(opened, logs):
    assert "have no position" in opened(sampled(logs, states=logs[0]["earth_fixed"][:7])).notes[0]


@pytest.mark.parametrize(
    ("table", "factors", "cause"),
    [
        ("states", [1, *[1e-3] * 6], "must be in metres"),
        ("states", [1, 1, 1, 1, 1e-3, 1e-3, 1e-3], "do not match its positions"),
        ("states", [-1, *[1] * 6], "in time order"),
        ("attitudes", [1, 2, 2, 2, 2], "length of 1"),
    ],
)
def test_samples_in_other_units_are_refused(opened, logs, table, factors, cause):
    with pytest.raises(InputError, match=cause):
        opened(sampled(logs, **{table: sampled(logs)[table] * factors}))


def test_other_mistakes_are_refused_by_name(opened, logs):
    mixed = np.column_stack([logs[0]["earth_fixed"][:, :4], logs[0]["j2000"][:, 4:]])
    for navigation, keys, cause in [
        (sampled(logs, states=mixed), {}, "in the same axes"),
        (sampled(logs, states=mixed + np.eye(7)[0] * 1.6e9), {}, "seconds after start_time_utc"),
        ({**sampled(logs), "state_frame": None}, {}, "states and state_frame go together"),
        ({**ORBIT, "pointing": {"roll_deg": 120}}, {}, "no pixel sees the Earth"),
        ({"orbit": "sat.tle", "line_of_sight": [[0, 0, 1]] * 5}, {}, "5 rows for 32 columns"),
        (ORBIT, {"line_period_s": None}, "needs start_time_utc, and line_period_s"),
        (ORBIT, {"start_time_utc": "2021-01-01T00:00Z"}, "days from the elements' epoch"),
    ]:
        with pytest.raises(InputError, match=cause):
            opened(navigation, **keys)
