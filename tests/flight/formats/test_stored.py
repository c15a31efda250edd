"""Files as a release wrote them. They are never regenerated: a new format version adds a folder beside them."""

import contextlib
import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest

from backends.runtimes import installed, open_backend
from flightsw import api
from flightsw.base.errors import BudgetError
from flightsw.bench.outbox import Outbox
from flightsw.bundle import Bundle
from flightsw.downlink.spool_state import unsent_spans
from flightsw.inference.known_answers import check_known_answers
from flightsw.passfile import PassReader
from flightsw.protocol.packets import MARKED_FIRE, Event, Ground
from tests.support.gpu_fixtures import fake_gpu_machine
from tests.support.synthetic import NOT_RECEIVED, Flown, fly

STORED = Path(__file__).parents[1] / "stored" / "1"
REFERENCE = Path(__file__).parents[1] / "reference"
#: The settings of the run in `unfinished`, and of the same run flown to its end in `unbroken.bin` and `unbroken.json`.
JOURNALLED = (
    "journal_lines=64",
    "alerts.event_lines=32",
    "alerts.scar_peak_percent=90",
    "link.rate_bps=20000",
    "source.paced=true",
    "source.line_rate_hz=500",
    f"costs={STORED / 'costs.json'}",
)


def refly(out, *sets, scene="scene.pass", **more):
    return fly(STORED / scene, out, STORED / "model", *sets, profile=STORED / "profile.yaml", **more)


def check_same_findings(flown, stored):
    """The packets' layout has changed since, and ground that lacks its context is no longer called clear."""
    found = np.isin(stored.ground, (Ground.FIRE, Ground.SCAR))
    assert found.any() and (flown.ground[found] == stored.ground[found]).all()
    assert (flown.alerted == stored.alerted).all()
    assert (stored.ground[flown.ground == Ground.CLEAR] == Ground.CLEAR).all()
    assert ((flown.ground == NOT_RECEIVED) == (stored.ground == NOT_RECEIVED)).all()


def check_spool_came_down(spool, flown):
    unsent = [path.read_bytes()[start:end] for path, start, end, _ in unsent_spans(spool)]
    assert len(unsent) > 1 and all(queue in flown.bytes for queue in unsent)


def test_a_stored_pass_profile_bundle_and_trace_give_the_stored_findings(tmp_path):
    with PassReader.open(STORED / "scene.pass") as reader:
        assert reader.read_counts().shape == (6, 40, 24)
    stored = Flown(STORED)
    assert {Ground.FIRE, Ground.SCAR} < set(np.unique(stored.ground))
    check_same_findings(refly(tmp_path, trace=STORED / "trace.jsonl"), stored)


def test_a_stored_trace_plays_though_its_profile_no_longer_fits_the_memory_plan(tmp_path, monkeypatch):
    monkeypatch.setattr("flightsw.executive.memory_plan.HEADROOM_MIB", 1e9)
    with pytest.raises(BudgetError):
        refly(tmp_path / "anew")
    check_same_findings(refly(tmp_path / "played", trace=STORED / "trace.jsonl"), Flown(STORED))


def test_a_stored_spool_comes_down_whole(tmp_path):
    flown = refly(tmp_path / "out", spool=shutil.copytree(STORED / "spool", tmp_path / "spool"))
    assert flown.summary["packets"]["inherited"] > 10 and NOT_RECEIVED not in flown.ground
    assert all(path.read_bytes() in flown.bytes for path in STORED.glob("spool/*.queue"))


def test_a_stored_pass_keeps_its_positions_and_angles():
    with PassReader.open(STORED / "swath.pass") as reader:
        ties = reader.ties
        assert reader.read_counts().shape == (6, 288, 16) and (ties.line_step, ties.column_step) == (96, 16)
    row, column = np.mgrid[:3, :2]
    expected = {
        "latitude": 10 - 0.096 * row,
        "longitude": 20 + 0.016 * column,
        "sun_zenith": 30 + row,
        "sun_azimuth": 140 + column,
        "view_zenith": 5 + column,
        "view_azimuth": 100 + row,
    }
    assert ties.planes.keys() == expected.keys()
    for name, degrees in expected.items():
        np.testing.assert_array_equal(ties.planes[name], np.rint(degrees * 1e6))


def test_a_stored_cost_table_times_a_simulation(tmp_path):
    timing = refly(tmp_path, f"costs={STORED / 'costs.json'}").summary["timing"]
    assert timing["assessed"] and timing["source"] == "estimated"
    assert timing["calls"]["fire"] == {"calls": 2, "total_us": 4000} and timing["stages"]["gate"]["total_us"] == 95


