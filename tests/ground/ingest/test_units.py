"""Input in the wrong unit, order or nodata gives the right values or a refusal that names the cause."""

import numpy as np
import pytest

from flightsw.bands import brightness_temperature_k
from flightsw.base.errors import InputError
from ground_tools.ingest import IngestOptions, load_scene
from tests.support.input_files import NAME, OPTICAL, PLACE, SHAPE, landscape, read, write_landsat, write_tiff
from tests.support.thermal_files import as_radiance, ground_k, write_viirs

COLOURS = {
    "forest": (0.02, 0.04, 0.025, 0.33, 0.15, 0.06),
    "hazy fields": (0.10, 0.09, 0.07, 0.27, 0.20, 0.11),
    "dry grass": (0.07, 0.10, 0.15, 0.26, 0.32, 0.22),
}
DESERT = (0.16, 0.23, 0.33, 0.41, 0.54, 0.47)
any_ground = pytest.mark.parametrize("colour", COLOURS.values(), ids=COLOURS)


def counts_tiff(folder, reflectance, added=0):
    return write_tiff(folder / "a.tif", np.rint(reflectance * 1e4 + added).astype(np.uint16), OPTICAL)


def values(path, **options):
    return np.stack(list(load_scene(path, IngestOptions(**options)).values.values()))


@any_ground
def test_an_offset_must_be_taken_off_exactly_once(tmp_path, colour):
    truth = landscape(colour=colour)
    with pytest.raises(InputError, match=r"--offset -0\.1"):
        read(counts_tiff(tmp_path, truth, 1000), scale=1e-4)
    assert np.allclose(values(tmp_path / "a.tif", scale=1e-4, offset=-0.1), truth, atol=1e-4)
    if colour != COLOURS["dry grass"]:  # which is too bright to tell
        with pytest.raises(InputError, match="taken off twice"):
            read(counts_tiff(tmp_path, truth), scale=1e-4, offset=-0.1)
    assert np.allclose(values(counts_tiff(tmp_path, truth), scale=1e-4), truth, atol=1e-4)


@pytest.mark.parametrize(("shift", "cause"), [(0.1, "may hold an offset"), (-0.1, "taken off twice")])
def test_floats_with_a_wrong_offset_are_refused_and_can_be_mended(tmp_path, shift, cause):
    truth = landscape(colour=COLOURS["forest"])
    path = write_tiff(tmp_path / "a.tif", truth + np.float32(shift), OPTICAL)
    with pytest.raises(InputError, match=cause):
        read(path)
    assert np.allclose(values(path, offset=-shift), truth, atol=1e-4)


def test_a_bright_desert_needs_its_offset_stated_only_as_counts(tmp_path):
    truth = landscape(colour=DESERT)
    with pytest.raises(InputError, match="--offset 0 if"):
        read(counts_tiff(tmp_path, truth), scale=1e-4)
    assert np.allclose(values(tmp_path / "a.tif", scale=1e-4, offset=0), truth, atol=1e-4)
    assert np.allclose(values(write_tiff(tmp_path / "b.tif", truth, OPTICAL)), truth, atol=1e-4)


@any_ground
@pytest.mark.parametrize("scale", [1e-4, 1e-2, 0.1, 10, 100])
def test_reflectance_that_is_scaled_again_is_refused(tmp_path, colour, scale):
    with pytest.raises(InputError, match="scale"):
        read(write_tiff(tmp_path / "a.tif", landscape(colour=colour), OPTICAL), scale=scale, offset=0)


@pytest.mark.parametrize("colour", [*COLOURS.values(), DESERT])
def test_swapped_swir_bands_are_refused_unless_the_user_insists(tmp_path, colour):
    path = write_tiff(tmp_path / "a.tif", landscape(colour=colour)[[0, 1, 2, 3, 5, 4]], OPTICAL)
    with pytest.raises(InputError, match="swir2 than in swir1"):
        read(path)
    assert read(path, unchecked=True)[1].all()


