import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from ground_tools.products.folder import decode
from tests.support.flown import burning_run, decoded, features
from tests.support.made_passes import MadePass, write_downlinks

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)


def encoded(pixels=PIXELS, kind="png", **settings):
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, kind, **settings)
    return data.getvalue()


def test_every_chip_that_the_unit_sent_is_written_and_shows_its_alerts(tmp_path_factory, tmp_path):
    (found,) = decode(burning_run(tmp_path_factory) / "downlink.bin", tmp_path, report=False)
    chips = {chip.path: chip for chip in found.chips}
    assert set(chips) == {f"chips/{path.name}" for path in (tmp_path / "chips").iterdir()}
    assert set(chips) >= {feature["properties"]["chip"] for feature in features(tmp_path)} - {None} != set()
    for alert in (alert for alert in found.alerts if alert.chip):
        chip = chips[alert.chip]
        assert Image.open(tmp_path / alert.chip).size == (chip.width, chip.height)
        assert -chip.height < chip.top - alert.top < alert.height and -chip.width < chip.left - alert.left < alert.width


def test_a_chip_serves_every_fire_within_it_and_a_long_fire_gets_that_of_its_hottest_pixel():
    made = MadePass().fire(10, 10).fire(14, 14).fire(10, 60).fire(80, 5, width=90)
    for line, column in ((10, 10), (80, 5), (80, 50)):
        made.chip(line, column, encoded())
    names = [alert.chip and alert.chip.removeprefix("chips/chip-0-1-") for alert in decoded(bytes(made)).alerts]
    assert names == ["10-10.png", None, "10-10.png", "80-5.png"]


@pytest.mark.parametrize(
    ("data", "lose"),
    [
        (encoded(), 0),
        (encoded(), 2),
        (encoded()[:-300], None),
        (encoded(kind="gif"), None),
        (encoded(np.zeros((3000, 3000), bool)), None),
        (b"<svg onload=alert(1)>", None),
    ],
    ids=["first part lost", "middle part lost", "cut short", "another format", "huge", "no picture"],
)
def test_a_bad_chip_is_left_out_and_its_alert_is_unharmed(data, lose):
    found, plain = (
        decoded(bytes(MadePass().fire(9, 9).chip(9, 9, data, lose=lose))),
        decoded(bytes(MadePass().fire(9, 9))),
    )
    assert found.chips == [] and repr(found.alerts) == repr(plain.alerts)


@given(st.integers(0, len(encoded()) - 1), st.integers(1, 255))
def test_a_damaged_chip_is_a_sound_picture_or_none(at, flip):
    data = bytearray(encoded())
    data[at] ^= flip
    found = decoded(bytes(MadePass().fire(9, 9).chip(9, 9, bytes(data))))
    assert len(found.alerts) == 1 and all(np.array(Image.open(io.BytesIO(chip.png))).size for chip in found.chips)


def test_only_a_chips_pixels_reach_the_folder_and_a_later_decode_replaces_it(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_text("note", "<script>")
    with_chip = MadePass().fire(9, 9).chip(9, 9, encoded(pnginfo=text) + b"<script>")
    first, second = write_downlinks(tmp_path, [with_chip, MadePass()])
    decode(first, tmp_path / "out", report=False)
    (path,) = (tmp_path / "out/chips").iterdir()
    assert b"<script>" not in path.read_bytes() and np.array_equal(Image.open(path), PIXELS)
    path.with_name("mine.png").touch()
    decode(second, tmp_path / "out", report=False)
    assert [each.name for each in path.parent.iterdir()] == ["mine.png"]
