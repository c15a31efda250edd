import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.transform import xy

from flightsw.base.errors import InputError
from ground_tools.ingest import IngestOptions, load_scene
from ground_tools.ingest.ties import MAX_TIE_BYTES, place_grid, sun_at
from tests.support.input_files import OPTICAL, PLACE, SHAPE, distance_m, read, write_tiff


@pytest.fixture
def reflectance():
    return np.random.default_rng(0).uniform(0.06, 0.4, (6, *SHAPE)).astype(np.float32)


def stacked(scene):
    return np.stack([scene.values[role] for role in OPTICAL])


def test_bands_are_named_by_description_in_any_order(tmp_path, reflectance):
    planes = [*reflectance[::-1], np.full(SHAPE, 301.5, np.float32), reflectance[0]]
    scene = load_scene(write_tiff(tmp_path / "a.tif", planes, [*map(str.upper, OPTICAL[::-1]), "tir", "ndvi"]))
    assert np.allclose(stacked(scene), reflectance, atol=6e-5) and np.allclose(scene.values["tir"], 301.5)
    assert scene.ties is None and scene.header["start_time_s"] is None and scene.header["pixel_size_m"] is None


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
def test_scale_tags_nodata_and_masks_are_honoured(tmp_path, reflectance, dtype):
    stored = np.rint(reflectance * 1e4 + 1000).astype(dtype)
    stored[:, 0] = 9999
    mask = np.ones(SHAPE, bool)
    mask[1] = False
    values = stacked(load_scene(write_tiff(tmp_path / "a.tif", stored, OPTICAL, 1e-4, -0.1, mask, nodata=9999)))
    assert np.isnan(values[:, :2]).all() and np.allclose(values[:, 2:], reflectance[:, 2:], atol=1.1e-4)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("sun_deg", [None, 50])
def test_reflectance_times_10000_is_refused_with_the_cure(tmp_path, reflectance, dtype, sun_deg):
    path = write_tiff(tmp_path / "a.tif", np.rint(reflectance * 1e4).astype(dtype), OPTICAL)
    with pytest.raises(InputError, match="--scale"):
        read(path, sun_elevation_deg=sun_deg)
    assert np.allclose(stacked(load_scene(path, IngestOptions(scale=1e-4))), reflectance, atol=1.1e-4)


@pytest.mark.parametrize("fold", [np.nan, 0.0, -0.1 / np.sin(np.radians(47)), -0.2])
def test_a_fold_in_reflectance_reaches_flight_as_count_0(tmp_path, reflectance, fold):
    reflectance[5, 3, 3] = reflectance[4, 4, 4] = fold
    reflectance[3:, 9, 9] = 0.01, 0, 0  # dark water, clipped at zero
    counts = read(write_tiff(tmp_path / "a.tif", reflectance, OPTICAL))[1]
    assert np.argwhere(counts == 0).tolist() == [[4, 4, 4], [5, 3, 3]]


def test_an_undeclared_border_of_zeros_is_fill(tmp_path, reflectance):
    reflectance[:, :30] = 0
    counts = read(write_tiff(tmp_path / "a.tif", reflectance, OPTICAL))[1]
    assert not counts[:, :30].any() and counts[:, 30:].all()


@pytest.mark.parametrize(
    ("bands", "cause"),
    [
        ("", "give --bands"),
        ("blue green", "names 2 bands"),
        ("blue green red nir swir1 swir", "missing swir2"),
        ("blue green red nir swir1 swri2", "did you mean 'swir2'"),
        ("blue green red nir tir swir2", "cannot be tir in kelvin"),
    ],
)
def test_wrong_bands_are_refused(tmp_path, reflectance, bands, cause):
    with pytest.raises(InputError, match=cause):
        read(write_tiff(tmp_path / "a.tif", reflectance), bands=tuple(bands.split()))


