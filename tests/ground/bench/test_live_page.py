import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from flightsw.passfile import PassReader
from ground_tools.decode import read_downlink

CHECKOUT = Path(__file__).parents[3]
PAGE = (CHECKOUT / "docs/live.md").read_text()
#: A busy host must not make the unit shed, so these are added to the page's `flightsw serve`.
PATIENT = "--set source.buffer_lines=1e7 --set budgets.inference_latency_ms=60000 --set budgets.watchdog_ms=120000"


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL))


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("socat")), reason="needs a C compiler and socat")
def test_the_page_goes_from_the_c_camera_to_alerts_and_loses_none_to_a_pulled_cable(tmp_path):
    (tmp_path / "deploy").symlink_to(CHECKOUT / "deploy")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = blocks("sh").replace("flightsw serve", f"flightsw serve {PATIENT}")
    with subprocess.Popen(["bash", "-euc", script], cwd=tmp_path, env=environment, start_new_session=True) as shell:
        try:
            assert shell.wait(300) == 0
        finally:
            if shell.returncode != 0:
                os.killpg(shell.pid, signal.SIGKILL)

    summary, log = json.loads((tmp_path / "unit/camera-pass/summary.json").read_text()), tmp_path / "ground.log"
    (decoded,) = read_downlink(tmp_path / "ground/downlink.bin")
    assert "has gone" in log.read_text() and "0 missing" in log.read_text() and decoded.summary["status"] == "nominal"
    assert summary["settings"]["thresholds"]["fire_confidence_percent"] == {"value": 60, "origin": "command"}
    with (tmp_path / "ground/alerts.csv").open(encoding="utf-8-sig") as file:
        alerts = list(csv.DictReader(file))
    assert sorted(int(alert["line"]) // 200 for alert in alerts) == list(range((summary["pass"]["lines"] + 99) // 200))
    for alert in alerts:  # the camera flies north from 12 S along 20 E, at 30 m a line
        place = -12.08 + int(alert["line"]) * 2.71e-4, 20 + (int(alert["column"]) - 256) * 2.76e-4
        assert (float(alert["latitude"]), float(alert["longitude"])) == pytest.approx(place, abs=0.01)


def test_the_pages_python_camera_writes_a_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python"), {})
    with PassReader.open("camera.pass") as reader:
        assert reader.read_counts().shape == (1, 800, 640)
