"""A unit with its own camera and radio, and the ground at the other end of a serial cable."""

import os
import random
import time

import numpy as np
import pytest

from flightsw import telecommands
from flightsw.api import Camera, InputError, RunOptions
from flightsw.protocol import kiss
from flightsw.protocol.reports import Failure
from ground_tools.bench import RemoteUnit, fly_on_unit
from ground_tools.cli.main import main
from ground_tools.decode import read_downlink
from ground_tools.mission_control.radio import GroundPort
from ground_tools.products.follow import follow_radio
from ground_tools.qualify import QualifyOptions, qualify
from tests.support.bench_rig import PATIENT, flags, serving, until, variant
from tests.support.synthetic import BANDS, PROFILE, landscape, options
from tests.support.wire import Wire

SETS = ("link.rate_bps=20000000", "design_load.width=96")


@pytest.fixture(scope="module")
def craft(tmp_path_factory, bundle):
    folder = tmp_path_factory.mktemp("craft")
    with Wire(folder) as wire:
        arguments = *flags(bundle, *SETS), f"--camera={folder}/camera", f"--radio={wire.unit.radio}"
        with serving(folder / "state", *arguments) as unit:
            unit.wire, unit.radio, unit.camera = wire, wire.ground.radio, folder / "camera"
            yield unit


@pytest.fixture(autouse=True)
def own_log(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def film(to, seed, lines=100, **more):
    with Camera(to, 48, BANDS, 0.001, name=f"take {seed}") as camera:
        camera.write(landscape(lines, 48, seed, fires=20).transpose(1, 0, 2))
        camera.close(**more)


def passes_in(path, count):
    found = read_downlink(path) if path.exists() else []
    return found if len(found) == count and all(each.summary and not each.missing_packets for each in found) else None


def test_pass_after_pass_comes_down_and_a_command_meanwhile_loses_none_of_it(tmp_path, craft):
    with craft.camera.open("wb") as pipe:
        pipe.write(b"not a pass, which must not harm the next")
    with RemoteUnit(craft.radio).connect() as client:
        until(lambda: not RemoteUnit(craft.address).status()["flying"])
        film(craft.camera, 1, whole=False)
        time.sleep(0.1)
        with craft.camera.open("wb") as pipe:
            film(pipe, 2)
            film(pipe, 3)
        until(lambda: client.command(telecommands.PING) and client.kept_packets > 60)
        until(lambda: client.command(telecommands.PING) and not RemoteUnit(craft.address).status()["flying"])
    follow_radio(craft.radio, tmp_path / "out", lambda _: None, idle_s=1)
    found = passes_in(tmp_path / "out/downlink.bin", 3)
    assert {each.name: each.summary["status"] for each in found} == {
        "take 1": "stopped",
        "take 2": "nominal",
        "take 3": "nominal",
    }
    assert all(each.map.lines == 100 and (each.detections == 1).any() for each in found)
    assert not next((tmp_path / "state").rglob("heard.kiss")).stat().st_size


def test_a_replayed_or_altered_command_is_refused_and_so_is_another_key(tmp_path, craft):
    unit = RemoteUnit(craft.radio)
    unit.set("hot", 0.5, keep=True)
    keep = kiss.Deframer().take(bytes(craft.wire.up))[-1]
    unit.reset()
    with unit.connect() as client, GroundPort(craft.radio, follow=None) as stranger:
        for frame, code in ((keep, Failure.REPLAYED), (keep[:-17] + b"\xff" + keep[-16:], Failure.UNAUTHENTICATED)):
            stranger.send(frame)
            assert until(client.unasked)[0].fields["failure_code"] == code
    assert unit.get("hot")["hot"].origin == "profile"
    (tmp_path / "key").write_text(os.urandom(32).hex())
    with pytest.raises(InputError, match="another key"):
        RemoteUnit(craft.radio, tmp_path / "key").rollback()


def test_a_bundle_and_a_table_go_up_through_noise_and_loss(tmp_path, craft, bundle, capsys):
    rng = random.Random(1)
    (tmp_path / "flares.csv").write_text("latitude,longitude\n" + "".join(f"{n / 9},0\n" for n in range(40)))
    assert main(["command", "hot-spots", str(tmp_path / "flares.csv"), "--radio", craft.radio]) == 0
    craft.wire.spoil = lambda data, upward: (
        data[: -99 * (upward and len(data) > 999) or None] + b"\xc0" * (data[-1] == 0xC0 and rng.random() < 0.5)
    )
    try:
        assert main(["command", "upload", str(variant(bundle, tmp_path / "tuned")), "--radio", craft.radio]) == 0
    finally:
        craft.wire.spoil = lambda data, _: data
    for action in (["activate", "tuned"], ["rollback"]):
        assert main(["command", *action, "--radio", craft.radio]) == 0
    assert "flies model tuned" in capsys.readouterr().out and RemoteUnit(craft.radio).get()["hot-spots"].value == 40
    RemoteUnit(craft.radio).reset()
    assert main(["command", "status", "--radio", craft.radio]) == 2


@pytest.mark.slow
def test_qualify_times_alerts_at_the_far_end(tmp_path, craft, bundle, scene):
    """The cable holds each piece back, which only the far end can see."""
    run = RunOptions(PROFILE, sets=[f"model={bundle}", *PATIENT, *SETS])
    craft.wire.spoil = lambda data, _: time.sleep(0.3) or data
    try:
        result = qualify(scene, tmp_path / "q", QualifyOptions(run, craft.address, duration_s=0.3, radio=craft.radio))
    finally:
        craft.wire.spoil = lambda data, _: data
    latency, missing, _ = result["checks"]["link"]
    assert "far end" in latency["detail"] and latency["measured"] > 0.3 and missing["measured"] == 0


def test_with_no_radio_a_cameras_packets_wait_in_one_spool_for_a_contact(tmp_path, bundle, brief):
    (tmp_path / "past.csv").write_text("start,end\n2020-01-01T00:00:00Z,2020-01-01T00:10:00Z\n")
    state, arguments = tmp_path / "unit", (*flags(bundle), f"--camera={tmp_path}/camera")
    with serving(state, *arguments) as unit:
        RemoteUnit(unit.address).set_contacts(tmp_path / "past.csv", keep=True)
        film(tmp_path / "camera", 1)
        until((state / "camera-pass/summary.json").exists)
        unit.terminate()
        assert unit.wait() == 0
    with serving(state, *arguments) as unit:
        waiting = RemoteUnit(unit.address).status()["spool"]["alerts"]
        replay = ["replay", str(brief), f"--out={tmp_path}/run", f"--unit={unit.address}", *flags(bundle)]
        assert main(replay) == 0 and (tmp_path / "run/report.html").exists()
        assert fly_on_unit(brief, tmp_path / "run", options(bundle, *PATIENT), unit.address)["alerts"]["unsent"]
        film(tmp_path / "camera", 2)
        until(lambda: RemoteUnit(unit.address).status()["spool"]["alerts"] > waiting > 0)
        assert not (state / "downlink.bin").stat().st_size
        RemoteUnit(unit.address).reset("contacts")
        assert all(np.any(each.detections == 1) for each in until(lambda: passes_in(state / "downlink.bin", 2)))
