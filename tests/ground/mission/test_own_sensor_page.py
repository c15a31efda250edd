import itertools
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
def test_the_page_runs_as_written_and_keeps_its_promise(tmp_path):
    text = PAGE.read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-euc", script], cwd=tmp_path, env=environment, check=True)

    with (
        rasterio.open(tmp_path / "trial/detections.tif") as found,
        rasterio.open(tmp_path / "trial-truth.tif") as truth,
    ):
        detected, burning = found.read(1) == 1, truth.read(1) == 1
    assert 2 * (detected & burning).sum() / (detected.sum() + burning.sum()) > 0.7
    size, one, two = (
        json.loads((tmp_path / name).read_text())
        for name in ("size.json", "one-station/mission.json", "two-stations/mission.json")
    )
    assert min(size["max_line_rate_hz"], size["boards"]["pi3"]["max_line_rate_hz"]) > 70
    text = " ".join(text.split())
    promised_s = 60 * int(re.search(r"within (\d+) minutes", text)[1])
    slowest_s = two["alert_latency_s"]["max"]
    gap_s = max(after["start_s"] - before["end_s"] for before, after in itertools.pairwise(two["timeline"]["contacts"]))
    assert f"took {slowest_s / 60:.0f} minutes" in text and f"is {gap_s / 60:.0f} minutes" in text
    assert max(slowest_s, gap_s + 60) <= promised_s < one["alert_latency_s"]["max"]
    assert not two["passes_skipped"] and one["limited_by"] == two["limited_by"] == "contacts"
