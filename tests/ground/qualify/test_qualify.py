import csv
import json
import os
import re
import shlex
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.boards import BoardState, host
from flightsw.config.loading import load_profile
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.executive.startup import run_file
from flightsw.passfile import PassReader
from ground_tools.bench.session import BenchResult
from ground_tools.cli.main import main as ground
from ground_tools.qualify import compare
from ground_tools.qualify.checks import validity
from ground_tools.qualify.early_stopping import percentile_verdict, samples_needed
from ground_tools.qualify.load import design_ground, write_load
from ground_tools.qualify.measures import energy_per_scene_j
from ground_tools.qualify.samples import Flight
from ground_tools.qualify.trials import Trials
from tests.support import tiny_models
from tests.support.bench_rig import PATIENT, Cable, flags, serving
from tests.support.browser import PHONE_WIDTH, clipped, open_page
from tests.support.legibility import smallest_text_px
from tests.support.synthetic import PROFILE, fly, landscape, write_pass

LOAD = "design_load={width: 256, lines: 1600, line_rate_hz: 2000}"
HOST = "board.name=host"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return tiny_models.write_bundle(tmp_path_factory.mktemp("bundle") / "tiny", tiny_models.segmenter())


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("pass") / "a.pass"
    return write_pass(path, landscape(160, 128, fires=120), name="<script>alert(1)</script>")


def qualified(out, scene, bundle, *sets, more=("--duration-s=3",)):
    status = ground(["qualify", str(scene), f"--out={out}", *flags(bundle, LOAD, *sets), *more])
    result = json.loads((out / "qualification.json").read_text())
    amiss = {check["name"] for checks in result["checks"].values() for check in checks if check["verdict"] != "PASS"}
    return (result["verdict"], status), amiss, result


@pytest.fixture(scope="module")
def passed(tmp_path_factory, scene, bundle):
    out = tmp_path_factory.mktemp("qualified")
    return out, *qualified(out, scene, bundle, HOST)


@pytest.mark.parametrize("percentile, counts", [(99, [459, 662, 838]), (90, [44, 64, 81])])
def test_sample_counts_against_mlperf(percentile, counts):
    assert [samples_needed(percentile, overruns) for overruns in range(3)] == counts
    for overruns, count in enumerate(counts):
        assert [percentile_verdict(percentile, overruns, n) for n in (count - 1, count)] == ["INCONCLUSIVE", "PASS"]
    assert percentile_verdict(percentile, 30, 100) == "FAIL"


def test_a_pc_passes_as_a_pc(passed):
    out, outcome, amiss, result = passed
    assert (outcome, amiss, result["measured_on"]) == (("PASS", 0), set(), "host")
    assert list(dict.fromkeys(flown["phase"] for flown in result["passes"])) == ["design", "soak", "overload"]
    assert result["load"]["flown_width"] == 256 and result["load"]["held_mib"] > 0
    assert result["energy_per_scene_j"] is None
    with (out / "samples.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["series"] == "inference_ms.fire"]
    timing = result["timings_ms"]["inference.fire"]
    assert timing["cold"]["count"] + timing["warm"]["count"] == sum(row["phase"] != "overload" for row in rows)
    suites = ElementTree.parse(out / "junit.xml").getroot()
    assert len(suites.findall("*/testcase")) == sum(map(len, result["checks"].values()))
    assert not suites.findall(".//failure") + suites.findall(".//error")
    page = (out / "report.html").read_text()
    assert "&lt;script&gt;" in page and not re.search(r"<script|https?://", page)


@pytest.mark.slow
@pytest.mark.parametrize("width", [PHONE_WIDTH, 1400])
def test_a_pcs_page_says_so_and_draws_its_latencies_rates_and_margins(passed, width):
    out, *_, result = passed
    with open_page(out / "report.html", width) as page:
        assert not clipped(page) and smallest_text_px(page) >= 12
        assert "A PC, not a flight board" in page.inner_text("h1") and "overrides" in page.title()
        assert {f"--set={HOST}", f"--set={LOAD}"} <= set(page.locator("#overrides code").all_inner_texts())
        for plot in ("#inference_ms-fire", "#pixel_to_packet_s"):
            budget, soak = (page.locator(f"{plot} path.{name}").bounding_box() for name in ("limit", "c0"))
            frame = page.locator(f"{plot} svg").bounding_box()
            assert frame["y"] < budget["y"] + budget["height"] / 2 < soak["y"] + soak["height"] / 2
        marks = page.locator("#rates path.dot, #rates path.square").all()
        assert sum(mark.get_attribute("d").count("M") for mark in marks) == len(result["passes"])
        memory = next(check for check in result["checks"]["compute"] if check["name"] == "memory")
        assert memory["margin_percent"] == pytest.approx(100 - 100 * memory["measured"] / memory["allowed"], abs=0.1)
        assert f"{memory['margin_percent']}%" in page.locator("tr", has_text="process's peak").inner_text()
        assert re.match(r"[\d.]+%\s+least margin, on \w", page.inner_text("#margin"))


@pytest.mark.slow
def test_a_unit_that_falls_behind_gets_a_slower_load_that_the_keyboard_can_copy(tmp_path, scene, bundle):
    fast = ("design_load={lines: 100000, line_rate_hz: 100000}", "source.buffer_lines=256")
    outcome, _, result = qualified(tmp_path, scene, bundle, HOST, *fast, more=["--duration-s=1"])
    missed_hz = min(flown["line_rate_hz"] for flown in result["passes"] if not flown["kept_up"])
    assert outcome == ("FAIL", 3) and (result["highest_line_rate_hz"] or 0) < missed_hz
    commands = [step["command"] for step in result["next_steps"] if step["command"]]
    assert ("design_load.line_rate_hz=" in commands[-1]) == bool(result["highest_line_rate_hz"])
    with open_page(tmp_path / "report.html") as page:
        for command in commands:
            page.keyboard.press("Tab")
            page.keyboard.press("Control+A")
            assert page.evaluate("getSelection().toString()").strip() == command


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), max_size=8))
@settings(max_examples=100, deadline=None, derandomize=True)
def test_the_highest_rate_held_is_below_every_rate_that_failed(tried):
    flights = [SimpleNamespace(line_rate_hz=rate_hz, kept_up=held) for rate_hz, held in tried]
    highest_hz = Trials(*[None] * 8, flights).highest_line_rate_hz or 0
    failed_hz = [rate_hz for rate_hz, held in tried if not held]
    assert all(held for rate_hz, held in tried if rate_hz <= highest_hz)
    assert all(rate_hz >= min(failed_hz) for rate_hz, _ in tried if rate_hz > highest_hz)


