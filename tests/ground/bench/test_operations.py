"""Operating a unit from the ground: settings that last, uploads, activation and rollback."""

import contextlib
import json
import os
from hashlib import sha256

import numpy as np
import pytest

from flightsw import telecommands
from flightsw.base.errors import InputError
from flightsw.cli.main import main as flightsw
from flightsw.protocol import packets
from flightsw.protocol.reports import Failure, RefusalError
from ground_tools.bench import RemoteUnit, fly_on_unit
from ground_tools.cli.main import main as ground
from ground_tools.decode import read_downlink
from tests.flight.uplink.fuzzing import TABLE, transfer
from tests.support.bench_rig import PATIENT, Cable, flags, serving, until, variant
from tests.support.synthetic import PROFILE, Flown, fly, landscape, options, write_pass


class Rig:
    """A unit that can be killed and started again over the same state folder."""

    def __init__(self, folder, model, scene):
        self.folder, self.model, self.scene, self._stack = folder, model, scene, contextlib.ExitStack()

    def restart(self):
        self.close()
        self.unit = RemoteUnit(self._stack.enter_context(serving(self.folder / "state", *flags(self.model))).address)
        return self.unit

    def fly(self, scene=None, **more):
        run = options(self.model, *PATIENT, **more)
        return fly_on_unit(scene or self.scene, self.folder / "run", run, self.unit.address)

    def ground(self, *arguments):
        return ground(["command", *map(str, arguments), f"--unit={self.unit.address}"])

    def active(self):
        return self.unit.get("model")["model"].value

    def close(self):
        self._stack.close()


@pytest.fixture
def rig(tmp_path, bundle, brief, monkeypatch):
    monkeypatch.setenv("FLIGHTSW_MODELS", str(tmp_path / "models"))
    with contextlib.closing(Rig(tmp_path, bundle, brief)) as rig:
        yield rig


def refused(code, action, *arguments):
    with pytest.raises(RefusalError, match=f"failure code {code:d}") as caught:
        action(*arguments)
    return str(caught.value)


def test_suspect_elements_outlast_passes_and_restarts_until_they_are_reset(tmp_path, rig, bundle, scene):
    counts = landscape(320, 96, fires=90)
    counts[5, :, 40:42] = 900
    found = rig.restart() and rig.fly(write_pass(tmp_path / "stuck.pass", counts, line_period_s=0.001))
    assert [(each["band"], each["column"]) for each in found["suspect_elements"]] == [("swir2", 40), ("swir2", 41)]
    for _ in range(2):
        assert rig.restart().get("suspect-elements")["suspect-elements"].value == 2
        later = rig.fly(scene)
        assert (later["status"], later["suspect_elements"]) == ("degraded", found["suspect_elements"])
    assert any("reset suspect-elements" in note for note in later["notes"])
    sets, trace = (*PATIENT, *later["bench"]["replay_settings"]), tmp_path / "run/trace.jsonl"
    assert fly(scene, tmp_path / "again", bundle, *sets, trace=trace).bytes == Flown(tmp_path / "run").bytes
    assert rig.fly()["status"] == "nominal", "a narrower pass is from another sensor"
    assert rig.ground("reset", "suspect-elements") == 0 and rig.restart() and rig.fly(scene)["status"] == "nominal"


def test_a_remembered_warm_element_raises_no_alert_from_the_first_line(tmp_path, rig):
    counts = landscape(320, 96)
    counts[5, :, 40] += 8000
    warm = write_pass(tmp_path / "warm.pass", counts, line_period_s=0.001)
    first, second = rig.restart() and rig.fly(warm), rig.fly(warm)
    assert second["suspect_elements"] == first["suspect_elements"] != [] and second["pixels"]["fire"] == 0
    assert not np.isin(Flown(tmp_path / "run").ground[:, 40], packets.EXAMINED).any()


