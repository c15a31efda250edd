"""The first line that a run prints says nothing that was not measured."""

import pytest

from flightsw.executive.headline import describe
from flightsw.protocol.coverage import fractions
from tests.support.synthetic import BLUE, NIR, SWIR2, fly, landscape, write_pass


@pytest.mark.parametrize(
    "pixels, expected",
    [
        ({"clear": 60, "cloud": 20, "fill": 500, "lost": 20}, (0.75, 0.25)),
        ({"no_fire_seen": 90, "fire": 10, "scar": None}, (1.0, None)),
        ({"fire": 10}, (1.0, None)),
        ({"cloud": 10}, (0.0, 1.0)),
        ({"fill": 10}, (0.0, None)),
    ],
)
def test_cloud_is_a_share_of_the_ground_that_was_tested_for_it(pixels, expected):
    assert fractions(pixels) == expected


def first_line(tmp_path, bundles, counts, **more):
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundles["segment"], **more)
    return describe(flown.summary).splitlines()[0]


def test_an_overcast_pass_does_not_report_no_fire(tmp_path, bundles):
    counts = landscape(32, 32)
    counts[[BLUE, NIR]] += 5000
    counts[SWIR2] += 1000
    assert "fire was not assessed" in first_line(tmp_path, bundles, counts)


def test_unconfirmed_fire_is_named_first(tmp_path, bundles):
    counts = landscape(32, 32)
    counts[SWIR2, 5, 5:8] = 9000
    assert "degraded: 3 unconfirmed fire pixels" in first_line(tmp_path, bundles, counts, faults=["backend-error"])


def test_only_all_of_the_ground_is_100_percent(nominal):
    assert "99.9% of valid" in describe({**nominal.summary, "examined_fraction": 0.99999})
    assert "0.1% cloud" in describe({**nominal.summary, "cloud_fraction": 1e-6})


def test_scars_that_the_network_never_judged_are_not_reported_as_none(tmp_path, bundles):
    line = first_line(tmp_path, bundles, landscape(64, 64, scars=5), faults=["backend-nan"])
    assert "scars not assessed" in line and "0 scar" not in line


def test_a_band_clipped_at_its_floor_is_not_a_stuck_detector(tmp_path, bundles):
    counts = landscape(64, 32)
    counts[BLUE, 20:40, 10] = counts[BLUE, 26:29, 9] = counts[BLUE, 35:38, 11] = 500
    assert first_line(tmp_path, bundles, counts).startswith("nominal")
    counts[BLUE, 26:29, 9] = 700
    assert first_line(tmp_path, bundles, counts).startswith("degraded")
