import numpy as np
import pytest

from backends.boards import probe
from flightsw.base.errors import InputError
from flightsw.config.loading import load_profile
from flightsw.protocol import packets
from flightsw.protocol.packets import Cause, Event, Ground, Status
from tests.backends.test_boards import RAILS, XAVIER, plant
from tests.support.synthetic import fly, write_costs

PACED, HOST = "source.paced=true", "board.name=host"


def test_energy_is_idle_watts_for_the_whole_pass_and_a_share_of_the_rest_for_each_busy_core(tmp_path, burning, bundle):
    costs = write_costs(tmp_path / "costs.json", bundle, call_us=10_000)
    flown = fly(burning, tmp_path / "out", bundle, costs, PACED, "board.idle_w=2", "board.busy_w=10")
    timing, energy = flown.summary["timing"], flown.summary["energy"]
    core_s = sum(part["total_us"] for parts in (timing["stages"], timing["calls"]) for part in parts.values()) / 1e6
    assert energy["used_wh"] * 3600 == pytest.approx(2 * timing["processing_s"] + 8 * core_s / 4, rel=1e-3)
    assert energy["source"] == "assumed" and flown.summary["status"] == "nominal" and core_s > 1
    assert flown.of(packets.SUMMARY)[0]["energy_wh"] == pytest.approx(energy["used_wh"])


@pytest.mark.parametrize("share, status", [(1.2, "nominal"), (0.7, "degraded"), (0.4, "degraded")])
def test_work_is_shed_to_end_within_the_energy(tmp_path, burning, bundle, nominal, share, status):
    costs = write_costs(tmp_path / "costs.json", bundle, call_us=100_000)
    budget_wh = share * fly(burning, tmp_path / "whole", bundle, costs).summary["energy"]["used_wh"]
    flown = fly(burning, tmp_path / "out", bundle, costs, f"budgets.energy_wh={budget_wh}")
    assert flown.summary["status"] == status and budget_wh / 2 < flown.summary["energy"]["used_wh"] <= budget_wh
    assert flown.summary["budgets_broken"] == ["energy"] * (share < 1)
    assert (flown.ground == Ground.SHED).any() == (share < 1) and flown.alerted[nominal.ground == Ground.FIRE].all()


def test_a_pass_that_idling_alone_would_overspend_stops_within_its_budget(tmp_path, burning, bundle):
    budget_wh = 0.5 * fly(burning, tmp_path / "whole", bundle, PACED).summary["energy"]["used_wh"]
    flown = fly(burning, tmp_path / "out", bundle, PACED, f"budgets.energy_wh={budget_wh}")
    summary, (stop,) = flown.summary, flown.events(Event.STOPPED)
    assert (summary["exit_status"], summary["stopped_by"], stop["cause"]) == (3, "energy", Cause.ENERGY)
    assert 0.75 * budget_wh < summary["energy"]["used_wh"] <= budget_wh and summary["highest_level"] != "skip"


def test_a_meter_replaces_the_assumed_watts_and_its_trace_repeats(tmp_path, burning, bundle, monkeypatch):
    root = plant(tmp_path / "root", XAVIER)
    monkeypatch.setattr("flightsw.environment.real.probe", lambda name: probe(name, root))
    sets = "board.name=xavier_nx", "budgets.inference_latency_ms=1e5"
    real = fly(burning, tmp_path / "real", bundle, *sets, clock="real")
    energy = real.summary["energy"]
    assert energy["source"] == "measured"
    assert energy["used_wh"] * 3600 == pytest.approx(7.5 * real.summary["timing"]["processing_s"])
    assert fly(burning, tmp_path / "again", bundle, *sets, trace=tmp_path / "real/trace.jsonl").bytes == real.bytes
    plant(root, {f"{RAILS}/curr2_input": ""})
    assert fly(burning, tmp_path / "blind", bundle, *sets, clock="real").summary["energy"]["source"] == "assumed"


@pytest.mark.parametrize(
    "sets, unjudged",
    [([], None), ([PACED], "line_rate"), (["budgets.energy_wh=1", "board.idle_w=1", "board.busy_w=2"], "energy")],
)
def test_a_budget_that_cannot_be_judged_is_never_nominal(tmp_path, burning, bundle, sets, unjudged):
    flown = fly(burning, tmp_path, bundle, HOST, *sets)
    summary, (packet,) = flown.summary, flown.of(packets.SUMMARY)
    assert summary["energy"]["used_wh"] is summary["timing"]["processing_s"] is None and np.isnan(packet["energy_wh"])
    assert any("no estimate for tflite on the board host" in note for note in summary["notes"])
    expected = (4, Status.NOT_ASSESSED) if unjudged else (0, Status.NOMINAL)
    assert (summary["exit_status"], packet["status"]) == expected
    assert unjudged in summary["budgets_not_assessed"] or not unjudged


@pytest.mark.parametrize(
    "sets, words",
    [(["board.idle_w=5"], "at most busy_w"), ([HOST, "board.busy_w=5"], "both"), (["budgets.energy_wh=0"], "positive")],
)
def test_impossible_watts_are_refused(sets, words):
    with pytest.raises(InputError, match=words):
        load_profile(sets=sets)
