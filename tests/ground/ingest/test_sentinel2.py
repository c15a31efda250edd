import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from flightsw.base.errors import InputError
from ground_tools.ingest import IngestOptions, find_products, load_scene
from tests.support.input_files import OPTICAL, landscape, read
from tests.support.sentinel2_files import NAME, STEM, WEST, product_xml, tile_xml, write_band, write_bands, write_safe

SENSED_S = 1_691_607_182.5


@pytest.fixture(scope="module")
def truth():
    reflectance = landscape((70, 40))
    reflectance[:, :, :3] = np.nan
    return reflectance


@pytest.fixture(scope="module")
def safe(tmp_path_factory, truth):
    return write_safe(tmp_path_factory.mktemp("download"), truth)


def assert_reads(path, truth, **options):
    scene = load_scene(path, IngestOptions(**options))
    assert np.allclose([scene.values[role] for role in OPTICAL], truth, 0, 1.1e-4, equal_nan=True)
    return scene


def test_a_safe_folder_needs_no_option(safe, truth):
    scene = assert_reads(safe, truth)
    facts = {"start_time_s": SENSED_S, "pixel_size_m": 20, "sun_elevation_deg": 62, "crs": "EPSG:32611"}
    assert scene.name == NAME and facts.items() <= scene.header.items()
    assert scene.ties.glint_angle_deg(10, 10) == pytest.approx(20, abs=0.01)


def test_a_product_is_named_by_any_of_its_files_or_folders(safe, truth):
    assert len(find_products(safe.parent)) == 1
    for path in (
        safe.parent,
        *find_products(safe),
        *safe.rglob("MTD*"),
        *safe.rglob("*B08.jp2"),
        *safe.rglob("IMG_DATA"),
    ):
        assert assert_reads(path, truth).header["start_time_s"] == SENSED_S


def test_its_zip_is_read(safe, truth, tmp_path):
    archive = shutil.make_archive(tmp_path / NAME, "zip", safe.parent)
    assert assert_reads(archive, truth).header["start_time_s"] == SENSED_S


@pytest.mark.parametrize(
    ("pattern", "product", "tile"),
    [
        (STEM + "_{band}.jp2", "MTD_MSIL2A.xml", "MTD_TL.xml"),
        ("bands/" + STEM + "_{band}.jp2", "metadata/MTD_MSIL2A.xml", "metadata/MTD_TL.xml"),
        ("images/{band}.jp2", "MTD_MSIL2A.xml", "MTD_TL.xml"),
        ("R{metres}m/{band}.jp2", "product_metadata.xml", "metadata.xml"),
        ("IMG_DATA/R{metres}m/" + STEM + "_{band}_{metres}m.tif", "MTD_MSIL2A.xml", "MTD_TL.xml"),
    ],
)
def test_a_rearranged_product_keeps_its_metadata(tmp_path, truth, pattern, product, tile):
    folder = write_bands(tmp_path / "scene", truth, pattern)
    for name, text in ((product, product_xml(level="2A")), (tile, tile_xml())):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    (only,) = find_products(folder)
    for path in (folder, only, shutil.make_archive(tmp_path / "scene", "zip", folder)):
        assert assert_reads(path, truth).header["start_time_s"] == SENSED_S


def test_an_older_product_has_no_offset(tmp_path, truth):
    assert_reads(write_safe(tmp_path, truth, added=0), truth)


def test_an_offset_that_an_archive_took_off_is_not_taken_off_again(tmp_path, truth):
    folder = write_bands(tmp_path, truth, "{band}.tif", added=0)
    (folder / "granule_metadata.xml").write_text(tile_xml())
    assert_reads(folder, truth)
    assert "already been taken off" in read(folder)[0].notes[0]


DESERT = (0.16, 0.23, 0.33, 0.41, 0.54, 0.47)


def write_item(folder, offset=-0.1, **properties):
    assets = {"swir22": {"href": "tiles/B12.tif", "raster:bands": [{"scale": 1e-4, "offset": offset}]}}
    item = {"id": "S2B_11SKB", "properties": {"datetime": "2023-08-09T18:53:02.5Z", **properties}, "assets": assets}
    (folder / "S2B_11SKB.json").write_text(json.dumps(item))


@pytest.mark.parametrize("colour", [DESERT, (0.03, 0.06, 0.04, 0.33, 0.17, 0.07)], ids=["desert", "forest"])
@pytest.mark.parametrize("added", [0, 1000])
def test_an_archives_tiffs_follow_their_item_or_their_pixels_and_else_ask(tmp_path, colour, added):
    truth = landscape((48, 48), colour)
    folder = write_bands(tmp_path, truth, "{band}.tif", added)
    (folder / "granule_metadata.xml").write_text(tile_xml())
    (folder / "tileinfo_metadata.json").write_text("{}")
    if colour == DESERT:
        with pytest.raises(InputError, match=r"may have taken it off.*\nGive --offset -0\.1"):
            read(folder)
    else:
        assert_reads(folder, truth)
    (folder / "granule_metadata.xml").unlink()
    write_item(folder, **{"earthsearch:boa_offset_applied": not added})
    assert assert_reads(folder, truth).header["start_time_s"] == SENSED_S
    if colour != DESERT:  # some items wrongly say that the offset is still there
        write_item(folder, **{"earthsearch:boa_offset_applied": False})
        assert_reads(folder, truth)


