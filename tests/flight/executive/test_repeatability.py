"""The same bytes from a repeat, from a trace, and from a run that was killed and resumed."""

import fcntl
import os
import random
import signal
import subprocess
import sys
import time

import psutil
import pytest

from flightsw.base.errors import InputError
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.executive import journal, run_folder
from flightsw.executive.startup import run_pass
from flightsw.passfile import PassReader
from flightsw.protocol.packets import Event, Ground
from flightsw.telecommands import Abort, SetThreshold
from tests.support.synthetic import (
    NOT_RECEIVED,
    PROFILE,
    SWIR2,
    Flown,
    command,
    fly,
    landscape,
    options,
    write_costs,
    write_pass,
)

KILLS = int(os.environ.get("FLIGHTSW_KILLS", "5"))
BUSY = ("journal_lines=64", "link.rate_bps=20000", "link.nominal_contacts={first_s: 2, duration_s: 3, period_s: 5}")
TROUBLE = ["backend-slow:line=200,lines=300,ms=200", "lost-strip:line=700", "packet-reorder:every=7"]


class PowerCut(BaseException):
    pass


def wait_for(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.001)


def checkpoints_in(log):
    try:
        return log.read_bytes().count(b"identity")
    except FileNotFoundError:
        return 0


def test_a_degraded_simulation_repeats(tmp_path, burning, bundle):
    sets = (*BUSY, "source.paced=true", write_costs(tmp_path / "costs.json", bundle, 60_000))
    runs = [fly(burning, tmp_path / str(n), bundle, *sets, faults=TROUBLE, threads=n) for n in (1, 3)]
    assert runs[0].bytes == runs[1].bytes and runs[0].events(Event.DEGRADED)


def test_a_degraded_real_run_is_reproduced_from_its_trace(tmp_path, burning, bundle):
    sets, faults, trace = (
        (*BUSY, "budgets.inference_latency_ms=2"),
        ["backend-slow:line=100,lines=300,ms=3"],
        tmp_path / "t",
    )
    real = fly(burning, tmp_path / "real", bundle, *sets, faults=faults, clock="real", trace=trace)
    again = fly(burning, tmp_path / "again", bundle, *sets, faults=faults, trace=trace, threads=1)
    assert real.events(Event.DEGRADED) and again.bytes == real.bytes and again.summary["exit_status"] == 3
    with pytest.raises(InputError, match="another pass, profile"):
        fly(burning, tmp_path / "other", bundle, trace=trace)


def test_telecommands_act_and_replay_from_the_trace(tmp_path, bundles):
    counts = landscape(480, 20)
    counts[SWIR2, ::2, 5] = 6000
    path, bundle = write_pass(tmp_path / "p", counts), bundles["pixel"]
    script = iter([[]] * 9 + [[SetThreshold("hot", 0.7)]] + [[]] * 9 + [[Abort()]])
    real = options(bundle, "budgets.inference_latency_ms=9000", clock="real")
    with PassReader.open(path) as reader:
        payload = Payload.load(load_profile(PROFILE, real.sets), simulated=False)
        flown = Flown(tmp_path / "a", run_pass(reader, payload, tmp_path / "a", real, lambda: next(script, [])))
    assert flown.alerted[:144:2, 5].all() and (flown.ground[144:318] == Ground.CLEAR).all()
    assert (flown.ground[320:] == NOT_RECEIVED).all() and flown.summary["stopped_by"] == "operator"
    assert fly(path, tmp_path / "b", bundle, *real.sets[1:], trace=tmp_path / "a/trace.jsonl").bytes == flown.bytes