def test_a_profiles_roles_decide_what_is_required(tmp_path, reflectance):
    path = write_tiff(tmp_path / "a.tif", reflectance[:2], ["nir", "swir2"])
    assert read(path, roles=("nir", "swir2"), optional_roles=("red",))[0].header.roles == ("nir", "swir2")
    with pytest.raises(InputError, match="missing mwir, which the profile needs"):
        read(path, roles=("mwir",))


def mwir_image():
    image = np.random.default_rng(1).normal(0.5, 0.01, SHAPE)
    image[5, 5] = 20
    return image


@given(gain=st.floats(1e-6, 1e6), offset=st.floats(-1e3, 1e3))
def test_mwir_counts_do_not_depend_on_gain_or_offset(tmp_path, gain, offset):
    plain = read(write_tiff(tmp_path / "a.tif", mwir_image(), ["mwir"]))[1]
    scaled = read(write_tiff(tmp_path / "b.tif", gain * (mwir_image() + offset), ["mwir"]))[1]
    assert np.abs(plain.astype(int) - scaled).max() <= 1 and plain.min() == 1


def test_a_wild_mwir_pixel_clips_and_the_background_keeps_its_noise(tmp_path):
    image = mwir_image()
    image[0, :2] = 1e9, -1e9
    values = load_scene(write_tiff(tmp_path / "a.tif", image, ["mwir"])).values["mwir"]
    assert np.abs(values - image)[1:].max() < 0.004 and values[0, 0] > 20


@pytest.mark.parametrize(("dtype", "settings", "top"), [("uint8", {}, 255), ("uint16", {"nbits": 12}, 4095)])
def test_mwir_0_is_a_reading_and_full_scale_is_saturated(tmp_path, dtype, settings, top):
    image = np.arange(1200).reshape(SHAPE).astype(dtype)
    image[-1, -1] = top
    product, counts = read(write_tiff(tmp_path / "a.tif", image, **settings), roles=("mwir",))
    (band,) = product.header.bands
    assert np.array_equal(band.values(counts[0]), image) and counts[0, -1, -1] == band.saturation


@pytest.mark.parametrize(
    ("crs", "transform", "pixel_m"),
    [
        ("EPSG:32621", tuple(PLACE["transform"]), 30),
        ("EPSG:32660", (30, 0, 600_000, 0, -30, 7_000_000), 30),  # across the antimeridian
        ("EPSG:3031", (30, 0, -110_000, 0, -30, 110_000), 30),  # over the pole
        ("EPSG:4326", (0.005, 0, 170, 0, -0.005, 60), 390),
        ("EPSG:3857", (100, 10, 0, 10, -100, 9_000_000), 50),
    ],
)
def test_ties_are_small_and_good_to_a_quarter_pixel(crs, transform, pixel_m):
    placed = place_grid((7801, 7601), crs, transform, sun_at(1.6e9))
    lines, columns = np.random.default_rng(0).integers(0, (7801, 7601), (20_000, 2)).T
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    true = to_degrees.transform(*xy(Affine(*transform[:6]), lines, columns))[::-1]
    assert distance_m(placed.ties.locate(lines, columns), true).max() < pixel_m / 4
    assert placed.facts["pixel_size_m"] == pytest.approx(pixel_m, rel=0.25) and not placed.notes
    assert sum(plane.nbytes for plane in placed.ties.planes.values()) < MAX_TIE_BYTES / 2


def test_control_points_place_a_swath_across_the_antimeridian(tmp_path, reflectance):
    corners = [(row, column) for row in (0, 40) for column in (0, 30)]
    points = [GroundControlPoint(r, c, (c / 100 - 0.1) % 360 - 180, 10 - r / 100) for r, c in corners]
    product = read(write_tiff(tmp_path / "a.tif", reflectance, OPTICAL, gcps=points, crs="EPSG:4326"))[0]
    assert product.header.crs is None and distance_m(product.ties.locate(19.5, 14.5), (9.8, -179.95)) < 50
