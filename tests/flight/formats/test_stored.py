"""Files as a release wrote them. They are never regenerated: a new format version adds a folder beside them."""

import shutil
from pathlib import Path

import numpy as np

from flightsw.passfile import PassReader
from flightsw.protocol.packets import Ground
from tests.support.synthetic import NOT_RECEIVED, Flown, fly

STORED = Path(__file__).parents[1] / "stored" / "1"


def refly(out, **more):
    return fly(STORED / "scene.pass", out, STORED / "model", profile=STORED / "profile.yaml", **more)


def test_a_stored_pass_profile_bundle_and_trace_give_the_stored_downlink(tmp_path):
    with PassReader.open(STORED / "scene.pass") as reader:
        assert reader.read_counts().shape == (6, 40, 24)
    stored = Flown(STORED)
    assert {Ground.FIRE, Ground.SCAR} < set(np.unique(stored.ground))
    assert refly(tmp_path, trace=STORED / "trace.jsonl").bytes == stored.bytes


def test_a_stored_spool_comes_down_whole(tmp_path):
    flown = refly(tmp_path / "out", spool=shutil.copytree(STORED / "spool", tmp_path / "spool"))
    assert flown.summary["packets"]["inherited"] > 10 and NOT_RECEIVED not in flown.ground
    assert all(path.read_bytes() in flown.bytes for path in STORED.glob("spool/*.queue"))