@pytest.mark.parametrize(("added", "ceiling", "dtype"), [(1000, 32767, "uint16"), (0, 31767, "int16")])
def test_level_2as_ceiling_is_saturated(tmp_path, added, ceiling, dtype):
    reflectance = landscape((48, 48))
    reflectance[5, 20, 20:22] = (ceiling - added) / 1e4, 3.0
    product, counts = read(write_bands(tmp_path, reflectance, STEM + "_{band}.tif", added, dtype), offset=-added / 1e4)
    assert np.argwhere(counts[5] >= product.header.bands[5].saturation).tolist() == [[20, 20]]


@pytest.mark.parametrize("edge", [np.s_[-1:], np.s_[:2], np.s_[:, -3:], np.s_[5:9, :1]])
@pytest.mark.parametrize("bands", [np.s_[3:], np.s_[5:], np.s_[:3]])
def test_a_ragged_edge_is_fill_in_every_band_and_nothing_else_is(tmp_path, edge, bands):
    ragged, expected = landscape((24, 24)), landscape((24, 24))
    for plane in (*ragged[bands], *expected):
        plane[edge] = np.nan
    ragged[5, 12, 12] = expected[5, 12, 12] = np.nan
    assert_reads(write_bands(tmp_path, ragged, "{band}.tif"), expected, offset=-0.1)


def test_a_neighbouring_products_metadata_is_not_used(tmp_path, truth):
    write_safe(tmp_path, truth)
    assert assert_reads(write_bands(tmp_path / "older", truth, added=0), truth).name == STEM


def test_another_tiles_metadata_is_not_used(tmp_path, truth):
    folder = write_bands(tmp_path, truth, "T10SGH_20230809T183919_{band}.jp2", added=0)
    (folder / "MTD_MSIL1C.xml").write_text(product_xml())
    assert assert_reads(folder, truth).header["start_time_s"] == 1_691_606_359


@pytest.mark.parametrize(
    ("pattern", "dtype"), [("{band}.jp2", "uint16"), ("x_{band}.tif", "int16"), ("{band}.tif", "float32")]
)
def test_loose_bands_ask_for_the_offset_only_if_they_may_hold_one(tmp_path, truth, pattern, dtype):
    assert_reads(write_bands(tmp_path / "old", truth, pattern, 0, dtype), truth)
    with pytest.raises(InputError, match="taken off twice"):
        read(tmp_path / "old", offset=-0.1)
    with pytest.raises(InputError, match=r"--offset -0\.1"):
        read(write_bands(tmp_path / "new", truth, pattern, 1000, dtype))
    assert_reads(tmp_path / "new", truth, offset=-0.1)


def test_finer_bands_are_averaged_and_keep_their_fill_and_saturation(safe, tmp_path):
    copy = Path(shutil.copytree(safe, tmp_path / safe.name))
    blue = np.tile(np.uint16([[1400, 1600], [1800, 2000]]), (70, 40))
    blue[20:22, 20:23], blue[23, 23], blue[:, :6] = 0, 65535, 0
    write_band(next(copy.rglob("*B02.jp2")), blue, 10)
    expected = np.full((70, 40), 1700)
    expected[10, 10:12], expected[11, 11], expected[:, :3] = (0, 1800), 65535, 0
    assert np.array_equal(read(copy)[1][0], expected)


def test_bands_that_were_cropped_apart_are_lined_up(tmp_path, truth):
    folder = write_bands(tmp_path, truth, "{band}.tif", added=0)
    fine = np.nan_to_num(np.rint(truth[0] * 1e4)).astype(np.uint16).repeat(2, 0).repeat(2, 1)
    write_band(folder / "B02.tif", np.pad(fine, ((0, 1), (1, 0))), 10, west=WEST - 10)
    assert_reads(folder, truth)


def test_a_tall_band_is_read_across_rows_of_tiles(tmp_path):
    tall = landscape((700, 12))
    assert_reads(write_bands(tmp_path, tall, added=0), tall)


@pytest.mark.parametrize(
    ("pattern", "keep", "cause"),
    [("*B12.jp2", None, "missing the required band B12"), ("T*.jp2", None, "none of the band files")]
    + [(pattern, keep, "truncated") for pattern in ("T*B12.jp2", "*B02.jp2", "MTD_MSIL1C.xml") for keep in (0.3, 0.9)],
)
def test_an_incomplete_download_is_refused(safe, tmp_path, pattern, keep, cause):
    copy = Path(shutil.copytree(safe, tmp_path / safe.name))
    for path in list(copy.rglob(pattern)):
        path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)]) if keep else path.unlink()
    with pytest.raises(InputError, match=cause):
        read(copy)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "offset", "swir2"),
    [
        ("sentinel2/*.SAFE", None, 0.107),
        ("sentinel2/brandenburg", None, 0.122),
        ("sentinel2/red-clover/crop20200802", None, 0.174),
        ("sentinel2/congo", -0.1, 0.126),
        ("sentinel2/myanmar", -0.1, 0.083),
        ("optical/punjab/20200604", None, 0.126),
        ("optical/sundarbans", None, 0.064),
    ],
)
def test_real_products(data, pattern, offset, swir2):
    path = next(data.glob(pattern))
    assert np.nanmedian(load_scene(path, IngestOptions(offset=offset)).values["swir2"]) == pytest.approx(
        swir2, abs=3e-3
    )
    if offset:
        with pytest.raises(InputError, match="may hold an offset"):
            read(path)