def test_kept_settings_outlast_passes_and_restarts_and_play_back(tmp_path, rig, bundle, scene, capsys):
    (tmp_path / "flares.csv").write_text("latitude,longitude,radius_m\n10,20,9000\n")
    (tmp_path / "contacts.csv").write_text("start,end,rate_bps\n2020-01-01T00:00Z,2021-01-01T00:00Z,2000000\n")
    rig.restart()
    for command in (["set", "fire_confidence_percent", 99], ["hot-spots", tmp_path / "flares.csv"]):
        assert rig.ground(*command, "--keep") == 0
    rig.unit.set_contacts(tmp_path / "contacts.csv", keep=True)
    rig.unit.set("hot", 0.9)
    assert rig.unit.get("hot")["hot"].origin == "command"
    settings = rig.restart().get()
    assert [(settings[name].value, settings[name].origin) for name in ("hot", "contacts", "hot-spots")] == [
        (0.3, "profile"),
        (1, "kept"),
        (1, "kept"),
    ]
    capsys.readouterr()
    assert rig.ground("get", "fire_confidence_percent") == 0
    assert "99  kept; the profile has 50; range 1 to 100" in capsys.readouterr().out

    expected = fly(scene, tmp_path / "file", bundle, "fire_confidence_percent=99").summary["pixels"]
    for _ in range(2):
        summary = rig.fly(scene)
        assert summary["pixels"] == expected
    flown, (decoded,) = Flown(tmp_path / "run"), read_downlink(tmp_path / "run/downlink.bin")
    assert decoded.settings["thresholds"]["fire_confidence_percent"] == {"value": 99, "origin": "kept"}
    assert decoded.settings["hot_spots"] == {"rows": 1, "origin": "kept"} and flown.of(packets.MARKED_FIRE)
    assert {int(burst["rate_bps"]) for burst in flown.of(packets.BURST)} == {2_000_000}
    sets, trace = (*PATIENT, *summary["bench"]["replay_settings"]), tmp_path / "run/trace.jsonl"
    assert fly(scene, tmp_path / "again", bundle, *sets, trace=trace).bytes == flown.bytes

    rig.unit.reset("hot-spots")
    assert [name for name, each in rig.unit.get().items() if each.origin == "kept"] == [
        "fire_confidence_percent",
        "contacts",
    ]
    assert "did you mean 'hot'" in refused(Failure.UNKNOWN_NAME, rig.unit.reset, "hott")
    assert rig.ground("reset") == 0 and {each.origin for each in rig.restart().get().values()} == {"profile"}
    assert rig.fly(scene)["pixels"]["fire"] > expected["fire"]


def test_changes_reach_a_pass_in_flight_but_a_model_waits_for_the_next(tmp_path, rig, bundle, endless, background):
    unit, downlink = rig.restart(), tmp_path / "run/downlink.bin"
    flight = background(rig.fly, endless)
    try:
        until(downlink.exists)
        for change in (lambda: unit.set("hot", 1.5, keep=True), unit.reset):
            before = len(read_downlink(downlink)[0].events)
            change()
            until(lambda: len(read_downlink(downlink)[0].events) > before)  # noqa: B023
        unit.activate(unit.upload(variant(bundle, tmp_path / "tuned")))
    finally:
        rig.ground("abort")
    assert flight.result()["model"]["name"] == "tiny"
    assert [
        round(float(each["measured"]), 2) for each in Flown(tmp_path / "run").events(packets.Event.COMMAND_APPLIED)
    ] == [1.5, 0.3]
    assert rig.fly()["model"]["name"] == "tuned"


def test_upload_over_a_lossy_link_activate_fly_and_roll_back(tmp_path, rig, bundle, capsys):
    tuned = variant(bundle, tmp_path / "folder", "tuned", threshold_percent=99)
    rig.restart()
    assert rig.ground("upload", tuned, "--loss=0.2") == 0 and "100%" in capsys.readouterr().out
    assert rig.active() == "tiny" and rig.unit.status()["staged"] == ["folder.zip"]
    assert rig.ground("activate", "folder") == 0 and "known answers" in capsys.readouterr().out
    rig.unit.activate("tuned")  # by the model's own name, and again
    summary = rig.fly()
    assert (
        summary["model"]["name"] == "tuned"
        and summary["pixels"] == fly(rig.scene, tmp_path / "f", tuned).summary["pixels"]
    )
    for _ in range(2):
        assert rig.restart().status()["model"] == {**rig.unit.status()["model"], "name": "tuned", "proven": True}
    assert rig.ground("rollback") == 0 and rig.fly()["model"]["name"] == "tiny"
    refused(Failure.WRONG_STATE, rig.unit.rollback)
    assert not any((tmp_path / "state/versions").iterdir())