@pytest.mark.parametrize("order", [(0, 1, 3, 2, 4, 5), (0, 1, 2, 5, 4, 3), (5, 4, 3, 2, 1, 0)])
def test_other_wrong_orders_are_refused(tmp_path, order):
    with pytest.raises(InputError, match="swapped"):
        read(
            write_tiff(tmp_path / "a.tif", landscape(colour=(0.04, 0.06, 0.04, 0.33, 0.17, 0.08))[list(order)], OPTICAL)
        )


def test_swapped_landsat_counts_are_refused(tmp_path):
    counts = np.rint((landscape() * np.sin(np.radians(50)) + 0.1) / 2e-5).astype(np.uint16)
    path = write_tiff(tmp_path / "a.tif", counts)
    assert read(path, bands=OPTICAL, sun_elevation_deg=50)[1].all()
    with pytest.raises(InputError, match="swapped"):
        read(path, bands=(*OPTICAL[:4], "swir2", "swir1"), sun_elevation_deg=50)


@pytest.mark.parametrize(
    "colour",
    [
        (0.05, 0.05, 0.06, 0.09, 0.14, 0.17),  # a fresh scar
        (0.08, 0.08, 0.08, 0.28, 0.60, 1.10),  # fire
        (0.95, 0.93, 0.92, 0.82, 0.06, 0.07),  # ice
        (0.03, 0.02, 0.005, 0.001, 0.0005, 0.001),  # sea
        (0.60, 0.60, 0.60, 0.65, 0.50, 0.38),  # cloud
    ],
)
def test_a_scene_that_is_all_one_odd_thing_is_taken(tmp_path, colour):
    assert read(write_tiff(tmp_path / "a.tif", landscape(colour=colour), OPTICAL))[1].all()


@pytest.mark.parametrize(("by_day_k", "fire"), [(0, True), (8, False), (15, True)])
def test_swapped_thermal_bands_are_refused(tmp_path, by_day_k, fire):
    t4, t11 = ground_k()
    t4 += by_day_k
    t4[40:44, 40:44] += 45 * fire
    assert read(write_tiff(tmp_path / "a.tif", [t4, t11], ["t4", "t11"]))[1].all()
    with pytest.raises(InputError, match="swapped"):
        read(tmp_path / "a.tif", bands=("t11", "t4"))


def test_fog_at_night_is_not_a_swap(tmp_path):
    t4, t11 = ground_k(level_k=278)
    assert read(write_tiff(tmp_path / "a.tif", [t4 - 7, t11], ["t4", "t11"]))[1].all()


def borders(shape):
    lines, columns = np.indices(shape)
    return [(lines < 5) | (columns >= shape[1] - 7), columns + lines < 25, columns < 0.6 * shape[1] + lines / 8]


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [*(("float32", number) for number in (-9999, -999, 0, 65535)), ("int16", -32768), ("uint16", 65535), ("uint16", 0)],
)
def test_an_undeclared_mwir_border_changes_nothing_else(tmp_path, dtype, nodata):
    image = ground_k()[0] ** 4 / (3e6 if dtype != "float32" else 2e10)
    image[60:63, 85:88] *= 5
    image = image.astype(dtype)
    for border in borders(image.shape):
        tagged = np.where(border, nodata, image).astype(dtype)
        expected = read(write_tiff(tmp_path / "a.tif", tagged, ["mwir"], nodata=nodata))[1]
        assert np.array_equal(read(write_tiff(tmp_path / "b.tif", tagged, ["mwir"]))[1], expected)
        assert np.array_equal(expected[0] == 0, border)


def test_a_saturated_mwir_fire_is_no_border(tmp_path):
    image = (ground_k()[0] ** 4 / 3e6).astype(np.uint16)
    image[39:61, 39:61] = image[:21, :21] = 30_000
    image[40:60, 40:60] = image[:20, :20] = image[:, 90:] = 65535
    counts = read(write_tiff(tmp_path / "a.tif", image, ["mwir"]))[1][0]
    assert np.array_equal(counts[:, :90], image[:, :90]) and not counts[:, 90:].any()


