"""A pass whose header has a map grid but no tie points, and a `t4` band with no wavelength."""

import io

import numpy as np
import pytest
from pyproj import Geod, Transformer

from flightsw.bands import Band, planck_constants
from flightsw.map_grid import MapGrid
from flightsw.passfile import PassHeader, PassReader, PassWriter, encode_header
from flightsw.protocol import packets
from ground_tools.decode import read_downlink
from tests.support import synthetic
from tests.support.flown import tiny_bundle


def by_proj(crs, transform, lines, columns):
    x, y = np.reshape(transform, (2, 3)) @ [columns + 0.5, lines + 0.5, np.ones(len(lines))]
    longitude, latitude = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    return np.array([latitude, (longitude + 180) % 360 - 180])


def fly(tmp_path_factory, counts, *sets, bands=synthetic.BANDS, **fields):
    folder = tmp_path_factory.mktemp("grid")
    with (folder / "scene.pass").open("wb") as file:
        writer = PassWriter(file, PassHeader("grid", counts.shape[2], counts.shape[1], bands, **fields))
        writer.write(counts.transpose(1, 0, 2))
        writer.finish()
    flown = synthetic.fly(folder / "scene.pass", folder / "run", tiny_bundle(tmp_path_factory), *sets)
    return flown, read_downlink(folder / "run")[0]


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32610", (30, 0, 100_000, 0, -30, 4_300_000)),
        ("EPSG:32621", (30, 0, 400_000, 0, -30, -2_100_000)),
        ("EPSG:32760", (20, 3, 800_000, 3, -20, 8_120_000)),
        ("EPSG:32633", (100, 0, 200_000, 0, -100, 9_300_000)),
        ("+proj=utm +zone=1 +south +datum=WGS84 +units=m +no_defs", (30, 0, 100_000, 0, -30, 3_000_000)),
        ("EPSG:4326", (0.001, 0, 179.5, 0, -0.001, 60)),
    ],
)
def test_the_unit_agrees_with_proj(crs, transform):
    grid, (lines, columns) = MapGrid.of(crs, transform), np.random.default_rng(0).integers(0, 8000, (2, 100))
    np.testing.assert_allclose(grid.locate(lines, columns), by_proj(crs, transform, lines, columns), rtol=0, atol=2e-7)
    corners = by_proj(crs, transform, np.array([-0.5, -0.5, 0.5, 0.5]), np.array([-0.5, 0.5, 0.5, -0.5]))
    area_m2 = abs(Geod(ellps="WGS84").polygon_area_perimeter(*corners[::-1])[0])
    assert grid.footprint_m2(np.zeros(1), np.zeros(1)) == pytest.approx(area_m2, rel=1e-3)


@pytest.mark.parametrize(("crs", "on_board"), [("EPSG:32610", True), ("EPSG:3310", False), ("EPSG:3413", False)])
def test_every_alert_of_a_grid_has_its_position(tmp_path_factory, crs, on_board):
    transform = (30, 0, 300_000, 0, -30, 200_000)
    flown, decoded = fly(tmp_path_factory, synthetic.landscape(64, 64, fires=5, scars=2), crs=crs, transform=transform)
    lines, columns, *found = np.array([alert[1:5] for alert in decoded.alerts]).T
    np.testing.assert_allclose(found, by_proj(crs, transform, lines, columns), rtol=0, atol=1e-6)
    assert {abs(int(fire["latitude"])) <= 90e6 for fire in flown.of(*packets.FIRES)} == {on_board}


def test_t4_with_no_wavelength_gives_power_and_says_what_it_assumed(tmp_path_factory):
    optical = synthetic.landscape(32, 32, fires=2)
    counts = np.concatenate([optical, np.where(optical[-1:] > 3000, 40_000, 30_000).astype("u2")])
    stated, assumed = (
        fly(tmp_path_factory, counts, "sensor.optional_bands=[t4]", bands=(*synthetic.BANDS, t4), pixel_size_m=30)[1]
        for t4 in (Band("t4", 0.01, wavelength_um=3.9), Band("t4", 0.01))
    )
    assert 0 < stated.alerts[0].power_mw == assumed.alerts[0].power_mw
    assert set(assumed.notes) - set(stated.notes) == {"The t4 band has no wavelength_um, so power assumes 3.9 um."}
    k1, k2 = planck_constants(3.74)
    stored = encode_header(PassHeader("t4", 1, 1, (Band("t4", k1=k1, k2=k2),)))
    assert b'"wavelength_um": null' in stored
    assert PassReader(io.BytesIO(stored)).header.bands[0].wavelength_um == pytest.approx(3.74)
