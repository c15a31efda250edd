import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Transformer

from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Ground, PassFlag, Subject, Tier
from ground_tools.incidents import Tracker
from ground_tools.incidents.news import has_news, news_of
from ground_tools.incidents.shapes import for_export, perimeters
from tests.support.flown import decoded, without
from tests.support.made_passes import DAY_S, PIXEL_M2, START_S, MadePass


def tracked(*passes):
    tracker = Tracker()
    for made in passes:
        tracker.add(decoded(bytes(made)))
    return tracker.incidents()


def burning(days, **more):
    return MadePass(days, **more).fire(50, 50)


def cloudy(days):
    return MadePass(days).covered(Ground.CLOUD)


@pytest.mark.parametrize("apart", [False, True], ids=["one pass", "two passes"])
@pytest.mark.parametrize(("gap", "count"), [(8, 1), (10, 2)])
@pytest.mark.parametrize("west", [20, 179.95], ids=["", "antimeridian"])
def test_alerts_are_joined_across_a_kilometre_and_no_more(west, gap, count, apart):
    first = MadePass(west=west).fire(50, 10, width=35)
    second = (MadePass(1, west=west) if apart else first).fire(50, 45 + gap, width=30)
    assert len(tracked(*dict.fromkeys([first, second]))) == count


def test_a_spreading_fire_keeps_its_id_and_its_perimeter_holds_all_of_it():
    passes = [
        MadePass(day).fire(40, 10 + 6 * day, 10, 3, tier=Tier.POSSIBLE if day else Tier.LIKELY) for day in range(9)
    ]
    (first,), (last,) = tracked(passes[0]), tracked(*passes)
    assert (first.state, first.growth_ha, first.area_ha) == ("new", None, pytest.approx(30 * PIXEL_M2 / 1e4, 0.01))
    assert (last.id, last.state, last.passes, last.tier, last.standing) == (first.id, "ongoing", 9, "likely", False)
    assert (last.first_seen_s, last.last_seen_s, last.power_mw) == (START_S, START_S + 8 * DAY_S, 10)
    assert last.growth_ha == pytest.approx(60 * PIXEL_M2 / 1e4, 0.01)
    for made in passes:
        assert shapely.contains_xy(last.perimeter, *made.position(*np.nonzero(made.ground))[::-1]).all()


@pytest.mark.parametrize(
    ("later", "state", "ended"),
    [
        ([MadePass(1)], "not seen", False),
        ([MadePass(1), MadePass(6)], "not seen", True),
        ([cloudy(1)], "not examined", False),
        ([MadePass(1), *map(cloudy, range(2, 100, 10))], "not examined", False),
        *(([MadePass(6).covered(ground)], "not examined", False) for ground in (Ground.SHED, Ground.NO_CONTEXT)),
        ([MadePass(6).covered(Ground.NO_FIRE_SEEN)], "not seen", False),
        ([MadePass(6).covered(Ground.CLOUD, np.s_[:40])], "not seen", True),
        ([without(bytes(MadePass(6)), packets.MAP)], "not examined", False),
        ([MadePass(0.1, west=40)], "new", False),
        ([MadePass(6, west=40)], "not examined", False),
        ([MadePass(30, west=40)], "not examined", True),
        ([MadePass(6, flags=PassFlag.SIMULATED)], "new", False),
    ],
)
def test_only_ground_seen_clear_or_a_long_absence_of_passes_ends_an_incident(later, state, ended):
    (incident,) = tracked(burning(0), *later)
    assert (incident.state, incident.ended_s is not None) == (state, ended)
    last_day = (decoded(bytes(later[-1])).acquired_s - START_S) / DAY_S
    assert len(tracked(burning(0), *later, burning(last_day + 0.5))) == 1 + ended


def test_a_fire_that_is_half_hidden_is_not_called_gone():
    (incident,) = tracked(burning(0).fire(50, 55), MadePass(6).covered(Ground.CLOUD, np.s_[:, 53:]))
    assert (incident.state, incident.ended_s) == ("not examined", None)