def test_the_measured_costs_drive_the_simulated_clock(tmp_path, passed, scene, bundle):
    timing = fly(scene, tmp_path, bundle, HOST, f"costs={passed[0] / 'costs.json'}").summary["timing"]
    assert (timing["clock"], timing["source"]) == ("simulated", "measured") and timing["processing_s"] > 0


def test_a_slow_backend_fails_compute_and_is_a_regression(tmp_path, passed, scene, bundle):
    more = ("--duration-s=0.2", "--fault=backend-slow:ms=30")
    outcome, amiss, result = qualified(tmp_path, scene, bundle, HOST, "budgets.inference_latency_ms=20", more=more)
    assert (
        outcome == ("FAIL", 3) and {"shedding", "inference_latency"} <= amiss and result["verdicts"]["link"] != "FAIL"
    )
    assert "--fault" not in result["next_steps"][-1]["command"] and result["overrides"][-1] == more[1]
    assert ElementTree.parse(tmp_path / "junit.xml").findall(".//failure") and not (tmp_path / "costs.json").exists()
    assert {"compute", "inference.fire, warm p50 (ms)"} <= set(compare(passed[0], tmp_path).differences)
    assert [ground(["compare", str(passed[0]), str(after)]) for after in (passed[0], tmp_path)] == [0, 3]


def test_a_thin_radio_fails_the_link_alone(tmp_path, scene, bundle):
    outcome, amiss, result = qualified(tmp_path, scene, bundle, HOST, "link.rate_bps=100", more=["--duration-s=0.2"])
    assert outcome == ("FAIL", 3) and "contact_time" in amiss and result["verdicts"]["compute"] != "FAIL"
    assert "do not fit in a contact" in result["next_steps"][0]["text"]
    ground(shlex.split(result["next_steps"][-1]["command"])[1:])
    assert json.loads((tmp_path / "qualification.json").read_text())["checks"]["link"][-1]["verdict"] == "PASS"


def test_a_load_that_cannot_fit_in_memory_fails(tmp_path, scene, bundle):
    outcome, _, result = qualified(tmp_path, scene, bundle, HOST, "budgets.memory_mib=10")
    assert outcome == ("FAIL", 3) and "budgets.memory_mib" in result["reasons"][0]
    assert "Narrow the swath" in result["next_steps"][0]["text"]


def test_too_few_samples_are_inconclusive_and_the_next_command_settles_it(tmp_path, scene, bundle):
    outcome, amiss, result = qualified(tmp_path, scene, bundle, HOST, more=["--duration-s=0.2"])
    assert outcome == ("INCONCLUSIVE", 4) and {"inference_latency", "design_lines"} <= amiss
    program, *arguments = shlex.split(result["next_steps"][-1]["command"])
    assert (program, ground(arguments)) == ("flightsw-ground", 0)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="this machine may be a Pi")
def test_a_pi_profile_is_invalid_on_a_pc(tmp_path, scene, bundle):
    outcome, amiss, result = qualified(tmp_path, scene, bundle, more=["--duration-s=0.2"])
    assert outcome == ("INVALID", 4) and "board" in amiss
    _, serve, on_board, as_host = (step["command"] for step in result["next_steps"])
    assert serve.startswith("flightsw serve") and "--unit=BOARD:7700" in on_board and f"--set={HOST}" in as_host
    assert [entry["board"] for entry in json.loads((tmp_path / "costs.json").read_text())["entries"]] == ["host"]


