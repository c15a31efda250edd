"""Image chips show their fires, fit their budget, and go down after the alerts."""

import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flightsw.base.kernels import checked
from flightsw.pipeline.packetiser import chip_kernel
from flightsw.pipeline.packetiser.chip_picture import MAX_BYTES, picture_of
from flightsw.pipeline.packetiser.chips import ChipCutter
from flightsw.protocol import packets
from tests.support.synthetic import BANDS, SWIR2, fly, landscape, write_pass


def read_png(data):
    chunks, offset = {}, 8
    while offset < len(data):
        (size,) = struct.unpack_from(">I", data, offset)
        chunks[data[offset + 4 : offset + 8]], offset = data[offset + 8 : offset + 8 + size], offset + size + 12
    _, lines = struct.unpack_from(">II", chunks[b"IHDR"])
    indices = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(lines, -1)[:, 1:]
    return np.frombuffer(chunks[b"PLTE"], np.uint8).reshape(-1, 3)[indices].astype(int)


def chips_of(flown):
    parts = {}
    for kind, fields, items, _ in flown.packets:
        if kind in packets.CHIPS:
            parts.setdefault(fields[["line", "column", "top", "left"]].item(), []).append(items.tobytes())
    return {place: b"".join(data) for place, data in parts.items()}


@given(seed=st.integers(0, 9999), highest=st.sampled_from([1, 2, 300, 65536]), lines=st.sampled_from([1, 32]))
def test_any_picture_fits(seed, highest, lines):
    picture = picture_of(np.random.default_rng(seed).integers(0, highest, (3, lines, 32)).astype("u2"), BANDS[:3])
    assert len(picture) <= MAX_BYTES and read_png(picture).shape == (lines, 32, 3)


@pytest.mark.parametrize("block_lines", [4, 16, 64])
def test_each_fire_has_a_chip_that_shows_exactly_it(tmp_path, bundles, block_lines):
    counts = landscape(200, 90)
    for place in ((0, 0), (199, 89), np.s_[60:70, 40:43], (127, 5), (128, 80)):
        counts[SWIR2][place] = 9000
    flown = fly(
        write_pass(tmp_path / "p", counts), tmp_path / "o", bundles["pixel"], f"sensor.block_lines={block_lines}"
    )
    shown = np.zeros((200, 90), bool)
    for (_, _, top, left), data in chips_of(flown).items():
        red = read_png(data)[..., 0] == 255
        area = np.s_[top : top + red.shape[0], left : left + red.shape[1]]
        assert np.array_equal(red, counts[SWIR2][area] == 9000)
        shown[area] = True
    assert all(shown[fire["line"], fire["column"]] for fire in flown.of(*packets.FIRES))


def test_chips_keep_to_their_budget_and_follow_every_alert(tmp_path, burning, bundle):
    flown = fly(burning, tmp_path, bundle, "alerts.chip_kib=8")
    assert 6 * 1024 < sum(map(len, chips_of(flown).values())) <= 8 * 1024
    order = [kind.priority for kind, *_ in flown.packets if kind is not packets.BURST]
    assert order == sorted(order) and flown.summary["alerts"]["chips"] == len(chips_of(flown))
    assert not chips_of(fly(burning, tmp_path, bundle, "alerts.chip_kib=0"))


def test_possible_fires_cannot_use_up_the_budget(tmp_path, bundles):
    counts = landscape(1280, 200)
    counts[SWIR2, 10:1200:40, 10::40] = counts[SWIR2, 1250:1260, 50:60] = 9000
    sets = ("alerts.chip_kib=8", "alerts.likely_min_pixels=2")
    flown = fly(write_pass(tmp_path / "p", counts), tmp_path / "o", bundles["pixel"], *sets)
    assert flown.of(packets.POSSIBLE_CHIP) and {chip["line"] for chip in flown.of(packets.CHIP)} == {1250}


@given(seed=st.integers(0, 9999), levels=st.sampled_from([2, 6, 16]))
def test_the_kernel_colours_each_pixel_as_plain_rounding_does(seed, levels):
    kernel, values = checked(chip_kernel), np.random.default_rng(seed).normal(1, 1, (3, 7, 9)).astype("f4")
    values[values < 0] = np.nan
    indices, palette = np.zeros((7, 9), "u1"), np.zeros((256, 3), "u1")
    assert kernel.index_colours(values, 0.5, 2.0, levels, indices, palette) == len(np.unique(indices))
    steps = np.floor(np.clip(np.nan_to_num((values.astype(float) - 0.5) / 2), 0, 1) * (levels - 1) + 0.5)
    assert np.array_equal(palette[indices].transpose(2, 0, 1), steps * 255 // (levels - 1))
    expected = np.nanmin(values), np.nanmean(values, (1, 2)).max(), np.nanmax(values)
    assert kernel.value_range(values) == pytest.approx(expected)


def test_which_fires_get_chips_does_not_depend_on_where_memory_is_reused(tmp_path, bundles, monkeypatch):
    path = write_pass(tmp_path / "p", landscape(128, 1500, fires=4500))
    usual = chips_of(fly(path, tmp_path / "usual", bundles["pixel"]))
    cut, never_freed = ChipCutter._cutting, []
    monkeypatch.setattr(ChipCutter, "_cutting", lambda *given: never_freed.append(cut(*given)) or never_freed[-1])
    assert chips_of(fly(path, tmp_path / "other", bundles["pixel"])) == usual
