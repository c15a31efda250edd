import base64
import html
import io
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from flightsw.config.loading import load_profile
from ground_tools.products.report import PassSurvey, layers
from ground_tools.replay import replay
from tests.support.flown import tiny_bundle
from tests.support.synthetic import PROFILE, SWIR2, landscape, options, write_pass

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
NAME = "</script><img src=x onerror=\"document.title='ran'\">"

#: Uses the page as a person would, and leaves what it saw in the document.
DRIVE = """<script>
const seen = { errors: [] }, pause = () => new Promise(resolve => setTimeout(resolve, 300));
window.onerror = message => seen.errors.push(message);
const press = text => [...document.querySelectorAll("button")].find(button => button.textContent === text).click();
const pixel = (canvas, x, y) => [...canvas.getContext("2d").getImageData(x, y, 1, 1).data];
const settle = async () => { for (const _ of [0, 1]) { drawMap(); await pause(); } drawMap(); };
(async () => {
  await settle();
  seen.views = [...byId("views").children].map(button => button.textContent);
  seen.rows = byId("rows").children.length;
  seen.shown = byId("shown").textContent;
  press("Pixels"); press("Pixels");
  seen.smallest = byId("rows").firstChild.children[2].textContent;
  press("Pixels");
  const row = byId("rows").firstChild;
  seen.largest = row.children[2].textContent;
  row.click();
  byId("show-markers").click();
  for (const view of seen.views) {
    press(view);
    await settle();
    seen[view] = pixel(canvas, canvas.width / 2, canvas.height / 2);
  }
  drawChip(row.firstChild, state.chosen);
  seen.chip = pixel(row.firstChild, 16, 17);
  const before = state.scale;
  canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: 300 }));
  seen.zoomedOut = state.scale < before;
  chooseNearest(...onScreen(5000));
  seen.linked = byId("rows").querySelector("[aria-selected=true]") === rows.get(5000);
  seen.title = document.title;
  seen.images = document.images.length;
  document.body.replaceChildren(element("pre", JSON.stringify(seen)));
})();
</script>"""


def picture(address):
    return np.array(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 20))
def test_a_shrunk_mask_loses_no_pixel_and_its_tiles_are_exact(monkeypatch, lines, width, height):
    monkeypatch.setattr(layers, "TILE", 16)
    monkeypatch.setattr(layers, "OVERVIEW_PIXELS", 150)
    plane = np.random.default_rng(lines).choice(3, (lines, width), p=[0.96, 0.02, 0.02]).astype(np.uint8)
    mask = layers.MaskLayer(lines, width, {1: (1, 1, 1, 255), 2: (2, 2, 2, 255)})
    for top in range(0, lines, height):
        mask.add(plane[top : top + height])
    layer, rebuilt = mask.finish(), np.zeros_like(plane)
    pooled = np.maximum.reduceat(
        np.maximum.reduceat(plane, range(0, lines, layer.step)), range(0, width, layer.step), 1
    )
    assert np.array_equal(picture(layer.overview), pooled)
    for key, tile in layer.tiles.items():
        top, left = (16 * int(part) for part in key.split(","))
        rebuilt[top : top + 16, left : left + 16] = picture(tile)
    assert layer.step == 1 or np.array_equal(rebuilt, plane)


def test_the_gate_mask_and_the_chips_show_the_input(tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "OVERVIEW_PIXELS", 3000)
    counts = landscape(100, 100)
    counts[SWIR2, 47:50, 1:4] = 9000
    pictures = PassSurvey(write_pass(tmp_path / "a.pass", counts), load_profile(PROFILE)).pictures(
        np.array([[9, 99], [48, 2]])
    )
    assert np.array_equal(picture(pictures.gate.tiles["0,0"]) == 2, counts[SWIR2] == 9000)
    red = picture(pictures.chip_sheets[0])[:32, 32:64, 0]
    assert red[15:18, 15:18].min() > 200 > red[:12].max() and red[:, :10].max() < 30


def test_the_report_tells_what_degraded_and_needs_no_network(tmp_path, tmp_path_factory):
    path = write_pass(tmp_path / "a.pass", landscape(400, 60, fires=60))
    replay(path, tmp_path, options(tiny_bundle(tmp_path_factory), faults=["backend-slow:ms=400"]))
    page = (tmp_path / "report.html").read_text()
    for expected in (
        "Budgets broken: inference latency",
        "Backlog",
        "Contact: opened at 47.5 min",
        "<td>degraded</td>",
        "<td>hot</td>",
    ):
        assert expected in page
    assert not re.search(r"""https?://|(src|href)=["'](?!data:|#)""", page)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_ten_thousand_alerts_in_chromium(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(layers, "OVERVIEW_PIXELS", 300_000)  # as for a full scene: an overview, tiles and chips
    counts = landscape(1100, 1100)
    for line, column in np.ndindex(2, 2):
        counts[SWIR2, 20 + line : 1020 : 10, 20 + column : 1020 : 10] = 9000
    counts[SWIR2, 1050:1059, 1050:1059] = 9000
    replay(write_pass(tmp_path / "a.pass", counts, name=NAME), tmp_path, options(tiny_bundle(tmp_path_factory)))
    (tmp_path / "driven.html").write_text((tmp_path / "report.html").read_text() + DRIVE)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--window-size=1400,900", "--dump-dom"]
    flags += [f"--user-data-dir={tmp_path / 'browser'}", "--virtual-time-budget=20000"]
    dom = subprocess.run(
        [CHROMIUM, *flags, (tmp_path / "driven.html").as_uri()], capture_output=True, text=True, timeout=200
    ).stdout
    seen = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", dom)[1]))
    assert seen["errors"] == [] and seen["images"] == 0 and seen["title"].startswith(NAME)
    assert seen["views"] == ["SWIR false colour", "Natural colour", "Gate mask", "Detections"]
    assert (seen["shown"], seen["smallest"], seen["largest"]) == ("10,001", "4", "81")
    assert seen["rows"] < 40 and seen["zoomedOut"] and seen["linked"]
    assert (seen["Detections"], seen["Gate mask"]) == ([255, 45, 30, 255], [255, 235, 60, 255])
    assert min(seen["SWIR false colour"][0], seen["chip"][0]) > 200 > seen["Natural colour"][0]