def test_merged_incidents_name_each_other_and_the_older_goes_on():
    older, younger = tracked(
        MadePass(0).fire(50, 20), MadePass(1).fire(50, 20).fire(50, 60), MadePass(2).fire(50, 22, width=36)
    )
    assert (older.merged_from, older.merged_into) == ((younger.id,), None)
    assert (younger.merged_from, younger.merged_into) == ((), older.id)
    assert (older.passes, older.alerts, younger.passes) == (3, 4, 1)
    assert older.perimeter.buffer(1e-9).covers(younger.perimeter)


def test_one_pass_flown_twice_counts_once():
    (incident,) = tracked(burning(0), burning(0, number=77))
    assert (incident.state, incident.passes, incident.power_mw) == ("new", 1, 10)


def test_a_source_that_stays_put_is_standing_until_a_fire_spreads_from_it():
    passes = [MadePass(day).fire(50 + day % 2, 50) for day in range(8)]
    assert [tracked(*passes[:count])[0].standing for count in (4, 8)] == [False, True]
    (quiet,) = tracked(*passes, MadePass(40))
    assert (quiet.standing, quiet.state, quiet.ended_s) == (True, "not seen", None)
    assert not tracked(*passes, MadePass(8).fire(45, 45, 12, 12))[0].standing
    assert not tracked(*(burning(minutes / 1440) for minutes in range(0, 100, 5)))[0].standing
    assert not tracked(*(MadePass(day).fire(50 - day, 50 - day, 1 + 2 * day, 1 + 2 * day) for day in range(9)))[
        0
    ].standing


def test_a_flare_that_goes_out_between_sightings_becomes_one_standing_incident():
    passes = [made for day in range(0, 60, 10) for made in (burning(day), MadePass(day + 7))]
    (standing,) = (incident for incident in tracked(*passes) if not incident.merged_into)
    assert (standing.id, standing.standing, standing.passes) == (tracked(passes[0])[0].id, True, 6)


def test_a_scar_has_its_true_outline_and_grows():
    ring = MadePass().scar(20, 20, 30, 30).covered(Ground.CLEAR, np.s_[30:40, 30:40])
    (scar,) = tracked(ring)
    assert (scar.label, scar.area_ha) == ("scar", pytest.approx(800 * PIXEL_M2 / 1e4, 0.01))
    assert not shapely.contains_xy(scar.perimeter, *ring.position(35, 35)[::-1])
    (grown,) = tracked(ring, MadePass(16).scar(2, 2, 90, 90))
    assert (grown.id, grown.growth_ha) == (scar.id, pytest.approx(7300 * PIXEL_M2 / 1e4, 0.01))
    assert tracked(ring, MadePass(6, flags=PassFlag.NO_SCARS))[0].state == "not examined"


def test_alerts_alone_give_an_incident_at_their_position_which_is_still_known_to_be_simulated():
    made = MadePass(flags=PassFlag.SIMULATED).fire(50, 50, flags=AlertFlag.SIMULATED)
    (bare,), (whole,) = tracked(without(bytes(made), packets.DESCRIPTION, packets.TEXT, packets.MAP)), tracked(made)
    assert (bare.id, bare.simulated, bare.area_ha) == (whole.id, True, pytest.approx(whole.area_ha, 0.01))
    assert bare.perimeter.contains(whole.perimeter.centroid)


def test_alerts_with_no_position_are_joined_only_within_their_pass():
    nowhere = {"latitude": -(2**31), "longitude": -(2**31)}
    passes = (MadePass(day).fire(50, 50, **nowhere).fire(50, 54, **nowhere) for day in (0, 1))
    found = tracked(*(without(bytes(made), packets.TEXT) for made in passes))
    assert [(incident.alerts, incident.perimeter) for incident in found] == [(2, None)] * 2
    assert found[0].id != found[1].id and not any(map(has_news, found))