def test_a_run_left_unfinished_is_flown_again_and_its_spool_comes_down_whole(tmp_path):
    out = shutil.copytree(STORED / "unfinished", tmp_path / "out")
    again = refly(out, *JOURNALLED, scene="swath.pass", faults=["lost-strip:line=16"])
    check_spool_came_down(STORED / "unfinished/spool", again)
    unbroken = Flown(STORED, json.loads((STORED / "unbroken.json").read_text()), "unbroken.bin")
    assert (again.ground[unbroken.ground == Ground.FIRE] == Ground.FIRE).all()
    assert NOT_RECEIVED not in again.ground and "flown again" in again.summary["notes"][-1]


def test_a_stored_trace_repeats_every_kind_of_telecommand(tmp_path):
    """It was recorded on the real clock, and holds a threshold, contacts, hot spots and an abort."""
    flown = refly(tmp_path, scene="swath.pass", trace=STORED / "commanded/trace.jsonl")
    check_same_findings(flown, Flown(STORED / "commanded", flown.summary))
    assert len(flown.events(Event.COMMAND_APPLIED)) == 3 and flown.of(MARKED_FIRE)
    assert flown.summary["stopped_by"] == "operator"


def test_a_stored_state_folder_hands_over_every_packet(tmp_path):
    """One run had ended. The unit was killed during the other, with no contact in which to send."""
    (ended,) = (path.parent for path in STORED.glob("unit/*/outcome.json"))
    (killed,) = (path.parent for path in STORED.glob("unit/*/journal.log"))
    ended_run, killed_run = (folder.name.partition("-")[2] for folder in (ended, killed))
    outbox = Outbox(shutil.copytree(STORED / "unit", tmp_path / "unit"))
    assert sorted(outbox.runs()) == sorted([ended_run, killed_run])
    for name in ("downlink.bin", "outcome.json", "summary.json", "trace.jsonl"):
        assert outbox.read(ended_run, name, 0) == (ended / name).read_bytes()

    assert "died" in json.loads(outbox.read(killed_run, "outcome.json", 0))["error"]
    assert outbox.read(killed_run, "downlink.bin", 0) == (killed / "downlink.bin").read_bytes()
    unsent, queues = outbox.read(killed_run, "spool/unsent.bin", 0), list(killed.glob("spool/*.queue"))
    assert all(path.read_bytes() in unsent for path in queues)
    assert len(unsent) == sum(path.stat().st_size for path in queues) > 0


def test_a_stored_pin_loads_its_engine(monkeypatch):
    """The pin is as the release wrote it. The engine that it names was built by the fake GPU."""
    monkeypatch.setenv("FLIGHTSW_MODELS", str(STORED / "installed"))
    bundle = Bundle.load(STORED / "onnx-model")
    (head,), (pin_path,) = bundle.heads, STORED.glob("installed/.engines/*.json")
    with fake_gpu_machine(monkeypatch), contextlib.closing(
        open_backend("tensorrt", bundle.folder / "fire.onnx", head.batch)
    ) as model:
        assert check_known_answers(bundle, head, model, "onnx") < 0.02
        about = model.describe()
    pin = json.loads(pin_path.read_text())
    assert all(about[key] == pin[key] for key in ("engine_sha256", "gpu", "layers", "fp16_layers"))


@pytest.mark.parametrize(
    "name, scene, runtime, sha256",
    [
        ("pi3-landsat", "landsat-scar", "tflite", "fe9e31d22be075e586666ed4ec0adbecee476b7290df03044737e8b4a759bbae"),
        ("xavier-mwir", "mwir", "onnx_runtime", "6dc1259ff1c025392a291e12d06e0c5edf5971533b6e517bcadb3674bc09238d"),
    ],
    ids=["pi3-landsat", "xavier-mwir"],
)
def test_a_stored_copy_of_a_built_in_profile_flies_and_keeps_its_hash(tmp_path, name, scene, runtime, sha256):
    """The copies are the output of `flightsw profiles NAME`. A trace plays only with a profile of the same hash."""
    if not installed(runtime):
        pytest.skip(f"{runtime} is not installed")
    (tmp_path / "scene.pass").write_bytes(lzma.decompress((REFERENCE / f"{scene}.pass.xz").read_bytes()))
    summary = api.run(tmp_path / "scene.pass", tmp_path / "out", api.RunOptions(STORED / f"profiles/{name}.yaml"))
    assert summary["profile"]["sha256"] == sha256
    assert summary["status"] == "nominal" and summary["pixels"]["fire"] > 0
