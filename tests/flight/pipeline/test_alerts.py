"""What a fire alert says: its runs, footprint, power and tier."""

import numpy as np
import pytest

from flightsw.bands import Band, planck_radiance
from flightsw.geolocation import TiePoints
from flightsw.protocol import packets
from flightsw.protocol.packets import NO_SCORE, Basis, Ground, Tier
from tests.support.synthetic import BANDS, BLUE, NIR, SWIR2, fly, landscape, write_pass

MWIR = Band("mwir", 0.005, unit="W/m2/sr/um", wavelength_um=3.9)
WITH_MWIR = "sensor.optional_bands=[swir1, mwir]"


def burn(tmp_path, bundle, places, ties=None):
    """Flies fires at 900 K that each cover a twentieth of their pixels, and returns their pieces."""
    counts, radiance = landscape(64, 100), planck_radiance(np.random.default_rng(0).normal(300, 1, (64, 100)), 3.9)
    for place in places:
        radiance[place] += 0.05 * planck_radiance(900, 3.9)
        counts[SWIR2][place] = 9000
    bands = np.concatenate([counts, MWIR.counts(radiance)[None]])
    path = write_pass(tmp_path / "p", bands, (*BANDS, MWIR), ties)
    return fly(path, tmp_path / "out", bundle, WITH_MWIR).of(*packets.FIRES)


@pytest.mark.parametrize("side", [1, 30])
def test_power_is_near_stefan_boltzmann_for_a_fire_of_any_size(tmp_path, bundles, side):
    pieces = burn(tmp_path, bundles["pixel"], [np.s_[15 : 15 + side, 9 : 9 + side]])
    footprint_m2 = sum(piece["footprint_m2"] for piece in pieces)
    assert footprint_m2 == pytest.approx(side**2 * 110.6 * 109.6, rel=0.01)  # 0.001 degrees, at 10 N
    expected_mw = 0.05 * footprint_m2 * 5.670374e-8 * 900**4 / 1e6
    assert sum(piece["power_mw"] for piece in pieces) == pytest.approx(expected_mw, rel=0.15)


def test_power_follows_each_pixels_own_footprint(tmp_path, bundles):
    ties = TiePoints.from_degrees(100, 50, latitude=[[0] * 3, [-0.1] * 3], longitude=[[0, 0.05, 0.2]] * 2)
    narrow, wide = burn(tmp_path, bundles["pixel"], [(15, 10), (15, 90)], ties)
    assert wide["power_mw"] / narrow["power_mw"] == pytest.approx(3, rel=0.01)


def tiers(tmp_path, bundles, counts, *sets, **more):
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundles["pixel"], *sets, **more)
    return flown, {(int(fire["top"]), int(fire["left"])): Tier(fire["tier"]) for fire in flown.of(*packets.FIRES)}


def test_a_small_fire_beside_cloud_or_fill_is_only_possible_and_goes_later(tmp_path, bundles):
    counts = landscape(128, 60)
    counts[[BLUE, NIR, SWIR2], 16:20, 5:15] = np.array([6000, 6000, 2000])[:, None, None]
    counts[:, 30:32, 40:] = 0
    for place in ((15, 8), (33, 45), (100, 30), np.s_[20:23, 5:9]):  # the first two touch another block
        counts[SWIR2][place] = 9000
    flown, found = tiers(tmp_path, bundles, counts)
    assert flown.ground[17, 8] == Ground.CLOUD
    assert found == {(15, 8): Tier.POSSIBLE, (33, 45): Tier.POSSIBLE, (100, 30): Tier.LIKELY, (20, 5): Tier.LIKELY}
    assert [fire["tier"] for fire in flown.of(*packets.FIRES)] == [Tier.LIKELY] * 2 + [Tier.POSSIBLE] * 2


def test_a_likely_fire_stays_likely_across_a_line_boundary(tmp_path, bundles):
    counts = landscape(128, 60)
    counts[SWIR2, 58:65, 10] = counts[SWIR2, 64, 30] = 9000
    _, found = tiers(tmp_path, bundles, counts, "alerts.likely_min_pixels=3")
    assert found == {(58, 10): Tier.LIKELY, (64, 10): Tier.LIKELY, (64, 30): Tier.POSSIBLE}


def test_the_likely_gate_tells_strong_fires_from_faint_ones(tmp_path, bundles):
    counts = landscape(32, 60)
    counts[SWIR2, 10, 10], counts[SWIR2, 10, 30] = 9000, 12000
    gate = "gates.likely={steps: [{name: strong, action: require, any: [[swir2 > 1]]}]}"
    assert tiers(tmp_path, bundles, counts, gate)[1] == {(10, 10): Tier.POSSIBLE, (10, 30): Tier.LIKELY}


def test_an_unconfirmed_fire_has_no_score_and_is_never_likely(tmp_path, bundles):
    counts = landscape(32, 60)
    counts[SWIR2, 10:20, 10:20] = 9000
    flown, _ = tiers(tmp_path, bundles, counts, faults=["backend-error"])
    found = {(fire["basis"], fire["tier"], fire["confidence"]) for fire in flown.of(*packets.FIRES)}
    assert found == {(Basis.GATE, Tier.POSSIBLE, NO_SCORE)}


def test_a_swath_of_nothing_but_runs_is_mapped_whole(tmp_path, bundles):
    counts = landscape(80, 700)
    counts[SWIR2, :, ::2] += 8000
    flown, _ = tiers(tmp_path, bundles, counts)
    assert np.array_equal(flown.alerted, counts[SWIR2] > 8000)
    assert np.array_equal(flown.ground == Ground.FIRE, flown.alerted)


def test_a_large_event_towards_the_suns_mirror_image_is_likely_only_if_saturated(tmp_path, bundles):
    angles = {"sun_zenith": 20, "sun_azimuth": 90, "view_zenith": 20, "view_azimuth": 270}
    planes = {name: np.full((2, 2), angle) for name, angle in angles.items()}
    ties = TiePoints.from_degrees(100, 100, latitude=[[1, 1], [0, 0]], longitude=[[0, 1], [0, 1]], **planes)
    counts = landscape(32, 60)
    counts[SWIR2, 10:14, 10:14], counts[SWIR2, 10:14, 30:34] = 9000, 65535
    flown = fly(write_pass(tmp_path / "p", counts, ties=ties), tmp_path / "out", bundles["pixel"])
    assert [fire["tier"] for fire in flown.of(packets.MARKED_FIRE)] == [Tier.POSSIBLE, Tier.LIKELY]
