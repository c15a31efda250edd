from dataclasses import replace

import numpy as np
import pytest

from flightsw.base.errors import InputError
from flightsw.geolocation import EQUATORIAL_RADIUS_M
from flightsw.navigation import Errors, Navigation
from flightsw.navigation_stream import StreamedNavigation
from flightsw.passfile import PassReader
from tests.support.synthetic import landscape, write_pass

HEIGHT_M, TURN_RAD_S, PERIOD_S, PIXEL_RAD = 500e3, 1e-3, 0.01, 1e-4
NOON_AT_GREENWICH_S = 1_710_936_450  # on 20 March 2024, with the sun over the equator
LINE_M = EQUATORIAL_RADIUS_M * TURN_RAD_S * PERIOD_S


def eastward(times_s=(0, 30, 60), width=21, pixel_rad=PIXEL_RAD, **fields):
    """A sensor that flies east along the equator from Greenwich, looking down. Its columns run from north to south."""
    times_s = np.array(times_s, float)
    cos, sin, zero = np.cos(TURN_RAD_S * times_s), np.sin(TURN_RAD_S * times_s), 0 * times_s
    radius_m = EQUATORIAL_RADIUS_M + HEIGHT_M
    states = np.column_stack([times_s, cos, sin, zero, -sin * TURN_RAD_S, cos * TURN_RAD_S, zero]) * [
        1,
        *[radius_m] * 6,
    ]
    c, s = np.cos(TURN_RAD_S * times_s / 2), np.sin(TURN_RAD_S * times_s / 2)
    attitudes = np.column_stack([times_s, (c - s) / 2, (s - c) / 2, -(c + s) / 2, (c + s) / 2])
    across = pixel_rad * (np.arange(width) - width // 2)
    sight = np.column_stack([0 * across, np.sin(across), np.cos(across), 0 * across])
    return Navigation(NOON_AT_GREENWICH_S, PERIOD_S, states, attitudes, sight, **fields)


def test_the_middle_column_follows_the_track_between_sparse_samples():
    lines = np.arange(0, 6000, 7)
    latitude, longitude = eastward().locate(lines, 10)
    assert np.abs(latitude).max() < 1e-7
    assert np.radians(longitude) * EQUATORIAL_RADIUS_M == pytest.approx(lines * LINE_M, abs=0.1)
    assert eastward().locate(0, 0)[0] > 0 > eastward().locate(0, 20)[0]


def test_a_quaternion_and_its_negative_are_one_attitude():
    navigation = eastward()
    flipped = replace(navigation, attitudes=navigation.attitudes * [[1] * 5, [1, -1, -1, -1, -1], [1] * 5])
    assert flipped.locate(1234, 3) == pytest.approx(navigation.locate(1234, 3), abs=1e-10)


def test_a_footprint_grows_away_from_nadir_and_shrinks_on_high_ground():
    assert eastward().footprint_m2(np.array([0, 6000]), 10) == pytest.approx(LINE_M * HEIGHT_M * PIXEL_RAD, rel=3e-4)
    across = eastward(width=1601, pixel_rad=1e-3).footprint_m2(5, np.array([800, 1200, 1600]))
    assert across[2] > 2 * across[0] and across[1] > across[0]
    assert eastward(ground_height_m=5000).footprint_m2(5, 10) < 0.995 * eastward().footprint_m2(5, 10)


def test_glint_is_straight_down_at_noon_and_absent_at_night():
    assert eastward().glint_angle_deg(0, 10) < 0.3
    assert np.isnan(replace(eastward(), start_time_s=NOON_AT_GREENWICH_S + 43200).glint_angle_deg(0, 10))


def test_uncertainty_is_the_scatter_that_the_stated_errors_cause():
    errors, rng = Errors(attitude_deg=0.05, position_m=0, time_s=0, height_m=0), np.random.default_rng(0)
    navigation = eastward(width=3, pixel_rad=0.7, errors=errors)
    true, squares = navigation._view(100, 2).ground, []
    for turn in rng.normal(0, np.radians(0.05), (400, 3)):
        sight = navigation.sight + np.pad(np.cross(turn, navigation.sight[:, :3]), ((0, 0), (0, 1)))
        squares.append(np.sum((replace(navigation, sight=sight)._view(100, 2).ground - true) ** 2))
    assert navigation.uncertainty_m(100, 2) == pytest.approx(np.sqrt(np.mean(squares)), rel=0.08)
    assert np.isnan(eastward().uncertainty_m(100, 2))


def test_pixels_with_no_samples_or_no_ground_have_no_position():
    navigation = eastward((0, 10, 200, 210), width=3, pixel_rad=1.3, errors=Errors(0.1))
    lines, columns = np.array([500, 20500, 5000, 30000, 500]), np.array([1, 1, 1, 1, 0])
    for answer in (navigation.locate(lines, columns)[0], navigation.uncertainty_m(lines, columns)):
        assert np.isnan(answer).tolist() == [False, False, True, True, True]
    assert navigation.footprint_m2(np.zeros(0), np.zeros(0)).shape == (0,)


def test_uneven_lines_are_placed_by_their_own_times():
    uneven = eastward(line_times_s=np.array([[0.0], [1.0], [5.0]]))
    assert uneven.locate(2, 10) == pytest.approx(eastward().locate(500, 10))


def test_a_pass_carries_its_navigation_as_version_2(tmp_path):
    navigation = eastward(errors=Errors(0.1), ground_height_m=300, line_times_s=np.arange(20.0)[:, None])
    path = write_pass(tmp_path / "p", landscape(20, 21), ties=navigation)
    with PassReader.open(path) as reader:
        assert path.read_bytes()[8] == 2 and reader.ties.nbytes == navigation.nbytes
        assert reader.ties.locate(7, 3) == navigation.locate(7, 3) and reader.ties.errors == navigation.errors


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("states", lambda table: table / 1000, "inside the Earth"),
        ("states", lambda table: table[::-1], "must rise"),
        ("attitudes", lambda table: table * np.nan, "not finite"),
        ("attitudes", lambda table: table * 2, "length of 1"),
        ("sight", lambda table: table[:, :3], "rows of 4"),
    ],
)
def test_impossible_samples_are_refused(name, damage, cause):
    with pytest.raises(InputError, match=cause):
        replace(eastward(), **{name: damage(getattr(eastward(), name))})


