import subprocess
import sys

import numpy as np
import pytest

from backends.runtimes import installed
from flightsw.bands import Band
from flightsw.config.boards import on_board
from flightsw.config.loading import built_in_profiles, load_profile
from flightsw.config.payload import Payload
from flightsw.cost_model.estimate import head_layers, priced, shipped_prices
from flightsw.cost_model.work import handling_work, stage_work, xnnpack_work
from tests.support.gpu_fixtures import normalised_bundle, write_manifest
from tests.support.synthetic import fly, landscape, write_costs, write_pass


def payload(name, *sets, backend=None):
    return Payload.load(load_profile(name, sets, backend), simulated=False)


@pytest.mark.parametrize("board", ["pi3", "xavier_nx"])
@pytest.mark.parametrize("name", built_in_profiles())
def test_every_profile_has_an_estimate_with_its_error_on_every_board(name, board):
    costs = Payload.load(on_board(load_profile(name), board), simulated=False).costs
    assert (costs.board, costs.source) == (board, "estimated") and 0 < costs.error_percent <= 100
    assert min(costs.call_us.values()) > 0 and costs.stage_ns["gate"] > 0


def test_a_pi_is_estimated_at_1_2_ghz():
    loaded = payload("pi3-landsat")
    instructions = priced(stage_work(loaded.workload, loaded.bundle.heads)["gate"], shipped_prices().stages["gate"])
    assert instructions / loaded.costs.stage_ns["gate"] == pytest.approx(1.2 * 0.48, rel=0.01)


def test_an_int8_network_has_its_own_speed_and_the_error_covers_both_speed_and_instructions():
    loaded, prices = payload("pi3-tinyfirenet"), shipped_prices()
    (head,), fit = loaded.bundle.heads, prices.runtimes["tflite"]
    network = priced(xnnpack_work(head_layers(loaded.bundle, head, "tflite"), head.batch), fit.prices)
    around = priced(handling_work(head, True), prices.handling)
    assert loaded.costs.call_us[head.name] == pytest.approx((network / 0.83 + around / 0.48) / 1200, rel=0.02)
    assert loaded.costs.error_percent >= fit.error_percent + 18


def test_more_bands_and_more_tests_cost_more():
    plain = payload("pi3-master", "gates.cloud=null").costs.stage_ns
    more_bands = payload("pi3-master", "sensor.optional_bands=[swir, red, nir]").costs.stage_ns
    cloud = "gates.cloud={steps: [{name: cold, action: require, any: [[t11 < 250], [t4 < 250]]}]}"
    assert more_bands["acquisition"] > plain["acquisition"]
    assert payload("pi3-master", cloud).costs.stage_ns["gate"] > plain["gate"]


def test_a_measured_table_wins_only_for_its_own_board(tmp_path):
    table = write_costs(tmp_path / "costs.json", payload("pi3-landsat").bundle.folder, call_us=123)
    assert set(payload("pi3-landsat", table).costs.call_us.values()) == {123}
    assert 123 not in payload("pi3-landsat", table, "board.name=xavier_nx").costs.call_us.values()


def test_what_cannot_be_estimated_says_why(tmp_path):
    assert "no estimate for tensorrt on the board pi3" in payload("pi3-landsat", backend="tensorrt").why_untimed
    bundle = normalised_bundle(tmp_path / "bundle")
    path = bundle.folder / "fire.onnx"
    path.write_bytes(path.read_bytes().replace(b"Relu", b"Atan"))
    write_manifest(bundle.folder, "odd", bundle.heads)
    odd = payload("xavier-mwir", f"model={bundle.folder}")
    assert odd.costs is None and "'Atan'" in odd.why_untimed and "qualify" in odd.why_untimed


@pytest.mark.skipif(not installed("onnx_runtime"), reason="the Xavier's stand-in is not installed")
@pytest.mark.parametrize(
    "setting, broken",
    [
        ("source.line_rate_hz=36", []),
        ("source.line_rate_hz=880000", ["line_rate"]),
        ("budgets.inference_latency_ms=0.01", ["inference_latency"]),
    ],
)
def test_latency_budgets_bind_on_a_simulated_xavier(tmp_path, setting, broken):
    counts = np.random.default_rng(0).normal(3000, 10, (1, 2304, 96)).astype("u2")
    counts[0, 20::40, 40] = 9000
    scene = write_pass(tmp_path / "p", counts, bands=(Band("mwir", 1.0),))
    sets = "source.paced=true", "budgets.memory_mib=1e5", setting
    summary = fly(scene, tmp_path / "out", "embernet-mwir", *sets, profile="xavier-mwir").summary
    assert (summary["budgets_broken"], summary["timing"]["source"]) == (broken, "estimated")


def test_a_gpu_is_no_faster_for_having_more_cores_beside_it(tmp_path):
    bundle = normalised_bundle(tmp_path / "bundle", tile=64)
    scene = write_pass(tmp_path / "p", landscape(384, 512)[:1], bands=(Band("mwir", 1.0),))
    sets = "gates.fire=null", "budgets.memory_mib=1e5", "board.cores=6"
    timing = fly(scene, tmp_path / "out", bundle.folder, *sets, profile="xavier-mwir").summary["timing"]
    assert timing["processing_s"] > timing["calls"]["fire"]["total_us"] / 1e6 > 0


def test_estimating_imports_no_library_of_graphs():
    code = """
import sys
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
assert all(Payload.load(load_profile(name), False).costs for name in ("pi3-landsat", "xavier-densemae"))
print(*{"onnx", "onnxruntime", "google", "flatbuffers", "ai_edge_litert"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_a_real_flight_loads_no_cost_model(tmp_path):
    scene = write_pass(tmp_path / "scene.pass", landscape(48, 64, fires=3))
    code = """
import sys
from flightsw.cli.main import main
main(["run", sys.argv[1], "--out", sys.argv[2], "--clock", sys.argv[3]])
print("flightsw.cost_model" in sys.modules)"""
    for clock, loaded in (("real", b"False"), ("simulated", b"True")):
        output = subprocess.check_output([sys.executable, "-c", code, scene, tmp_path / clock, clock])
        assert output.split()[-1] == loaded


def test_the_simulated_clock_sees_the_work_that_faulty_columns_make(tmp_path):
    counts = landscape(128, 2000)
    faulty = counts.copy()
    faulty[:, :, 5::10] = 0
    seconds = []
    for name, each in (("clean", counts), ("faulty", faulty)):
        scene = write_pass(tmp_path / f"{name}.pass", each)
        flown = fly(scene, tmp_path / name, "embernet", "budgets.memory_mib=4096", profile="pi3-landsat")
        seconds.append(flown.summary["timing"]["processing_s"])
    assert seconds[1] > 1.5 * seconds[0]
