import json

import pytest

from flightsw.config.options import RunOptions
from flightsw.executive.startup import run_file
from ground_tools.cli.main import main as ground
from ground_tools.simulate import simulate
from ground_tools.sizing import size, sizing
from tests.support import tiny_models
from tests.support.synthetic import PROFILE, fly, landscape, write_costs, write_pass

LOAD = "design_load={width: 128, lines: 3200, line_rate_hz: 100}"


@pytest.fixture(autouse=True)
def one_temperature(monkeypatch):
    """Each costs a second, and test_smallest_fire.py has them all."""
    monkeypatch.setattr(sizing, "FIRE_TEMPERATURES_K", (800,))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return tiny_models.write_bundle(tmp_path_factory.mktemp("bundle") / "tiny", tiny_models.segmenter())


@pytest.fixture(scope="module")
def counts():
    return landscape(320, 128, fires=60)


@pytest.fixture(scope="module")
def sized(tmp_path_factory, bundle, counts):
    scene = write_pass(tmp_path_factory.mktemp("pass") / "a.pass", counts)
    return lambda *sets: size(PROFILE, (f"model={bundle}", LOAD, *sets), source=scene)


@pytest.mark.slow
@pytest.mark.parametrize(
    "profile, seed, as_input",
    [("pi3-landsat", 1, False), ("pi3-master", 1, False), ("xavier-mwir", 0, False), ("xavier-mwir", 1, True)],
)
def test_a_paced_run_holds_at_0_8_of_the_rate_and_sheds_at_1_5(tmp_path, profile, seed, as_input):
    """The last ground is busier than the design's, so only sizing over that ground can tell."""
    scene = simulate(tmp_path / "scene.pass", profile, seed=seed, lines=8192, width=1024)
    rate_hz = size(profile, ["design_load.width=1024"], source=scene if as_input else None)["max_line_rate_hz"]
    for share, broken in ((0.8, []), (1.5, ["line_rate"])):
        sets = "source.paced=true", f"source.line_rate_hz={share * rate_hz}", "budgets.memory_mib=1e5"
        assert run_file(scene, tmp_path / "out", RunOptions(profile, sets=sets))["budgets_broken"] == broken


def test_the_figures_are_those_of_a_whole_paced_pass(tmp_path, sized, bundle, counts):
    result = sized()
    flown = fly(write_pass(tmp_path / "whole", counts, repeat=10), tmp_path / "out", bundle, "source.paced=true")
    assert (result["holds_design_load"], result["limited_by"], result["source"]) == (True, "line_rate", "estimated")
    assert result["energy_wh_per_pass"] == pytest.approx(flown.summary["energy"]["used_wh"], rel=0.02)
    assert result["downlink_bytes_per_pass"] == pytest.approx(len(flown.bytes), rel=0.1)
    assert result["memory_mib"] == pytest.approx(flown.summary["memory"]["planned_mib"], rel=0.05)
    assert 1 <= result["alert_latency_s"] / flown.summary["budgets"]["alert_latency"]["peak"] < 1.5
    (xavier,) = result["boards"].values()
    assert xavier["board"] == "xavier_nx" and xavier["max_line_rate_hz"] > result["max_line_rate_hz"]


@pytest.mark.parametrize(
    "key, name",
    [
        ("memory_mib=20", "memory"),
        ("model_mib=1e-6", "model_size"),
        ("inference_latency_ms=0.001", "inference_latency"),
        ("processing_window_s=0.001", "processing_window"),
        ("alert_latency_s=1e-6", "alert_latency"),
        ("energy_wh=1e-9", "energy"),
        ("spool_mib=0.001", "spool"),
    ],
)
def test_a_budget_that_no_rate_can_hold_is_named(sized, key, name):
    result = sized(f"budgets.{key}")
    assert (result["max_line_rate_hz"], result["limited_by"], result["holds_design_load"]) == (0, name, False)
    assert f"budgets.{key.partition('=')[0]}" in result["notes"][0]


def test_a_cost_table_wins_and_names_the_bottleneck(tmp_path, sized, bundle):
    result = sized(write_costs(tmp_path / "costs.json", bundle, call_us=140_000), "board.cores=1")
    assert (result["call_ms"], result["bottleneck"]) == ({"fire": 140}, "fire network")
    assert result["broken_at_design_load"] == ["line_rate"] and 0 < result["max_line_rate_hz"] < 100


def test_a_board_that_cannot_be_timed_exits_4_and_the_others_are_still_sized(tmp_path, bundle, counts, capsys):
    scene = write_pass(tmp_path / "a.pass", counts)
    arguments = ["size", str(scene), f"--profile={PROFILE}", f"--set=model={bundle}", f"--set={LOAD}"]
    assert ground([*arguments, "--set=board.name=host", "--json"]) == 4
    result = json.loads(capsys.readouterr().out)
    assert result["max_line_rate_hz"] is result["source"] is None and "qualify" in result["notes"][0]
    assert [board["max_line_rate_hz"] > 0 for board in result["boards"].values()] == [True, True]
    assert ground(arguments) == 0
    assert "highest line rate held" in (printed := capsys.readouterr().out) and "by night" in printed


@pytest.mark.slow
def test_a_sensor_of_any_roles_is_simulated_from_its_settings():
    bands = "required_bands: [red, nir, swir2, mwir], pixel_size_m: 100, swath_km: 25.6"
    result = size("xavier-mwir", [f"sensor={{{bands}}}"])
    assert (result["design_load"]["width"], result["design_load"]["line_rate_hz"]) == (256, 70)
    assert result["holds_design_load"] and result["boards"]["pi3"]["backend"] == "tflite"
