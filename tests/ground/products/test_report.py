import base64
import html
import io
import json
import re
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from flightsw.config.loading import load_profile
from flightsw.protocol import packets
from flightsw.protocol.packets import Ground, PassFlag, Subject
from ground_tools.products.folder import decode
from ground_tools.products.report import PassSurvey, layers
from ground_tools.products.report.details import CELL, DetailCells
from ground_tools.products.report.pictures import stretch
from ground_tools.replay import replay
from tests.support.flown import tiny_bundle
from tests.support.made_passes import MadePass, write_downlinks
from tests.support.synthetic import BANDS, PROFILE, SWIR2, landscape, options, write_pass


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


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 40))
def test_details_hold_the_input_round_every_wanted_pixel(lines, width, height):
    rng = np.random.default_rng(lines)
    plane, wanted = rng.integers(1, 9999, (lines, width), np.uint16), rng.random((lines, width)) < 0.001
    cells = DetailCells(1, width)
    for top in range(0, lines, height):
        cells.add([plane[top : top + height]], wanted[top : top + height])
    rebuilt, (places, (kept,)) = np.zeros((80, 80), np.uint16), cells.finish()
    for (row, column), cell in zip(places * CELL, kept, strict=True):
        rebuilt[row : row + CELL, column : column + CELL] = cell
    rebuilt, near = rebuilt[:lines, :width], ndimage.maximum_filter(wanted, 2 * CELL + 1, mode="constant")
    assert (rebuilt == plane)[near | (rebuilt > 0)].all() and len(places) <= 9 * wanted.sum()


@pytest.mark.parametrize("overview_pixels", [3000, 10_000], ids=["shrunk", "whole"])
def test_the_gate_mask_and_the_pixels_round_a_fire_lose_nothing(tmp_path, monkeypatch, overview_pixels):
    monkeypatch.setattr(layers, "OVERVIEW_PIXELS", overview_pixels)
    counts = landscape(100, 100)
    counts[SWIR2, 49, 14] = 9000
    survey = PassSurvey(write_pass(tmp_path / "a.pass", counts), load_profile(PROFILE))
    pictures = survey.pictures(np.array([[49, 14, 49, 14, 1, 1]]))
    assert np.array_equal(picture(pictures.gate.tiles.get("0,0", pictures.gate.overview)) == 2, counts[SWIR2] == 9000)
    exact = pictures.details[-1]
    assert exact.places == [[2, 0], [2, 1], [3, 0], [3, 1]]
    for number, (row, column) in enumerate(exact.places):
        red = stretch(BANDS[SWIR2], counts[SWIR2])[counts[SWIR2, CELL * row :, CELL * column :][:CELL, :CELL]]
        assert np.array_equal(picture(exact.sheets[0])[:CELL, CELL * number :, 0][:, :CELL], red)


@pytest.mark.parametrize(
    ("trouble", "badge", "first", "scars"),
    [
        ({"until_s": 60}, "incomplete", r"(\d+) of the unit's \1 fire alerts were still on board", "not assessed"),
        ({"faults": ["packet-loss:every=4"]}, "incomplete", r"\d+ of the unit's \d+ fire alerts were lost", "at least"),
        ({"faults": ["backend-error"]}, "degraded", "Budgets broken: backend", "not assessed"),
        ({"faults": ["memory-leak:kib=1e7"]}, "stopped", r"at line \d+ of 400, on its memory .* limit of .* MiB", ""),
        ({}, "nominal", "^$", r"\d"),
    ],
)
def test_the_first_screen_says_what_is_missing(tmp_path, tmp_path_factory, trouble, badge, first, scars):
    path = write_pass(tmp_path / "a.pass", landscape(400, 60, fires=60, scars=20))
    replay(path, tmp_path, options(tiny_bundle(tmp_path_factory), **trouble))
    top = html.unescape(page_text(tmp_path)).partition("<header>")[2].partition("<main>")[0]
    assert re.findall(r'class="badge (\w+)', top) == [badge]
    assert re.search(first, "".join(re.findall(r'id="missing".*?<li>(.*?)</li>', top)))
    assert re.search(f"Burn scars</span><b>{scars}", top)
    for latency in re.findall(r"([\d,.]+) s = ([\d,.]+) on board \+ ([\d,.]+) for a contact \+ ([\d,.]+)", top):
        whole, *parts = (int(re.sub(r"\D", "", seconds)) for seconds in latency)
        assert whole == sum(parts)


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


def test_what_was_not_looked_for_is_not_reported_as_none(tmp_path):
    def cards(made):
        decode(write_downlinks(tmp_path, [made])[0], tmp_path / "out")
        found = re.findall(
            r"<div><span[^>]*>([^<]*)</span><b>([^<]*)</b><span[^>]*>([^<]*)", page_text(tmp_path / "out")
        )
        return {label: rest for label, *rest in found}

    sighted = cards(MadePass().fire(5, 5).covered(Ground.CLOUD, np.s_[50:]))
    assert sighted["Burn scars"][0] == "0" and "none is glint" in sighted["Fire alerts"][1]
    assert sighted["Examined and received"] == ["100%", "of cloud-free ground; 50.0% cloud"]
    blind = cards(MadePass(flags=PassFlag.NO_SCARS | PassFlag.NO_GLINT).covered(Ground.NO_FIRE_SEEN).fire(5, 5))
    assert blind["Burn scars"][0] == "not assessed" and "glint not assessed" in blind["Fire alerts"][1]
    assert blind["Examined and received"] == ["100%", "of valid ground; cloud not assessed"]
    overcast = cards(MadePass().covered(Ground.CLOUD))
    assert overcast["Fire incidents"][0] == overcast["Burn scars"][0] == "not assessed"


def test_the_settings_in_force_are_shown_with_any_change(tmp_path):
    made = MadePass()
    for value, origin in ((95, "profile"), (99, "command"), (99, "command")):
        made.text(
            Subject.SETTINGS, json.dumps({"model": "<b>", "thresholds": {"hot": {"value": value, "origin": origin}}})
        )
    made.add(packets.EVENT, event=packets.Event.COMMAND_APPLIED, parameter_id=zlib.crc32(b"hot"))
    decode(write_downlinks(tmp_path, [made])[0], tmp_path / "out")
    for cells in ("hot</td><td>99 (at first 95)</td><td>command", "model</td><td>&lt;b&gt;", "applied</td><td>hot"):
        assert cells in page_text(tmp_path / "out")


def page_text(folder):
    return (folder / "report.html").read_text()