def test_streamed_samples_take_no_more_memory_as_they_go_on_and_bad_ones_are_counted():
    whole = eastward(np.arange(0, 600, 0.05))
    live = StreamedNavigation(whole.start_time_s, PERIOD_S, whole.sight)
    assert np.isnan(live.locate(0, 0)).all()
    size = live.nbytes
    for state, attitude in zip(whole.states.tolist(), whole.attitudes.tolist()):
        live.add("states", state)
        live.add("attitudes", attitude)
    for row in (state, [700, *[np.nan] * 6], [700, *[1.0] * 6]):
        live.add("states", row)
    lines = np.arange(50_000, 59_990, 37)
    assert np.array(live.locate(lines, 3)) == pytest.approx(np.array(whole.locate(lines, 3)), abs=1e-6)
    assert (live.nbytes, live.refused_samples) == (size, 3)
    assert np.isfinite(live.locate(60_400, 3)).all() and np.isnan(live.locate(60_600, 3)).all()


def test_a_streamed_line_is_placed_by_its_strips_time():
    whole = eastward()
    live = StreamedNavigation(whole.start_time_s, PERIOD_S, whole.sight)
    for table in ("states", "attitudes"):
        for row in getattr(whole, table).tolist():
            live.add(table, row)
    for first_line, time_s in ((0, 0), (8, 0.08), (16, 1.16), (24, 1.24)):
        live.add_strip(first_line, time_s)
    expected = np.array(whole.locate(np.array([15, 116, 131]), 3))
    for navigation in (live, live.whole(32)):
        assert np.array(navigation.locate(np.array([15, 16, 31]), 3)) == pytest.approx(expected, abs=1e-9)