@pytest.mark.slow
def test_a_failed_check_changes_nothing(tmp_path, rig, bundle):
    def broken(name, change):
        folder = variant(bundle, tmp_path / name)
        manifest = json.loads((folder / "bundle.json").read_text())
        change(folder, manifest)
        manifest["sha256"] = {file: sha256((folder / file).read_bytes()).hexdigest() for file in manifest["sha256"]}
        (folder / "bundle.json").write_text(json.dumps(manifest))
        return rig.unit.upload(folder)

    def wrong_answers(folder, _):
        np.save(folder / "fire.answers.npy", np.load(folder / "fire.answers.npy") + 9)

    unit = rig.restart()
    for cause, name in {
        "known answers": broken("wrong", wrong_answers),
        "memory": broken("large", lambda _, manifest: manifest["heads"][0].update(working_set_mib=1e6)),
        "fire.tflite": broken("junk", lambda folder, _: (folder / "fire.tflite").write_bytes(b"junk" * 99)),
    }.items():
        assert cause in refused(Failure.CHECK_FAILED, unit.activate, name)
    assert "wrong.zip" in refused(Failure.UNKNOWN_NAME, unit.activate, "../state")
    assert not (tmp_path / "state/kept.json").exists() and not any((tmp_path / "state/versions").iterdir())
    assert rig.fly()["model"]["name"] == "tiny"


def test_a_bad_upload_is_refused_with_its_code_at_either_end(tmp_path, rig, bundle):
    unit, corrupt = rig.restart(), variant(bundle, tmp_path / "corrupt")
    (corrupt / "fire.tflite").write_bytes(b"other")
    (tmp_path / "run.py").write_text("print()")
    (tmp_path / "big.zip").touch()
    os.truncate(tmp_path / "big.zip", 40 << 20)
    for code, name in ((Failure.CORRUPT, "corrupt"), (Failure.BAD_FILE_NAME, "run.py"), (Failure.TOO_LARGE, "big.zip")):
        refused(code, unit.upload, tmp_path / name)
    with unit.connect() as client:
        refused(Failure.BAD_FILE_NAME, client.exchange, transfer("../a.csv", TABLE))
        refused(Failure.CORRUPT, client.exchange, transfer("a.csv", TABLE, checksum=0))
        refused(Failure.MALFORMED, client.command, telecommands.CFDP, b"\x20")
    assert not unit.status()["staged"]


@pytest.mark.slow
def test_the_unit_gives_up_a_model_by_itself_and_says_so(tmp_path, rig, bundle, capsys):
    unit = rig.restart()
    for name in ("good", "untried", "bad"):
        unit.activate(unit.upload(variant(bundle, tmp_path / name)))
        assert name != "good" or rig.fly()["status"] == "nominal"
    summary = rig.fly(faults=["backend-error"])
    assert "bad" in summary["notes"][-2] and "rolled back" in summary["notes"][-2] and rig.active() == "good"
    assert rig.fly(faults=["backend-error"])["model"]["name"] == rig.active() == "good", "a proven model stays"
    assert "rolled back" in read_downlink(tmp_path / "run/downlink.bin")[0].settings["notes"][0]

    unit.activate("bad")
    assert rig.restart().status()["notice"] is None and rig.active() == "bad"
    assert "restarted 2 times" in rig.restart().status()["notice"] and rig.active() == "good"
    assert rig.ground("ping") == 0 and "rolled back" in capsys.readouterr().err

    rig.unit.activate("bad")
    newest = max((tmp_path / "state/versions").iterdir(), key=os.path.getmtime)
    (newest / "fire.tflite").write_bytes(b"rotted")
    with pytest.raises(InputError, match="rolled back"):
        rig.fly()
    (tmp_path / "state/kept.json").write_text("{")
    assert "damaged" in rig.restart().status()["notice"] and rig.fly()["model"]["name"] == "tiny"


