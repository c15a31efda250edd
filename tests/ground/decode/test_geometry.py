import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer

from flightsw.geolocation import microdegrees
from flightsw.protocol import packets
from ground_tools.decode.locator import find_locator
from ground_tools.decode.outlines import trace


@given(st.integers(0, 2**32), st.floats(0.05, 0.95))
def test_an_outline_is_valid_and_is_exactly_its_pixels(seed, share):
    masks = np.random.default_rng(seed).random((3, 9, 11)) < np.array([share, 0, share])[:, None, None]
    outlines = trace([np.column_stack([*np.nonzero(mask), np.ones(mask.sum(), int)]) for mask in masks])
    lines, columns = np.mgrid[:9, :11] + 0.5
    for mask, outline in zip(masks, outlines, strict=True):
        assert (outline is None) == (not mask.any())
        if outline:
            assert outline.is_valid and outline.area == mask.sum()
            assert np.array_equal(shapely.contains_xy(outline, columns, lines), mask)


@pytest.mark.parametrize("swath", [False, True], ids=["grid", "swath"])
@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32760", (30, 0, 800_000, 0, -30, 8_120_000)),
        ("EPSG:3995", (300, 20, -150_000, 20, -300, 140_000)),
        ("EPSG:4326", (0.001, 0, 179.5, 0, -0.001, 60)),
    ],
    ids=["antimeridian", "pole", "degrees past 180"],
)
def test_pixels_and_positions_agree_with_proj_both_ways(crs, transform, swath):
    def truth(lines, columns):
        x, y = np.reshape(transform, (2, 3)) @ [columns + 0.5, lines + 0.5, np.ones(len(lines))]
        longitude, latitude = Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
        return latitude, (longitude + 180) % 360 - 180

    ties = np.zeros(256, packets.TIES.item_dtype)
    ties["line"], ties["column"] = lines, columns = np.mgrid[:991:66, :991:66].reshape(2, -1)
    ties["latitude"], ties["longitude"] = map(microdegrees, truth(lines, columns))
    locator = find_locator(None, None, ties) if swath else find_locator(crs, transform, None)
    pixels = np.random.default_rng(0).uniform(0, 990, (2, 200))
    np.testing.assert_allclose(locator.pixels(*truth(*pixels)), pixels, atol=0.05)
    np.testing.assert_allclose(locator.pixels(*locator.locate(*pixels)), pixels, atol=1e-4)
    latitude, longitude = truth(*pixels)
    assert not (np.abs(np.array(locator.pixels(-latitude, longitude + 180)) - 500) < 500).all(0).any()
