"""Qualifications of boards whose /proc and /sys are planted in a folder."""

import contextlib
import dataclasses
import json
import os
import shlex

import numpy as np
import pytest

from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from ground_tools.bench.session import BenchResult
from ground_tools.cli.main import main as ground
from ground_tools.ingest import IngestOptions
from ground_tools.qualify.checks import compute, validity
from ground_tools.qualify.next_steps import next_steps
from ground_tools.qualify.options import Invocation, QualifyOptions
from ground_tools.qualify.samples import Flight
from tests.backends.test_boards import PI, XAVIER, firmware, plant
from tests.support import tiny_models
from tests.support.bench_rig import PATIENT, flags, serving
from tests.support.browser import PHONE_WIDTH, clipped, open_page
from tests.support.synthetic import PROFILE, fly, landscape, write_pass

LOAD = "design_load={width: 128, lines: 320, line_rate_hz: 2000}"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return tiny_models.write_bundle(tmp_path_factory.mktemp("bundle") / "tiny", tiny_models.segmenter())


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_pass(tmp_path_factory.mktemp("pass") / "<b>a & b.pass", landscape(160, 128, fires=120))


@contextlib.contextmanager
def unit_on(root, *arguments):
    """A unit, and each process that it starts, for which `root` is the top of the file system's probes."""
    hook = f"import pathlib, backends.boards\nbackends.boards.probe.__defaults__ = (pathlib.Path({str(root)!r}),)\n"
    plant(root, {"hook/sitecustomize.py": hook})
    path = os.pathsep.join([str(root / "hook"), str(PROFILE.parents[2])])
    with serving(root / "state", *arguments, env={**os.environ, "PYTHONPATH": path}) as unit:
        yield unit


@pytest.mark.slow
def test_the_report_of_a_throttled_board_says_what_to_run_next(tmp_path, scene, bundle, capsys):
    root, out = firmware(plant(tmp_path / "pi", PI), 0x80008), tmp_path / "out"
    with unit_on(root, *flags(bundle, LOAD)) as unit:
        more = [f"--out={out}", f"--unit={unit.address}", "--duration-s=0.2"]
        assert ground(["qualify", str(scene), *flags(bundle, LOAD), *more]) == 4
        printed = capsys.readouterr().out
        with open_page(out / "report.html", width=PHONE_WIDTH) as page:
            assert page.inner_text("h1").startswith("INVALID") and not clipped(page) and not page.locator("b b").count()
            assert "INVALID" in page.locator("tr", has_text="throttling").first.inner_text()
            advice, (check, again) = page.inner_text("#next"), page.locator("#next code").all_inner_texts()
            assert page.locator("#next").bounding_box()["y"] < page.locator(".figures").bounding_box()["y"]
        assert "soft temperature limit" in advice and "heat sink" in advice
        assert check.startswith("flightsw check --profile=") and check in printed and again in printed

        firmware(root, 0)
        assert ground(shlex.split(again)[1:]) == 0
    result = json.loads((out / "qualification.json").read_text())
    assert (result["measured_on"], result["next_steps"]) == ("board", [])


@pytest.fixture(scope="module")
def xavier_flight(tmp_path_factory, scene, bundle):
    """A flight at a steady 7.5 W."""
    out = tmp_path_factory.mktemp("xavier")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("backends.boards.probe.__defaults__", (plant(out / "root", XAVIER),))
        summary = fly(scene, out / "run", bundle, "board.name=xavier_nx", *PATIENT, clock="real").summary
    summary["bench"] = {"line_rate_hz": 100, "feed": "held", "feed_failure": None}
    summary["backend"]["heads"]["fire"]["engine_bytes"] = 2_040_000
    return Flight.read("design", 0, BenchResult(summary, np.zeros((0, 2))), out / "run", block_lines=16)


def verdicts(flight, bundle, *sets):
    payload = Payload.load(load_profile(PROFILE, (f"model={bundle}", LOAD, *sets)), simulated=False)
    return {check.name: check.verdict for check in (*compute([flight], payload), *validity([flight], [], True))}


@pytest.mark.parametrize(
    "name, key, over, within",
    [("power", "power_w", 7, 10), ("engine_size", "engine_mib", 1, 2), ("energy", "energy_wh", 1e-9, 1)],
)
def test_power_energy_and_the_engine_are_judged_where_they_have_a_budget(
    xavier_flight, bundle, name, key, over, within
):
    found = [verdicts(xavier_flight, bundle, f"budgets.{key}={limit}").get(name) for limit in (over, within, "null")]
    assert found == ["FAIL", "PASS", None]


@pytest.mark.parametrize("series, name", [("power_w", "power"), ("throttled", "throttling")])
@pytest.mark.parametrize("kept", [0, 3])
def test_a_reading_that_was_ever_missing_gives_no_pass(xavier_flight, bundle, series, name, kept):
    assert verdicts(xavier_flight, bundle, "budgets.power_w=10")[name] == "PASS"
    gappy = dataclasses.replace(
        xavier_flight, series={**xavier_flight.series, series: xavier_flight.series[series][:kept]}
    )
    assert verdicts(gappy, bundle, "budgets.power_w=10")[name] == "INCONCLUSIVE"


def test_a_threshold_that_the_unit_keeps_invalidates_and_is_reset(xavier_flight, tmp_path):
    settings = {"thresholds": {"hot": {"value": 2, "origin": "kept"}}}
    flight = dataclasses.replace(xavier_flight, summary={**xavier_flight.summary, "settings": settings})
    found = list(validity([flight], [], on_board=True))
    assert [check.name for check in found if check.verdict != "PASS"] == ["settings"]
    asked = Invocation(None, tmp_path, QualifyOptions(unit="127.0.0.1:7700"), IngestOptions())
    reset, _ = next_steps(found, {"board": "xavier_nx", "matches": True, "emulated": False}, [], asked)
    assert reset.command == "flightsw-ground command reset --unit=127.0.0.1:7700"