@pytest.mark.parametrize("crs", ["EPSG:3995", "EPSG:3031", None], ids=["north", "south", "no map"])
@pytest.mark.parametrize(("top", "left"), [(45, 45), (50, 50), (49, 52), (52, 45), (35, 45), (45, 35), (5, 80)])
def test_a_fire_on_or_near_the_pole_has_its_true_shape(crs, top, left):
    to_degrees = Transformer.from_crs(crs or "EPSG:3995", 4326, always_xy=True).transform

    def over_the_pole(day, top, left):
        made = MadePass(day)
        made.position = lambda line, column: to_degrees(111 * (column - 49.5), 111 * (49.5 - line))[::-1]
        grid = dict(zip((f"transform_{name}" for name in "abcdef"), (111, 0, -5550, 0, -111, 5550), strict=True))
        made.add(packets.DESCRIPTION, lines=100, width=100, start_us=made.start_us, **grid)
        return made.text(Subject.CRS, crs or "none").fire(top, left, 10, 10)

    first, second = over_the_pole(0, top, left), over_the_pole(1, top, left + 4)
    for passes, pixels in (([first], 100), ([first, second], 140)):
        (incident,) = tracked(*passes)
        (shape,) = for_export(np.array([incident.perimeter]))
        assert shape.is_valid and shapely.box(-180, -90, 180, 90).covers(shape)
        assert incident.area_ha == pytest.approx(pixels * PIXEL_M2 / 1e4, 0.06)
        if crs:
            lines, columns = np.indices((100, 100))
            inside = shapely.intersects_xy(shape, *first.position(lines, columns)[::-1])
            assert np.array_equal(inside, np.any([made.ground for made in passes], 0))


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_later_passes_change_no_id_and_no_news_and_lose_no_alert(seed):
    rng, tracker, day, alerts, ids, messages = np.random.default_rng(seed), Tracker(), 0, 0, set(), set()
    for _ in range(12):
        made = MadePass(day := day + rng.choice([0.1, 1, 4, 7]), (40, 40))
        made.covered(Ground.CLOUD, np.s_[: rng.choice([0, 0, 20, 40])])
        for line, column in [*rng.integers(0, 38, (rng.integers(3), 2)), *[(0, 0)] * (rng.random() < 0.6)]:
            made.fire(line, column)
        joined = tracker.add(decoded(bytes(made)))
        found, alerts = tracker.incidents(), alerts + len(joined)
        earlier, messages = messages, {(each.id, news.time_s, *news[2:5]) for each in found for news in news_of(each)}
        assert earlier <= messages
        assert ids | set(joined) <= (ids := {incident.id for incident in found}) and len(ids) == len(found)
        assert sum(incident.alerts for incident in found if not incident.merged_into) == alerts


@given(st.integers(0, 2**32), st.sampled_from([4, 10, 60]))
def test_a_perimeter_is_one_valid_polygon_round_every_pixel(seed, span):
    rng = np.random.default_rng(seed)
    corners = np.cumsum(rng.integers(-span // 2, span // 2 + 1, (rng.integers(1, 40), 2)), 0)
    boxes = shapely.box(*corners.T, *(corners + rng.choice([1, 2, 3 * span], corners.shape, p=[0.6, 0.3, 0.1])).T)
    (perimeter,) = perimeters(np.array([shapely.multipolygons(boxes)]), span)
    assert perimeter.is_valid and perimeter.geom_type == "Polygon"
    assert shapely.covers(perimeter.buffer(1e-6), boxes).all()


def test_the_perimeter_of_thousands_of_alerts_still_follows_a_wide_bay():
    corners = np.mgrid[:600:10, :600:10].reshape(2, -1)
    corners = corners[:, corners.min(0) < 300]
    boxes = shapely.box(*corners, *(corners + 2))
    (perimeter,) = perimeters(np.array([shapely.multipolygons(boxes)]), 66)
    assert shapely.covers(perimeter, boxes).all() and perimeter.area < 0.76 * 600**2
