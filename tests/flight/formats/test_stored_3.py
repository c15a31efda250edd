"""Files as release 0.3.0 wrote them. They are never regenerated: a new format version adds a folder beside them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from flightsw.config.calibration import Calibration
from flightsw.passfile import Frames, PassReader
from flightsw.protocol.packets import Fault
from flightsw.suspects import Remembered
from flightsw.uplink.store import Store
from tests.flight.formats.test_stored_2 import STORED as EARLIER
from tests.flight.formats.test_stored_2 import check_same_findings
from tests.support.synthetic import Flown, fly

STORED = Path(__file__).parents[1] / "stored" / "3"
#: The settings of the run in `unfinished`.
JOURNALLED = ("journal_lines=64", "alerts.event_lines=32")


def refly(out, *sets, scene="live.pass", **more):
    tables = f"sensor.calibration={STORED / 'tables.npz'}"
    return fly(STORED / scene, out, EARLIER / "model", tables, *sets, profile=EARLIER / "profile.yaml", **more)


def test_a_stored_live_pass_keeps_its_lines_and_its_streamed_navigation():
    with PassReader.open(STORED / "live.pass") as reader:
        assert sum(len(strip.counts) for strip in reader.strips()) == 200
        assert reader.ties.locate(7, 3) == pytest.approx((0.00406966, 0.0040107), abs=1e-7)


def test_stored_frames_give_the_stored_findings(tmp_path):
    with PassReader.open(STORED / "frames.pass") as reader:
        assert reader.header.frames == Frames(32, 16)
    flown = refly(tmp_path, scene="frames.pass")
    check_same_findings(flown, Flown(STORED / "frames", flown.summary))


def test_stored_tables_keep_their_bad_element():
    calibration = Calibration.read(STORED / "tables.npz")
    assert calibration.shape == (24,) and np.flatnonzero(calibration.tables["swir2"].gain == 0).tolist() == [20]


def test_a_stored_trace_gives_the_stored_findings(tmp_path):
    flown = refly(tmp_path, trace=STORED / "trace.jsonl")
    check_same_findings(flown, Flown(STORED, flown.summary))
    assert [(each["band"], each["column"]) for each in flown.summary["suspect_elements"]] == [("swir1", 9)]


def test_a_run_left_unfinished_ends_with_its_whole_map(tmp_path):
    again = refly(shutil.copytree(STORED / "unfinished", tmp_path / "out"), *JOURNALLED)
    assert (again.ground == refly(tmp_path / "unbroken", *JOURNALLED).ground).all()


def test_a_stored_state_folder_keeps_its_suspect_elements(tmp_path):
    kept = Store(shutil.copytree(STORED / "unit", tmp_path / "unit")).kept
    assert kept.suspects == (Remembered(24, "swir1", 9, 1, Fault.STUCK),) and kept.thresholds == {"hot": 0.5}