@pytest.mark.parametrize("night", [False, True])
@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("float32", -9999), ("float32", 65535), ("float32", 9999), ("uint16", 65535), ("int16", 32767), ("int16", -9999)],
)
def test_an_undeclared_optical_border_is_fill(tmp_path, dtype, nodata, night):
    scale = 1 if dtype == "float32" else 1e-4
    stored = landscape() * (0.01 if night else 1) / scale
    options = {"scale": None if scale == 1 else scale, "sun_elevation_deg": -20 if night else None}
    for border in borders(stored.shape[1:]):
        path = write_tiff(tmp_path / "a.tif", np.where(border, nodata, stored).astype(dtype), OPTICAL)
        assert np.array_equal(read(path, **options)[1] == 0, np.broadcast_to(border, stored.shape))


def test_65535_is_saturation_in_swir_alone_unless_it_joins_the_border(tmp_path):
    counts = np.rint(landscape() * 1e4).astype(np.uint16)
    counts[:, :, :10] = counts[5, :, :12] = counts[4:, 50:55, 50:55] = counts[5, :3, 90:] = 65535
    result = read(write_tiff(tmp_path / "a.tif", counts, OPTICAL), scale=1e-4)[1]
    assert not result[5, :, :12].any() and np.array_equal(result[:, :, 12:], counts[:, :, 12:])


def test_night_must_be_declared(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.random.default_rng(0).normal(0, 3e-4, (6, 64, 64)), OPTICAL)
    with pytest.raises(InputError, match="night scene give --sun-elevation"):
        read(path)
    assert read(path, sun_elevation_deg=-20)[0].header.night


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_picture_is_not_kelvin(tmp_path, dtype):
    t4, t11 = (np.clip(np.rint((296 - kelvin) * 30), 0, 255).astype(dtype) for kelvin in ground_k())
    with pytest.raises(InputError, match="8-bit picture"):
        read(write_viirs(tmp_path / "viirs", t4))
    with pytest.raises(InputError, match="8-bit picture"):
        read(write_tiff(tmp_path / "a.tif", [t4, t11], ["t4", "t11"]))


@pytest.mark.parametrize(
    "convert",
    [lambda k: k - 273.15, lambda k: k - 289, lambda k: k * 100, lambda k: (k - k.min()) / np.ptp(k)],
    ids=["Celsius", "cold Celsius", "hundredths", "stretched"],
)
def test_viirs_in_another_unit_is_refused(tmp_path, convert):
    with pytest.raises(InputError, match="neither kelvin nor"):
        read(write_viirs(tmp_path, convert(ground_k()[0])))


def test_viirs_radiance_gives_what_kelvin_does(tmp_path):
    t4, t11 = ground_k()
    t4[5, 5], t4[:, :3], t11[:, :3] = 350, np.nan, np.nan
    kelvin = load_scene(write_viirs(tmp_path / "k", t4, t11))
    radiance = load_scene(write_viirs(tmp_path / "l", *np.nan_to_num(as_radiance(t4, t11), nan=-9999)))
    assert list(kelvin.values) == ["mwir", "t4", "t11"] and kelvin.header["start_time_s"] == 1_628_500_800
    assert kelvin.header == radiance.header
    for role, plane in kelvin.values.items():
        assert np.allclose(radiance.values[role], plane, 1e-3, 0, equal_nan=True)


def test_one_band_in_kelvin_keeps_its_temperatures(tmp_path):
    t4 = ground_k()[0]
    path = write_tiff(tmp_path / "a.tif", t4)
    scene = load_scene(path, IngestOptions(bands=("t4",)))
    assert np.allclose(scene.values["t4"], t4, atol=0.011)
    assert np.allclose(brightness_temperature_k(scene.values["mwir"], scene.band("mwir").wavelength_um), t4, atol=0.2)
    assert "name it t4" in read(path, bands=("mwir",))[0].notes[0]


def test_landsat_saturation_flags_are_applied(tmp_path):
    plain = read(write_landsat(tmp_path / "scene"))[1]
    flags = np.zeros(SHAPE, np.uint16)
    flags[3, 3], flags[4, 4], flags[10, 10], flags[6, 6] = 1 << 6, 1 << 5, 1 << 6, 1 << 11
    write_tiff(tmp_path / f"scene/{NAME}_QA_RADSAT.TIF", flags, **PLACE)
    plain[5, 3, 3] = plain[4, 4, 4] = plain[5, 10, 10] = 65535
    plain[:, 6, 6] = 0
    assert np.array_equal(read(tmp_path / "scene")[1], plain)
