"""Awkward inputs from end to end, under their default profiles: what the analyst gets."""

import numpy as np
import pytest

from flightsw.config.options import RunOptions
from flightsw.executive.headline import describe
from flightsw.executive.startup import run_file
from ground_tools.cli.main import main
from ground_tools.ingest import IngestOptions
from ground_tools.replay import replay
from tests.support.flown import detections, features
from tests.support.input_files import OPTICAL, PLACE, landscape, write_tiff
from tests.support.master_files import SWIR, T4, scanned_position, track, write_master_line
from tests.support.sentinel2_files import write_safe
from tests.support.thermal_files import as_radiance, ground_k, write_goes, write_viirs

CLEAR, FIRE, SCAR, NOT_EXAMINED = 0, 1, 2, 255
SHARING_THIS_PROCESS = RunOptions(sets=("budgets.memory_mib=100000",))


@pytest.fixture
def fly(tmp_path):
    def flown(source, **options):
        replay(source, tmp_path / "run", SHARING_THIS_PROCESS, IngestOptions(**options), report=False, fly=run_file)
        return detections(tmp_path / "run")

    return flown


def scarred():
    reflectance = landscape((128, 128))
    reflectance[:, 32:80, 32:80] = landscape((48, 48), (0.06, 0.055, 0.06, 0.095, 0.145, 0.16))
    return reflectance


def test_a_scar_under_an_offset_is_refused_until_the_offset_is_given(tmp_path, fly, capsys):
    path = write_tiff(tmp_path / "a.tif", np.rint(scarred() * 1e4 + 1000).astype(np.uint16), OPTICAL, **PLACE)
    assert main(["replay", str(path), "--scale", "0.0001", "--out", str(tmp_path / "refused")]) == 2
    assert "--offset -0.1" in capsys.readouterr().err
    assert np.count_nonzero(fly(path, scale=1e-4, offset=-0.1) == SCAR) == pytest.approx(48 * 48, rel=0.05)


def test_a_sentinel_2_fire_needs_no_option(tmp_path, fly):
    reflectance = landscape()
    reflectance[4:, 40:42, 50:53] = np.reshape((0.7, 1.4), (2, 1, 1))
    assert (fly(write_safe(tmp_path, reflectance))[40:42, 50:53] == FIRE).all()


@pytest.mark.parametrize("t11_error_k", [-15, 60])
def test_ground_under_a_flagged_11_um_band_is_neither_false_fire_nor_clear(tmp_path, fly, t11_error_k):
    t4, t11 = ground_k()
    t11[48:] += t11_error_k
    t4[70, 40] = 335
    ground = fly(write_goes(tmp_path / "scan", t4, t11, {14: 4 * (np.indices(t4.shape)[0] >= 48)}))
    assert ground[70, 40] in (FIRE, NOT_EXAMINED) and (ground[48:] != CLEAR).all()
    assert np.count_nonzero(ground == FIRE) == (ground[70, 40] == FIRE)


@pytest.mark.parametrize(("core_k", "i5_k", "radiance"), [(208, None, False), (280, 340, False), (250, 345, True)])
def test_a_folded_fire_is_whole(tmp_path, fly, core_k, i5_k, radiance):
    i4, i5 = ground_k()
    i4[40:45, 40:45], i5[40:45, 40:45] = 367, 300
    i4[41:44, 41:44], i5[41:44, 41:44] = core_k, i5_k or 300
    i4, i5 = as_radiance(i4, i5) if radiance else (i4, i5)
    ground = fly(write_viirs(tmp_path / "scene", i4, i5 if i5_k else None))
    assert (ground[40:45, 40:45] == FIRE).all() and np.count_nonzero(ground == FIRE) == 25


def test_master_alerts_have_true_power_saturation_and_temperature(tmp_path, fly):
    t4, t11 = ground_k((64, 716), level_k=294)
    swir = np.zeros(t4.shape)
    fires = {(20, 358): (420, 6), (20, 712): (420, 6), (40, 200): (510, 200), (40, 500): (800, 700)}
    for place, (kelvin, radiance) in fires.items():
        t4[place], t11[place], swir[place] = kelvin, 305, radiance
    position, width_m = scanned_position(t4.shape)
    gains = {"scales": {25: 0.1}, "tops": {T4: 327, SWIR: 142}}
    fly(write_master_line(tmp_path / "flight", t4, t11, swir, position=position, night=True, **gains))
    alerts = {
        (each["properties"]["line"], each["properties"]["column"]): each["properties"]
        for each in features(tmp_path / "run")
    }
    assert alerts.keys() == fires.keys()
    assert alerts[20, 712]["frp_mw"] / alerts[20, 358]["frp_mw"] == pytest.approx(width_m[712] / width_m[358], rel=0.04)
    assert [alerts[place]["saturated"] for place in fires] == [False, False, True, True]
    assert alerts[40, 500]["peak_mwir"] == pytest.approx(800, abs=0.5)


def test_a_thermal_geotiff_in_another_scale_is_not_one_great_fire(tmp_path, capsys):
    path = write_tiff(tmp_path / "a.tif", 1.8 * np.stack(ground_k()), ("t4", "t11"), **PLACE)
    assert main(["replay", str(path), "--out", str(tmp_path / "run")]) == 2
    assert "hotter at 11 um than any ground" in capsys.readouterr().err


def test_an_overcast_pass_is_not_said_to_have_no_fire(tmp_path, fly, capsys):
    fly(write_tiff(tmp_path / "a.tif", np.stack(ground_k(level_k=240)), ("t4", "t11"), **PLACE))
    assert main(["decode", str(tmp_path / "run"), "--out", str(tmp_path / "decoded")]) == 0
    printed = capsys.readouterr().out
    assert "fire was not assessed; 9,216 pixels under cloud" in printed and "0 fire" not in printed


def test_a_master_flight_is_summed_up_in_one_line(tmp_path):
    t4, t11 = ground_k((32, 64), level_k=294)
    t4[16, 30], swir = 450, np.random.default_rng(0).uniform(0, 0.05, t4.shape)
    for line in (1, 2):
        position = track(t4.shape, latitude=36 + line)
        write_master_line(tmp_path / "flight", t4, t11, swir, line=line, position=position, night=True)
    summary = replay(tmp_path / "flight", tmp_path / "run", SHARING_THIS_PROCESS, report=False, fly=run_file)
    assert describe(summary).startswith("nominal: 2 fire pixels") and summary["alerts"]["fire_pieces"] == 2
