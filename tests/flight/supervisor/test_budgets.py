"""Each budget is broken, and its action, event, summary, map and exit status are checked."""

import subprocess

import numpy as np
import pytest

from flightsw.base.errors import BudgetError
from flightsw.protocol import packets
from flightsw.protocol.packets import AlertFlag, Cause, Event, Ground, Level, Status
from tests.support.synthetic import NIR, NOT_RECEIVED, Flown, command, fly, landscape, write_costs, write_pass

PACED = "source.paced=true"


def check_broken(flown, nominal, cause, status):
    """Whatever was given up shows as not examined; the rest is as in an untroubled run."""
    assert (flown.summary["exit_status"], flown.summary["status"]) == (3, status.name.lower())
    assert cause.name.lower() in flown.summary["budgets_broken"]
    assert cause in [event["cause"] for event in flown.events(Event.BUDGET_BROKEN)]
    (summary,) = flown.of(packets.SUMMARY)
    assert summary["status"] == status and summary["budgets_broken"] >> cause & 1
    examined = flown.ground <= Ground.SCAR
    assert flown.summary["examined_fraction"] == pytest.approx(examined.mean())
    assert not (examined & (nominal.ground == Ground.FIRE) & (flown.ground != Ground.FIRE)).any()
    assert ((flown.ground == Ground.CLEAR) & (nominal.ground != Ground.CLEAR)).sum() <= 30  # scars cut at a lost edge


def levels(flown, event):
    return [Level(fields["level"]) for fields in flown.events(event)]


def test_an_untroubled_run_is_nominal_and_says_that_its_times_are_estimates(nominal):
    summary = nominal.summary
    assert (summary["status"], summary["exit_status"], summary["examined_fraction"]) == ("nominal", 0, 1)
    assert summary["packets"]["queued"] == summary["packets"]["dropped"] == 0
    assert summary["timing"]["source"] == "estimated" and summary["timing"]["processing_s"] > 0
    assert {Ground.FIRE, Ground.SCAR} < set(np.unique(nominal.ground))
    last = nominal.of(packets.HOUSEKEEPING)[-1]
    assert f"{last['model_hash']:016x}" == summary["model"]["sha256"][:16] and last["line"] == 1200


def test_a_plan_that_cannot_fit_is_refused_with_its_largest_items(tmp_path, burning, bundle):
    result = subprocess.run(
        command(burning, tmp_path / "out", bundle, "budgets.memory_mib=30"), capture_output=True, text=True
    )
    assert result.returncode == 3 and "Python and tflite" in result.stderr and result.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_model_over_its_budget_is_refused(tmp_path, burning, bundle):
    with pytest.raises(BudgetError, match="model_mib"):
        fly(burning, tmp_path, bundle, "budgets.model_mib=0.0001")


@pytest.mark.parametrize("clock", ["simulated", "real"])
def test_memory_shrinks_near_its_limit_and_stops_at_it(tmp_path, burning, bundle, nominal, clock):
    arguments = command(burning, tmp_path, bundle, "budgets.memory_mib=64", faults=["memory-leak:kib=32"], clock=clock)
    assert subprocess.run([*arguments, "--set=budgets.inference_latency_ms=9000"]).returncode == 3
    flown = Flown(tmp_path)
    check_broken(flown, nominal, Cause.MEMORY, Status.STOPPED)
    (low,), (stop,) = flown.events(Event.MEMORY_LOW), flown.events(Event.STOPPED)
    assert 0 < low["line"] <= stop["line"] < 1200
    assert (flown.ground[stop["line"] :] == NOT_RECEIVED).all()
    assert np.array_equal(flown.alerted[: stop["line"] - 1], nominal.alerted[: stop["line"] - 1])


