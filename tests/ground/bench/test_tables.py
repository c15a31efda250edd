"""A sensor's tables on a unit: uploaded, activated, kept and rolled back."""

from dataclasses import replace
from hashlib import sha256

import numpy as np
import pytest

from flightsw.base.errors import InputError
from flightsw.passfile import Frames, PassReader
from flightsw.protocol.reports import Failure
from ground_tools.decode import read_downlink
from ground_tools.simulate.passes import write_strips
from tests.ground.bench.test_operations import refused, rig  # noqa: F401
from tests.support.bench_rig import variant
from tests.support.synthetic import PROFILE


def test_tables_are_uploaded_flown_named_kept_and_rolled_back(tmp_path, rig, bundle):  # noqa: F811
    unit = rig.restart()
    np.savez(tmp_path / "dim.npz", **{"swir2.gain": np.full(32, 0.5)})
    np.savez(tmp_path / "wide.npz", **{"swir2.gain": np.ones(33)})
    np.savez(tmp_path / "wrong.npz", **{"swir2.gain": np.zeros(32)})
    assert "not sent" in refused(Failure.CORRUPT, unit.upload, tmp_path / "wrong.npz")
    fires = rig.fly()["pixels"]["fire"]

    unit.activate(unit.upload(tmp_path / "dim.npz"))
    assert rig.fly()["pixels"]["fire"] < fires
    named = {"name": "dim.npz", "sha256": sha256((tmp_path / "dim.npz").read_bytes()).hexdigest()}
    assert read_downlink(tmp_path / "run/downlink.bin")[0].settings["calibration"] == named

    unit = rig.restart()
    unit.activate(unit.upload(tmp_path / "wide.npz"))
    with pytest.raises(InputError, match="is for lines of 33 pixels"):
        rig.fly()
    assert unit.get()["calibration"].value == "dim.npz" and "rolled back" in unit.status()["notice"]

    unit.rollback()
    assert rig.fly()["pixels"]["fire"] == fires and not any((tmp_path / "state/versions").iterdir())


def test_a_profile_takes_its_tables_up_with_it_and_a_new_model_keeps_them(tmp_path, rig, bundle):  # noqa: F811
    unit = rig.restart()
    np.savez(tmp_path / "calibration.npz", **{"swir2.bad": np.arange(32) == 5})
    sensor = "{calibration: calibration.npz, band_offsets: {nir: [2.5, 0]}}"
    (tmp_path / "raw.yaml").write_text(f"extends: {PROFILE}\nmodel: {bundle}\nsensor: {sensor}")
    unit.activate(unit.upload(tmp_path / "raw.yaml"))
    unit.activate(unit.upload(variant(bundle, tmp_path / "tuned")))
    settings = rig.fly()["settings"]
    assert settings["band_offsets"] == {"nir": [2.5, 0]} and settings["model"] == "tuned"
    assert settings["calibration"]["sha256"] == sha256((tmp_path / "calibration.npz").read_bytes()).hexdigest()


def test_frames_are_fed_and_timed_by_their_lines_of_ground(tmp_path, rig):  # noqa: F811
    with PassReader.open(rig.scene) as reader:
        counts = reader.read_counts().transpose(1, 0, 2)
    frames = [counts[top : top + 16] for top in range(0, len(counts) - 15, 4)]
    header = replace(reader.header, lines=16 * len(frames), strip_lines=16, frames=Frames(16, 4), line_period_s=1e-4)
    rig.restart()
    summary = rig.fly(write_strips(tmp_path / "frames.pass", header, None, frames))
    assert summary["bench"]["line_rate_hz"] == pytest.approx(2500)
    assert summary["timing"]["sensor_s"] == pytest.approx(summary["pass"]["lines"] / 2500)
