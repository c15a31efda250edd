from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flightsw.bands import Band, brightness_temperature_k, planck_radiance
from flightsw.cli.main import main
from flightsw.geolocation import TiePoints
from flightsw.passfile import PassReader
from tests.support.synthetic import landscape, write_pass


@given(lines=st.integers(1, 60), width=st.integers(1, 30), strip_lines=st.integers(1, 70))
def test_counts_pass_through_unchanged(tmp_path_factory, lines, width, strip_lines):
    counts = landscape(lines, width)
    with PassReader.open(write_pass(tmp_path_factory.mktemp("p") / "p", counts, strip_lines=strip_lines)) as reader:
        assert np.array_equal(reader.read_counts(), counts)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-100], "truncated"),
        (lambda data: data[:40], "truncated or corrupt header"),
        (lambda data: b"II*\0" + data, "not a pass"),
        (lambda data: data[:8] + b"\4" + data[9:], "format version 4"),
        (lambda data: data[:10] + b"\xff" * 4 + data[14:], "over the limit"),
    ],
)
def test_a_bad_pass_gets_exit_2_and_one_line(tmp_path, capsys, damage, message):
    path = write_pass(tmp_path / "p", landscape(20, 20))
    path.write_bytes(damage(path.read_bytes()))
    assert main(["run", str(path), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_landsat_8_band_10_reads_as_its_formula_says():
    band = Band("tir", 3.342e-4, 0.1, k1=774.8853, k2=1321.0789)
    assert band.values(np.array([30000, 0], "u2")) == pytest.approx([303.655, np.nan], abs=0.001, nan_ok=True)
    assert band.counts(np.array([303.655, np.nan, 9000.0])).tolist() == [30000, 0, 65535]
    assert brightness_temperature_k(planck_radiance(800, 3.9), 3.9) == pytest.approx(800)


def test_tie_points_cross_the_antimeridian_and_the_pole():
    ties = TiePoints.from_degrees(10, 10, latitude=[[1, 1], [-1, -1]], longitude=[[179, -179], [179, -179]])
    assert ties.locate(np.array(5), np.array(7.5)) == pytest.approx((0, -179.5), abs=1e-3)
    ties = TiePoints.from_degrees(10, 10, latitude=np.full((2, 2), 89.9), longitude=[[-135, 135], [-45, 45]])
    assert ties.locate(np.array(5), np.array(5))[0] == pytest.approx(90)


def degree_grid(latitude, longitude, steps=(10, 10), **planes):
    """Ties whose pixels are 0.001 degrees each way."""
    rows, columns = np.mgrid[:5, :4]
    north, east = latitude - 0.001 * steps[0] * rows, (longitude + 0.001 * steps[1] * columns + 180) % 360 - 180
    return TiePoints.from_degrees(*steps, latitude=north, longitude=east, **planes)


# The lengths of a degree of latitude and of longitude on WGS 84, in km.
@pytest.mark.parametrize(("latitude", "north", "east"), [(0, 110.574, 111.320), (60, 111.412, 55.800)])
@pytest.mark.parametrize("longitude", [20, 179.99])
def test_a_footprint_is_the_pixels_own_area_on_the_ellipsoid(latitude, north, east, longitude):
    area = degree_grid(latitude + 0.02, longitude).footprint_m2(np.array([[20], [21]]), np.array([0, 11, 35]))
    assert area.shape == (2, 3) and area == pytest.approx(north * east, rel=5e-4)


def test_the_overlap_of_two_scans_is_no_footprint():
    latitude = -0.001 * (np.arange(12) - 0.99 * (np.arange(12) // 4))[:, None] + [0, 0]
    ties = TiePoints.from_degrees(1, 1, latitude=latitude, longitude=[[0, 0.001]] * 12)
    assert ties.footprint_m2(np.arange(12), 0) == pytest.approx(110.574 * 111.320, rel=5e-4)


def test_what_the_ties_do_not_say_is_unknown():
    lost = TiePoints.from_degrees(1, 1, latitude=np.full((2, 2), np.nan), longitude=np.zeros((2, 2)))
    assert np.isnan(lost.footprint_m2(0, 0)) and np.isnan(lost.uncertainty_m(0, 0)) and not lost.has_angles
    assert lost.footprint_m2(np.zeros(0), np.zeros(0)).shape == (0,)


def test_a_stated_footprint_and_accuracy_need_version_2(tmp_path):
    stated = replace(degree_grid(0, 0, footprint_km=np.full((5, 4), 0.25)), accuracy_m=12.0)
    for version, ties in ((1, degree_grid(0, 0)), (2, stated)):
        assert write_pass(tmp_path / "p", landscape(20, 20), ties=ties).read_bytes()[8] == version
    with PassReader.open(tmp_path / "p") as reader:
        assert reader.ties.footprint_m2(3, 3) == pytest.approx(250**2, rel=2e-4)
        assert reader.ties.uncertainty_m(3, 3) == 12


def test_a_pixels_answers_do_not_depend_on_what_else_is_asked():
    rng = np.random.default_rng(0)
    ties = TiePoints.from_degrees(10, 10, latitude=rng.uniform(0, 1, (6, 5)), longitude=rng.uniform(0, 1, (6, 5)))
    lines, columns = rng.integers(0, 55, (2, 40))
    alone = [(*ties.locate(*pixel), ties.footprint_m2(*pixel)) for pixel in zip(lines, columns)]
    together = np.transpose([*ties.locate(lines, columns), ties.footprint_m2(lines, columns)])
    np.testing.assert_allclose(alone, together, rtol=1e-14)