def test_slow_inference_climbs_the_ladder_and_recovers(tmp_path, burning, bundle, nominal):
    flown = fly(burning, tmp_path, bundle, faults=["backend-slow:line=100,lines=500,ms=200"])
    check_broken(flown, nominal, Cause.INFERENCE_LATENCY, Status.DEGRADED)
    assert levels(flown, Event.DEGRADED)[:3] == [Level.NO_SCARS, Level.THIN_WINDOWS, Level.GATE_ONLY]
    assert levels(flown, Event.RECOVERED)[-1] == Level.NOMINAL
    assert np.array_equal(flown.ground[-64:], nominal.ground[-64:])
    shed = flown.ground == Ground.SHED
    first_shed = [np.argmax((shed & (nominal.ground == ground)).any(1)) for ground in (Ground.SCAR, Ground.FIRE)]
    assert 0 < first_shed[0] < first_shed[1]
    unconfirmed = [fire for fire in flown.of(*packets.FIRES) if fire["flags"] & AlertFlag.UNCONFIRMED]
    assert unconfirmed and flown.alerted[nominal.ground == Ground.FIRE].all()


def test_thinning_runs_fewer_windows(tmp_path, burning, bundles):
    slow = "backend-slow:ms=200"
    plain = fly(burning, tmp_path / "a", bundles["window"], "responses.inference_latency.action=report", faults=[slow])
    assert (
        plain.summary["exit_status"] == 3
        and not plain.events(Event.DEGRADED)
        and plain.summary["examined_fraction"] == 1
    )
    thinned = fly(burning, tmp_path / "b", bundles["window"], faults=[slow])
    lines = slice(*(event["line"] - 16 for event in thinned.events(Event.DEGRADED)[1:3]))
    assert (thinned.ground[lines] == Ground.FIRE).any() and not (thinned.ground == Ground.FAILED).any()
    assert thinned.summary["timing"]["calls"]["both"]["calls"] < plain.summary["timing"]["calls"]["both"]["calls"] / 2


def test_a_sensor_does_not_wait_but_a_file_does(tmp_path, burning, bundle, nominal):
    slow = write_costs(tmp_path / "costs.json", bundle, call_us=100, pixel_ns=300_000), "source.buffer_lines=128"
    assert fly(burning, tmp_path / "file", bundle, *slow).summary["status"] == "nominal"
    flown = fly(burning, tmp_path / "paced", bundle, *slow, PACED)
    check_broken(flown, nominal, Cause.LINE_RATE, Status.DEGRADED)
    assert Level.SKIP in levels(flown, Event.DEGRADED) and (flown.ground == Ground.SHED).all(1).any()
    assert flown.summary["budgets"]["line_rate"]["peak"] <= 128 + 64


def test_lines_that_overrun_the_input_buffer_are_lost(tmp_path, burning, bundle, nominal):
    costs = write_costs(tmp_path / "costs.json", bundle, call_us=100, pixel_ns=300_000)
    flown = fly(
        burning, tmp_path / "out", bundle, costs, PACED, "source.buffer_lines=64", "responses.line_rate.action=report"
    )
    check_broken(flown, nominal, Cause.LINE_RATE, Status.DEGRADED)
    assert (flown.ground == Ground.LOST).all(1).sum() == flown.of(packets.HOUSEKEEPING)[-1]["lines_lost"] > 600


def test_a_late_alert_breaks_its_budget_only_when_paced(tmp_path, burning, bundle, nominal):
    assert fly(burning, tmp_path / "file", bundle, "budgets.alert_latency_s=0.5").summary["exit_status"] == 0
    assert fly(burning, tmp_path / "roomy", bundle, PACED, "budgets.alert_latency_s=2").summary["exit_status"] == 0
    flown = fly(burning, tmp_path / "paced", bundle, PACED, "budgets.alert_latency_s=0.5")
    check_broken(flown, nominal, Cause.ALERT_LATENCY, Status.DEGRADED)
    assert (flown.ground == Ground.SHED).any() and flown.alerted[nominal.ground == Ground.FIRE].all()


def test_work_is_shed_to_end_within_the_window(tmp_path, burning, bundle, nominal):
    costs = write_costs(tmp_path / "costs.json", bundle, call_us=100_000)
    whole_s = fly(burning, tmp_path / "whole", bundle, costs).summary["timing"]["processing_s"]
    assert (
        fly(burning, tmp_path / "fits", bundle, costs, f"budgets.processing_window_s={whole_s * 1.3}").summary[
            "exit_status"
        ]
        == 0
    )
    flown = fly(burning, tmp_path / "out", bundle, costs, f"budgets.processing_window_s={whole_s * 0.7}")
    check_broken(flown, nominal, Cause.PROCESSING_WINDOW, Status.DEGRADED)
    assert (
        whole_s * 0.5 < flown.summary["timing"]["processing_s"] <= whole_s * 0.7 and (flown.ground == Ground.SHED).any()
    )


