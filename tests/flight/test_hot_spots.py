import numpy as np
import pytest

from flightsw.base import kernels
from flightsw.base.packed_table import PackedTable
from flightsw.config import hot_spot_kernel
from flightsw.config.hot_spots import HotSpots
from flightsw.geolocation import EARTH_RADIUS_M, UNKNOWN, degrees, microdegrees, unit_vectors


@pytest.mark.parametrize("kernel", [hot_spot_kernel, kernels.checked(hot_spot_kernel)], ids=["flight", "checked"])
@pytest.mark.parametrize("radius_m", [100, 100_000])
@pytest.mark.parametrize("latitude, longitude", [(0, 0), (-45, 180), (70, -180), (89.9995, 10), (-90, 350)])
def test_a_position_is_near_a_source_anywhere_on_earth(monkeypatch, kernel, radius_m, latitude, longitude):
    monkeypatch.setattr(hot_spot_kernel, "mark_near", kernel.mark_near)
    rng, reach = np.random.default_rng(0), 20 * np.degrees(radius_m / EARTH_RADIUS_M)

    def scattered(count):
        north = np.clip(latitude + rng.uniform(-reach, reach, count), -90, 90)
        return north, (longitude + rng.uniform(-reach, reach, count) + 180) % 360 - 180

    north, east = scattered(100)
    spots = np.column_stack([north, np.where(rng.random(100) < 0.5, east % 360, east), rng.random(100) * radius_m])
    places = [microdegrees(each) for each in scattered(400)]
    places[0][0] = places[1][0] = UNKNOWN
    chords = unit_vectors(*map(degrees, places))[:, None] - unit_vectors(spots[:, 0], spots[:, 1])
    expected = (np.linalg.norm(chords, axis=-1) * EARTH_RADIUS_M <= spots[:, 2] + 30).any(1)
    assert 0 < expected.sum() < 400
    np.testing.assert_array_equal(HotSpots(PackedTable(spots)).near(*places, 30), expected)