@pytest.mark.slow
def test_a_slow_feed_is_told_from_a_slow_unit(tmp_path, bundle):
    scene = write_pass(tmp_path / "p", landscape(16, 32, fires=20))
    sets = (HOST, "design_load={width: 32, line_rate_hz: 50}", "source.buffer_lines=16")
    with serving(tmp_path / "state", *flags(bundle, LOAD, *sets)) as unit:
        with Cable(unit.address, bytes_per_s=6000) as cable:  # the sensor makes 19,200
            more = ["--feed=live", "--duration-s=0.6", f"--unit={cable.address}"]
            outcome, amiss, result = qualified(tmp_path / "feed", scene, bundle, *sets, more=more)
        assert outcome == ("INVALID", 4) and "feed" in amiss and "--feed=held" in result["next_steps"][-1]["command"]
        more = ["--feed=live", "--duration-s=1.6", f"--unit={unit.address}", "--threads=1"]
        more.append("--fault=backend-slow:ms=900,lines=16")
        _, amiss, result = qualified(tmp_path / "unit", scene, bundle, *sets, more=more)
        assert "line_rate" in amiss and result["verdicts"]["compute"] == "FAIL"


def test_a_boards_readings_give_energy_and_throttling_invalidates(tmp_path, scene, bundle, monkeypatch):
    readings = BoardState(temperature_c=81.0, power_w=5.0, throttled=True)
    monkeypatch.setattr(host.Probe, "_state", lambda _: readings)
    summary = fly(scene, tmp_path, bundle, HOST, *PATIENT, clock="real", until_s=1e5).summary
    flown = BenchResult(
        {**summary, "bench": {"line_rate_hz": 100, "feed": "held", "feed_failure": None}}, np.zeros((0, 2))
    )
    flights = [Flight.read("design", 0, flown, tmp_path, block_lines=16)]
    assert [check.name for check in validity(flights, [], on_board=True) if check.verdict == "INVALID"] == [
        "throttling"
    ]
    payload = Payload.load(load_profile(PROFILE, (f"model={bundle}", LOAD)), simulated=False)
    assert energy_per_scene_j(flights, payload) == pytest.approx(5.0 * 1600 / 2000)


def test_a_users_file_is_never_replaced(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert ground(["qualify", f"--out={tmp_path}"]) == 2
    assert "report.html" in capsys.readouterr().err and (tmp_path / "report.html").read_text() == "mine"


def test_the_load_is_the_middle_of_a_pass_repeated_across(tmp_path):
    counts = landscape(160, 100)
    path = write_load(write_pass(tmp_path / "p", counts), tmp_path / "load", 250, max_bytes=110_000)
    with PassReader.open(path) as reader:
        assert np.array_equal(reader.read_counts(), np.tile(counts, 3)[:, 64:96, :250])
    assert path.stat().st_size <= 110_000


@pytest.mark.parametrize("profile", ["pi3-landsat", "xavier-mwir", "pi3-master"])
def test_the_simulated_load_has_the_designs_share_of_candidates(tmp_path, profile):
    payload = Payload.load(load_profile(profile), simulated=True)
    with design_ground(None, tmp_path, RunOptions(profile), None, print) as ground:
        load = write_load(ground.path, tmp_path / "load", 1024, span=ground.span)
    summary = run_file(load, tmp_path / "run", RunOptions(profile, sets=["budgets.memory_mib=100000"]))
    share = summary["gates"]["fire"]["candidates"] / (1024 * summary["pass"]["lines"])
    assert 1 <= share / payload.profile.design_load.candidate_share < 3
    assert len(summary["timing"]["calls"]) == len(payload.bundle.heads)


def test_two_runs_are_compared_alert_by_alert(tmp_path, bundle):
    counts = landscape(64, 64)
    counts[5, 10:13, 10:13] = counts[5, 30:33, 30:33] = 9000
    counts[5, 33, 30:33] = counts[5, 50:53, 50:53] = 6000
    scene = write_pass(tmp_path / "p", counts)
    for name, hot in (("a", 0.3), ("b", 0.7)):
        fly(scene, tmp_path / name, bundle, f"thresholds.hot={hot}")
    differences = compare(tmp_path / "a", tmp_path / "b/downlink.bin").differences
    assert [re.findall(r"^\w+|\d+ of its \d+", line) for line in differences] == [
        ["first", "9 of its 12"],
        ["first", "0 of its 9"],
        ["second", "9 of its 9"],
    ]


@pytest.mark.parametrize("text", ["{}", "[]", '{"format_version": 1}', '{"format_version": 99}', "<html>"])
def test_a_damaged_qualification_is_refused(tmp_path, passed, text):
    (tmp_path / "qualification.json").write_text(text)
    assert ground(["compare", str(passed[0]), str(tmp_path)]) == 2
