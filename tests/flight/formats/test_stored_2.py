"""Files as release 0.2.0 wrote them. They are never regenerated: a new format version adds a folder beside them."""

import functools
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

from flightsw.config.loading import load_profile
from flightsw.passfile import PassReader
from flightsw.protocol import packets
from flightsw.protocol.packets import Ground
from flightsw.state.ring import Geometry
from flightsw.uplink.activation import Activation
from flightsw.uplink.staging import Staging
from flightsw.uplink.store import Store
from tests.flight.formats.test_stored import check_spool_came_down
from tests.support.synthetic import NOT_RECEIVED, Flown, fly, landscape, write_pass

STORED = Path(__file__).parents[1] / "stored" / "2"
#: The settings under which a bench unit's trace plays back.
ON_BENCH = ("source.paced=true", "link.nominal_contacts={first_s: 0, duration_s: 86400, period_s: 86400}")


def refly(out, *sets, **more):
    return fly(STORED / "scene.pass", out, STORED / "model", *sets, profile=STORED / "profile.yaml", **more)


def check_same_findings(flown, stored):
    assert Ground.FIRE in stored.ground and (flown.ground == stored.ground).all()
    assert (flown.alerted == stored.alerted).all()
    for kind in packets.FIRES:
        assert len(flown.of(kind)) == len(stored.of(kind))


def test_a_stored_downlink_has_its_tiers_its_chips_and_its_whole_map():
    stored = Flown(STORED)
    alerts, pictures = stored.summary["alerts"], {}
    assert len(stored.of(packets.FIRE)) == alerts["likely_pieces"] > 0
    assert len(stored.of(packets.POSSIBLE_FIRE)) == alerts["fire_pieces"] - alerts["likely_pieces"] > 0
    assert NOT_RECEIVED not in stored.ground and (stored.alerted == (stored.ground == Ground.FIRE)).all()
    for kind, fields, items, _ in stored.packets:
        if kind in (packets.CHIP, packets.POSSIBLE_CHIP):
            pictures.setdefault((fields["line"], fields["column"]), bytearray()).extend(items.tobytes())
    assert len(pictures) == alerts["chips"] > 0
    for place, png in pictures.items():
        assert stored.alerted[place] and png.startswith(b"\x89PNG") and b"IEND" in png
        assert zlib.decompressobj().decompress(png.partition(b"IDAT")[2])


def test_a_stored_pass_keeps_its_navigation():
    with PassReader.open(STORED / "scene.pass") as reader:
        navigation = reader.ties
        assert reader.read_counts().shape == (6, 224, 21)
    assert (navigation.ground_height_m, navigation.errors.attitude_deg) == (300, 0.1)
    assert navigation.locate(7, 3) == pytest.approx((0.00316324, 0.00401070), abs=1e-8)


def test_a_stored_spool_comes_down_whole(tmp_path):
    flown = refly(tmp_path / "out", spool=shutil.copytree(STORED / "spool", tmp_path / "spool"))
    assert flown.summary["packets"]["inherited"] > 50
    assert all(path.read_bytes() in flown.bytes for path in STORED.glob("spool/*.queue"))


def test_a_run_left_unfinished_is_flown_again_and_its_spool_comes_down_whole(tmp_path):
    again = refly(shutil.copytree(STORED / "unfinished", tmp_path / "out"))
    check_spool_came_down(STORED / "unfinished/spool", again)
    assert (again.ground == Flown(STORED).ground).all()


def test_a_stored_trace_plays_with_the_settings_that_its_unit_had(tmp_path):
    flown = refly(tmp_path, *ON_BENCH, trace=STORED / "commanded/trace.jsonl")
    check_same_findings(flown, Flown(STORED / "commanded", flown.summary))
    settings = flown.summary["settings"]
    assert flown.of(packets.MARKED_FIRE) and settings["hot_spots"] == {"rows": 2, "origin": "kept"}
    assert settings["thresholds"]["fire_confidence_percent"] == {"value": 60, "origin": "kept"}
    assert settings["thresholds"]["hot"] == {"value": 0.5, "origin": "command"}


def test_a_stored_state_folder_keeps_its_settings_its_uploads_and_its_history(tmp_path, monkeypatch):
    monkeypatch.chdir(STORED)  # where its unit was started
    store = Store(shutil.copytree(STORED / "unit", tmp_path / "unit"))
    staging = Staging(store.folder / "staging")
    activation = Activation(load_profile("profile.yaml", ["model=./model"]), store, staging)
    assert store.kept.thresholds == {"fire_confidence_percent": 60} and not store.kept.notice
    assert store.kept.contacts == ((946_684_800, 3_786_912_000, 2e6),)
    np.testing.assert_array_equal(store.kept.hot_spots.rows, [[-40, 100, 500], [0, 0.0275, 1500]])
    assert [path.name for path in staging.files()] == ["tuned.zip"]
    assert activation.payload.bundle.manifest.name == "tuned"
    activation.roll_back()
    assert activation.payload.bundle.manifest.name == "tiny"
    assert json.loads((store.folder / "kept.json").read_text())["thresholds"] == store.kept.thresholds


def test_a_trace_plays_though_its_release_judged_each_block_sooner(tmp_path, bundles, monkeypatch):
    path, trace = write_pass(tmp_path / "p", landscape(100, 40, fires=9)), tmp_path / "trace.jsonl"
    with monkeypatch.context() as earlier:
        earlier.setattr(Geometry, "of", functools.partial(Geometry.of, await_monitor=False))
        earlier.setattr("flightsw.environment.trace.FORMAT_VERSION", 2)
        earlier.setattr("flightsw.environment.trace.__version__", "0.2.0")
        recorded = fly(path, tmp_path / "real", bundles["pixel"], clock="real", trace=trace)
    assert (fly(path, tmp_path / "played", bundles["pixel"], trace=trace).ground == recorded.ground).all()