@pytest.mark.slow
def test_a_profile_and_a_table_go_up_as_files(tmp_path, rig, bundle):
    variant(bundle, tmp_path / "tuned")
    patient = "source: {buffer_lines: 1e7}\nbudgets: {inference_latency_ms: 60000, watchdog_ms: 120000}\n"
    (tmp_path / "dry.yaml").write_text(f"extends: {PROFILE}\nmodel: ./tuned\nthresholds: {{hot: 0.8}}\n{patient}")
    (tmp_path / "flares.csv").write_bytes(TABLE)
    unit = rig.restart()
    assert "tuned" in refused(Failure.UNKNOWN_NAME, unit.activate, unit.upload(tmp_path / "dry.yaml"))
    for name in ("tuned", "flares.csv"):
        unit.upload(tmp_path / name)
    for name in ("dry", "flares"):
        unit.activate(name)
    settings = rig.restart().get()
    assert [settings[name].value for name in ("profile", "model", "hot", "hot-spots")] == ["dry", "tuned", 0.8, 2]
    summary = rig.fly()
    sets, trace = summary["bench"]["replay_settings"], tmp_path / "run/trace.jsonl"
    again = fly(rig.scene, tmp_path / "again", tmp_path / "tuned", *sets, profile=tmp_path / "dry.yaml", trace=trace)
    assert again.bytes == Flown(tmp_path / "run").bytes
    rig.unit.rollback()
    assert rig.unit.get("hot")["hot"].value == 0.3


@pytest.mark.slow
def test_an_install_takes_effect_on_a_running_unit_and_can_be_rolled_back(tmp_path, rig, bundle):
    def install(percent):
        assert (
            flightsw(["install", str(variant(bundle, tmp_path / str(percent), "site", percent)), "--backend=tflite"])
            == 0
        )

    def threshold():
        return rig.unit.get("fire_confidence_percent")["fire_confidence_percent"].value

    install(50)
    rig.model = "site"
    rig.restart()
    install(60)
    assert threshold() == 60 and rig.fly()["settings"]["thresholds"]["fire_confidence_percent"]["value"] == 60
    rig.unit.rollback()
    assert threshold() == 50 and rig.restart() and threshold() == 50
    rig.close()
    install(70)
    assert rig.restart() and threshold() == 70 and rig.unit.status()["model"]["origin"] == "installed"


def test_an_upload_goes_on_when_its_link_comes_back(tmp_path, rig):
    path = tmp_path / "flares.csv"
    path.write_text("latitude,longitude\n" + "".join(f"{n / 1000},{n / 999}\n" for n in range(8000)))
    with Cable(rig.restart().address) as cable:
        RemoteUnit(cable.address).upload(path, progress=lambda done, total: done > total / 3 and cable.cut(0))
    assert len(cable.connections) == 2 and len(cable.carried) < 1.5 * path.stat().st_size
    assert (tmp_path / "state/staging/flares.csv").read_bytes() == path.read_bytes()


def test_an_operator_is_told_what_each_command_left_in_force(tmp_path, rig, bundle, brief, capsys):
    rig.restart()
    assert rig.ground("set", "fire_confidence", 98) == 2
    assert "fire_confidence_percent" in capsys.readouterr().err
    assert rig.ground("set", "hot", 0.5) == 0 and "for one pass" in capsys.readouterr().out
    assert rig.ground("start", brief, "--lines=900000", *flags(bundle)) == rig.ground("abort") == 0
    assert rig.ground("fetch", f"--out={tmp_path / 'runs'}") == 0
    assert ": stopped: " in capsys.readouterr().out