@pytest.mark.parametrize("name", ["segment", "window"])
@pytest.mark.parametrize("fault", ["disk-full:line=900,lines=100", "backend-hang:line=830"])
def test_a_run_resumes_from_every_checkpoint(tmp_path, monkeypatch, burning, bundles, name, fault):
    sets = (*BUSY, write_costs(tmp_path / "costs.json", bundles[name], 500))
    whole = fly(burning, tmp_path / "whole", bundles[name], *sets, faults=[*TROUBLE, fault])

    def last_write(path, checkpoint):
        journal.append_checkpoint(path, checkpoint)
        raise PowerCut

    monkeypatch.setattr(run_folder, "append_checkpoint", last_write)
    for _ in range(30):
        try:
            resumed = fly(burning, tmp_path / "cut", bundles[name], *sets, faults=[*TROUBLE, fault])
            break
        except PowerCut:
            pass
    assert resumed.summary["resumed_at_line"] > 600 and resumed.bytes == whole.bytes


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_bytes(tmp_path, burning, bundle):
    """The first kill follows a checkpoint in mid-pass, and the rest land at random. Every other one tears the files."""
    out, rng = tmp_path / "out", random.Random(3)
    arguments = command(burning, out, bundle, *BUSY, faults=TROUBLE)
    log = out / "journal.log"
    with subprocess.Popen(arguments) as process:
        wait_for(log.exists, process)
        began = time.monotonic()
    duration_s, whole, resumed_at = time.monotonic() - began, Flown(out).bytes, []
    for kill in range(KILLS):
        with subprocess.Popen(arguments) as process:
            if kill:
                wait_for(log.exists, process)
                time.sleep(rng.random() * duration_s)
            else:
                wait_for(lambda: checkpoints_in(log) >= 8, process)
            process.kill()
        if kill % 2 and log.exists():
            os.truncate(log, max(log.stat().st_size - rng.randrange(3000), 0))
            for path in (out / "downlink.bin", *out.glob("spool/*.queue")):
                path.write_bytes(path.read_bytes() + b"\x08\x64torn")
        resumed = fly(burning, out, bundle, *BUSY, faults=TROUBLE)
        resumed_at.append(resumed.summary["resumed_at_line"])
        assert resumed.bytes == whole and not log.exists()
    assert any(resumed_at), "no run resumed past its first line"


def test_another_runs_journal_is_not_resumed(tmp_path, monkeypatch, burning, bundle):
    def cut(*_):
        raise PowerCut

    with monkeypatch.context() as patch, pytest.raises(PowerCut):
        patch.setattr(run_folder, "write_durably", cut)
        fly(burning, tmp_path / "out", bundle, *BUSY)
    other = fly(burning, tmp_path / "out", bundle)
    assert other.summary["resumed_at_line"] is None and other.bytes == fly(burning, tmp_path / "fresh", bundle).bytes


def test_sigterm_flushes_and_stops(tmp_path, burning, bundle):
    with subprocess.Popen(
        command(burning, tmp_path, bundle, "source.paced=true", "journal_lines=64", clock="real")
    ) as process:
        log = tmp_path / "journal.log"
        wait_for(lambda: checkpoints_in(log) > 1, process)
        process.send_signal(signal.SIGTERM)
    flown = Flown(tmp_path)
    assert (flown.summary["status"], flown.summary["stopped_by"]) == ("stopped", "operator")
    assert (
        flown.alerted[:64].any()
        and (flown.ground[-1] == NOT_RECEIVED).all()
        and flown.summary["packets"]["queued"] == 0
    )


def test_a_new_run_replaces_the_old_ones_files_and_never_a_users(tmp_path, burning, bundle):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="not from an earlier run"):
        fly(burning, tmp_path, bundle)
    (tmp_path / "report.html").rename(tmp_path / "notes.html")
    fly(burning, tmp_path, bundle)
    (tmp_path / "alerts.csv").write_text("of the first run")
    fly(burning, tmp_path, bundle)
    assert (tmp_path / "notes.html").read_text() == "mine" and not (tmp_path / "alerts.csv").exists()


def test_killing_the_caller_of_the_api_frees_the_run_folder(tmp_path, burning, bundle):
    paced = options(bundle, "source.paced=true", "source.line_rate_hz=5", profile=str(PROFILE), clock="real")
    code = f"from flightsw.api import *; run({str(burning)!r}, {str(tmp_path)!r}, {paced!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as caller:
        wait_for((tmp_path / "journal.log").exists, caller)
        (child,) = psutil.Process(caller.pid).children()
        caller.kill()
    descriptor = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    os.close(descriptor)
    assert not (tmp_path / "summary.json").exists(), f"process {child.pid} flew on alone"
