"""What the map says where a test lacked its inputs: a cloud band, a neighbour, a window or a whole band."""

import numpy as np
import pytest

from flightsw.bands import Band
from flightsw.protocol.packets import Event, Ground
from tests.support.synthetic import BANDS, NIR, SWIR1, SWIR2, fly, landscape, write_pass

TIR = Band("tir", 0.01)
COLD = "gates.cloud={steps: [{name: cold, action: require, any: [[tir < 255]]}, %s]}"
COOL_AT_NIGHT = "{name: cool, action: admit, when: night, any: [[tir < 275]]}"


@pytest.mark.parametrize(("sun_deg", "cool_ground"), [(40, Ground.CLEAR), (-20, Ground.CLOUD)])
def test_cloud_is_assessed_only_where_its_band_has_a_reading(tmp_path, bundle, sun_deg, cool_ground):
    tir = TIR.counts(np.random.default_rng(0).normal(np.repeat([240.0, 265, 290, np.nan], 10), 1, (1, 32, 40)))
    path = write_pass(tmp_path / "p", np.vstack([landscape(32, 40), tir]), (*BANDS, TIR), sun_elevation_deg=sun_deg)
    ground = fly(path, tmp_path / "out", bundle, COLD % COOL_AT_NIGHT).ground
    assert (ground == np.repeat([Ground.CLOUD, cool_ground, Ground.CLEAR, Ground.NO_FIRE_SEEN], 10)).all()


@pytest.mark.parametrize("gate", ["gates.cloud=null", COLD % "", f"gates.cloud={{steps: [{COOL_AT_NIGHT}]}}"])
def test_with_no_cloud_test_that_can_run_nothing_is_clear(tmp_path, bundle, gate):
    flown = fly(write_pass(tmp_path / "p", landscape(32, 40)), tmp_path / "out", bundle, gate)
    assert (flown.ground == Ground.NO_FIRE_SEEN).all() and flown.summary["cloud_fraction"] is None


def test_a_fire_gate_that_lacks_its_band_examines_nothing(tmp_path, bundle):
    gate = "gates.fire={steps: [{name: hot, action: require, any: [[tir > 320]]}]}"
    flown = fly(write_pass(tmp_path / "p", landscape(32, 40)), tmp_path / "out", bundle, gate)
    assert (flown.ground == Ground.NO_CONTEXT).all() and flown.summary["examined_fraction"] == 0


def test_a_ragged_edge_and_a_border_are_not_faults(tmp_path, bundle):
    counts, (line, column) = landscape(96, 120, fires=30, scars=5), np.mgrid[:96, :120]
    for band, plane in enumerate(counts):
        plane[(column < line // 3 + band) | (line < 7) | (line > 90)] = 0
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundle)
    assert flown.summary["status"] == "nominal" and flown.summary["examined_fraction"] == 1


def test_a_band_that_is_dead_across_most_of_the_swath_is_not_its_edge(tmp_path, bundle):
    counts = landscape(48, 100)
    counts[SWIR2, :, :55] = 0
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundle)
    assert flown.summary["status"] == "degraded" and 0.4 < flown.summary["examined_fraction"] <= 0.45


def test_a_saturated_front_along_a_column_is_fire_and_not_a_stuck_detector(tmp_path, bundle):
    counts = landscape(96, 40)
    counts[SWIR2, 10:80, 20] = 65535
    counts[SWIR1, 10:80, 20] += 5000
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "out", bundle)
    assert (flown.ground[10:80, 20] == Ground.FIRE).all() and flown.summary["status"] == "nominal"


@pytest.mark.parametrize("block_lines", [8, 16, 40])
def test_a_detector_that_sticks_for_a_while_is_found_wherever_the_blocks_fall(tmp_path, bundle, block_lines):
    path = write_pass(tmp_path / "p", landscape(96, 40))
    for line in (21, 32, 47):
        fault = f"stuck-pixel:column=9,count=500,line={line},lines=17"
        flown = fly(path, tmp_path / "out", bundle, f"sensor.block_lines={block_lines}", faults=[fault])
        assert (flown.ground[line : line + 17, 9] == Ground.NO_CONTEXT).all() and flown.events(Event.STUCK_DETECTOR)
        assert (flown.ground[:, 13:] == Ground.CLEAR).all()


def test_a_pixel_is_not_rejected_by_only_some_of_its_windows(tmp_path, bundles):
    counts = landscape(96, 40)
    counts[SWIR2, 30:60, 20] = np.arange(3001, 3031)  # candidates, too faint for the network
    path = write_pass(tmp_path / "p", counts)
    strict = "thresholds.fire_confidence_percent={value: 99, source: assumed}"
    assert (fly(path, tmp_path / "out", bundles["window"], strict).ground == Ground.CLEAR).all()
    flown = fly(path, tmp_path / "out", bundles["window"], strict, faults=["backend-nan:line=45,lines=1"])
    assert (flown.ground[32:60, 20] == Ground.FAILED).all()


def test_a_wider_window_step_makes_fewer_calls_and_leaves_no_gap(tmp_path, bundles):
    counts = landscape(96, 96)
    counts[NIR, 16:80, 16:80] //= 4
    path = write_pass(tmp_path / "p", counts)
    dense, wide = (fly(path, tmp_path / "out", bundles["window"], f"gates.scar.window_step={n}") for n in (1, 99))
    assert (wide.ground[16:80, 16:80] == Ground.SCAR).all() and wide.summary["examined_fraction"] == 1
    assert 10 * wide.summary["timing"]["calls"]["both"]["calls"] < dense.summary["timing"]["calls"]["both"]["calls"]


def test_strips_read_straight_into_the_ring_give_what_copied_ones_do(tmp_path, bundle):
    counts, grounds = landscape(160, 2048, fires=200, scars=20), []
    for strip_lines in (8, 24):
        path = write_pass(tmp_path / "p", counts, strip_lines=strip_lines)
        data = bytearray(path.read_bytes())
        for line in range(48, 72, 8):
            data[data.find(counts[0, line, :64].tobytes())] ^= 1
        path.write_bytes(data)
        grounds.append(fly(path, tmp_path / "out", bundle, faults=["stuck-pixel:column=99"]).ground)
    assert np.array_equal(*grounds) and (grounds[0][48:72] == Ground.LOST).all()


@pytest.mark.parametrize("block_lines", [4, 8, 16, 24])
def test_a_faulty_element_is_found_before_it_is_judged_however_small_the_tiles(tmp_path, bundles, block_lines):
    path, fault = write_pass(tmp_path / "p", landscape(260, 40)), "warm-pixel:column=20,line=127"
    flown = fly(path, tmp_path / "out", bundles["pixel"], f"sensor.block_lines={block_lines}", faults=[fault])
    assert flown.summary["suspect_elements"] and not flown.summary["alerts"]["likely_pieces"]
