"""Positions from a sidecar's orbit, as the unit works them out from the pass, against an outside library's."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import yaml
from sgp4.io import fix_checksum

from flightsw.passfile import PassReader
from ground_tools.ingest import ingest
from ground_tools.orbits.elements import TIMESCALE
from tests.support.input_files import distance_m
from tests.support.orbits import EPOCH, LINES

geoloc = pytest.importorskip("pyorbital.geoloc")
from pyorbital import astronomy, orbital  # noqa: E402

LINES_IN_PASS, WIDTH, PERIOD_S = 4000, 64, 0.0045  # lines are 30 m apart
QUARTER_PIXEL_M = 7.5
#: Inclination, seconds after the epoch, and what the pass must cross.
PLACES = {
    "the antimeridian": (98.2, 38007, lambda lat, lon: lon.min() < -179 and lon.max() > 179),
    "the north pole": (90.0, 1475, lambda lat, lon: lat.max() > 89.9 and np.ptp(lon) > 300),
    "the south pole": (90.0, 4443, lambda lat, lon: lat.min() < -89.9 and np.ptp(lon) > 300),
    "middle latitudes": (51.6, 800, lambda lat, lon: 30 < lat.mean() < 50),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("roll_deg", [0, 20])
def test_positions_and_angles_agree(tmp_path, place, roll_deg):
    inclination, after_s, crosses = PLACES[place]
    lines = [fix_checksum(line.replace("A0123", "99999").replace("98.2000", f"{inclination:.4f}")) for line in LINES]
    start = datetime.fromisoformat(EPOCH) + timedelta(seconds=after_s)
    across, delays_s = np.radians(np.linspace(-30, 30, WIDTH)), np.linspace(0, PERIOD_S, WIDTH)
    (tmp_path / "orbit.tle").write_text("\n".join(lines))
    np.save(tmp_path / "image.npy", np.ones((LINES_IN_PASS, WIDTH), np.uint16))
    np.save(tmp_path / "sight.npy", np.column_stack([0 * across, np.sin(across), np.cos(across), delays_s]))
    pointing = {"nadir": "geocentric", "roll_deg": roll_deg}
    sidecar = {
        "file": "image.npy",
        "bands": [{"role": "mwir"}],
        "start_time_utc": start.isoformat(),
        "line_period_s": PERIOD_S,
        "navigation": {"orbit": "orbit.tle", "line_of_sight": "sight.npy", "pointing": pointing},
    }
    (tmp_path / "pass.yaml").write_text(yaml.safe_dump(sidecar))
    rows, columns = (grid.ravel() for grid in np.mgrid[:LINES_IN_PASS:37, :WIDTH])
    with PassReader.open(ingest(tmp_path / "pass.yaml", tmp_path / "a.pass")) as reader:
        latitude, longitude = reader.ties.locate(rows, columns)
        angles = reader.ties.angles_deg(rows, columns)

    satellite = orbital.Orbital("ember", line1=lines[0], line2=lines[1])
    angles_rad = [across[columns] - np.radians(roll_deg), 0 * rows]
    scan = geoloc.ScanGeometry(angles_rad, rows * PERIOD_S + delays_s[columns])
    times = scan.times(start)
    pixels = geoloc.compute_pixels(satellite, scan, times, nadir_convention="geocentric")
    its_longitude, its_latitude, _ = geoloc.get_lonlatalt(pixels, times)
    lag_deg = TIMESCALE.from_datetime(start.replace(tzinfo=UTC)).dut1 * 360.9856 / 86400  # it takes UT1 to be UTC
    assert roll_deg or crosses(its_latitude, its_longitude)
    error_m = distance_m((latitude, longitude), (its_latitude, its_longitude - lag_deg))
    assert error_m.max() < QUARTER_PIXEL_M

    azimuth, elevation = satellite.get_observer_look(times, its_longitude, its_latitude, 0 * rows)
    assert angles["view_zenith"] == pytest.approx(90 - elevation, abs=0.01)
    assert angles["sun_zenith"] == pytest.approx(astronomy.sun_zenith_angle(times, longitude, latitude), abs=0.02)
    oblique = (elevation < 85) & (np.abs(latitude) < 89)
    assert np.abs((angles["view_azimuth"] - azimuth + 180) % 360 - 180)[oblique].max() < 0.05