def test_a_window_that_cannot_be_met_stops_the_run(tmp_path, burning, bundle, nominal):
    costs = write_costs(tmp_path / "costs.json", bundle, call_us=100_000)
    flown = fly(burning, tmp_path / "out", bundle, costs, "budgets.processing_window_s=0.01")
    check_broken(flown, nominal, Cause.PROCESSING_WINDOW, Status.STOPPED)
    assert (flown.ground[200:] == NOT_RECEIVED).all()


def test_the_next_contact_shortens_the_window(tmp_path, burning, bundle):
    flown = fly(burning, tmp_path, bundle, "link.nominal_contacts={first_s: 20, duration_s: 5}")
    assert flown.summary["budgets"]["processing_window"]["allowed"] == 25


@pytest.mark.parametrize("clock", ["simulated", "real"])
def test_a_hung_backend_is_abandoned_for_gate_only_alerts(tmp_path, burning, bundle, nominal, clock):
    arguments = command(
        burning, tmp_path, bundle, "budgets.watchdog_ms=1500", faults=["backend-hang:line=300"], clock=clock
    )
    assert subprocess.run(arguments, timeout=100).returncode == 3
    flown = Flown(tmp_path)
    check_broken(flown, nominal, Cause.WATCHDOG, Status.DEGRADED)
    assert len(flown.events(Event.WORKER_ABANDONED)) == 1 and flown.alerted[nominal.ground == Ground.FIRE].all()
    assert {fire["flags"] & AlertFlag.UNCONFIRMED for fire in flown.of(*packets.FIRES) if fire["top"] > 320} == {1}


@pytest.mark.parametrize("fault", ["backend-nan", "backend-error"])
def test_no_verdict_is_never_clear(tmp_path, burning, bundle, nominal, fault):
    flown = fly(burning, tmp_path, bundle, faults=[f"{fault}:line=200,lines=200"])
    check_broken(flown, nominal, Cause.BACKEND, Status.DEGRADED)
    assert (flown.ground[200:400][nominal.ground[200:400] != Ground.CLEAR] == Ground.FAILED).all()
    assert np.array_equal(flown.ground[450:], nominal.ground[450:])


@pytest.mark.parametrize("shortage", [{"faults": ["disk-full:line=300"]}, {"sets": ["budgets.spool_mib=0.055"]}])
def test_with_no_room_the_map_goes_before_the_alerts(tmp_path, burning, bundle, nominal, shortage):
    flown = fly(burning, tmp_path, bundle, *shortage.get("sets", ()), faults=shortage.get("faults", ()))
    assert flown.summary["exit_status"] == 3 and flown.summary["budgets_broken"] == ["spool"]
    assert flown.events(Event.BUDGET_BROKEN)[0]["cause"] == Cause.SPOOL and flown.summary["packets"]["dropped"] > 0
    assert np.array_equal(flown.alerted, nominal.alerted) and (flown.ground[-16:] == NOT_RECEIVED).all()


def test_a_backlog_that_is_draining_sheds_no_more(tmp_path, burning, bundle, nominal):
    slow = "source.buffer_lines=200", "budgets.inference_latency_ms=1000", PACED
    flown = fly(burning, tmp_path, bundle, *slow, faults=["backend-slow:line=200,lines=60,ms=900"])
    assert "line_rate" in flown.summary["budgets_broken"] and Level.SKIP not in levels(flown, Event.DEGRADED)
    assert np.array_equal(flown.ground[-100:], nominal.ground[-100:])


def test_fire_is_not_shed_when_dropping_scars_is_enough(tmp_path, bundles):
    counts = landscape(2400, 60, fires=6)
    counts[NIR] //= 3
    path, costs = write_pass(tmp_path / "p", counts), write_costs(tmp_path / "c.json", bundles["window"], 100_000)
    whole = fly(path, tmp_path / "whole", bundles["window"], costs)
    window = f"budgets.processing_window_s={whole.summary['timing']['processing_s'] / 2}"
    flown = fly(path, tmp_path / "out", bundles["window"], costs, window)
    assert flown.summary["highest_level"] == "no_scars" and np.array_equal(flown.alerted, whole.alerted)
