import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rasterio

PAGE = Path(__file__).parents[3] / "docs" / "own-sensor.md"


@pytest.mark.slow
def test_the_page_runs_as_written_and_ends_with_the_time_from_ignition_to_alert(tmp_path):
    text = PAGE.read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-euc", script], cwd=tmp_path, env=environment, check=True)

    for run, truth in (("run", "raw-truth.tif"), ("framed", "frames-truth.tif")):
        with rasterio.open(tmp_path / run / "detections.tif") as found, rasterio.open(tmp_path / truth) as true:
            detected, burning = found.read(1) == 1, true.read(1) == 1
        assert 2 * (detected & burning).sum() / (detected.sum() + burning.sum()) > 0.7
        assert json.loads((tmp_path / run / "summary.json").read_text())["status"] == "nominal"
    size = json.loads((tmp_path / "size.json").read_text())
    assert size["boards"]["pi3"]["max_line_rate_hz"] > 70 and size["smallest_fire_m2"]["800"] > 0
    with (tmp_path / "trade/trade.csv").open(encoding="utf-8-sig") as file:
        medians_h = [float(row["ignition_to_alert_s_p50"]) / 3600 for row in csv.DictReader(file)]
    stated_h = re.findall(r"about (\d+) hours", " ".join(text.split()).rpartition("from ignition to alert")[2])
    assert medians_h == pytest.approx(list(map(int, stated_h)), rel=0.15)
