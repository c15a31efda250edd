import shutil
import tarfile
import tempfile
from datetime import UTC, datetime

import numpy as np
import pyproj
import pytest

from flightsw.base.errors import InputError
from flightsw.executive.run_folder import claim_folder
from flightsw.geolocation import degrees
from flightsw.passfile import PassReader
from ground_tools.cli.main import main
from ground_tools.ingest import IngestOptions, find_products, ingest, load_scene
from ground_tools.ingest.readers.landsat.mtl import Mtl
from tests.support.input_files import (
    NAME,
    NUMBERS,
    PLACE,
    landsat_counts,
    mtl_groups,
    mtl_text,
    read,
    write_landsat,
    write_tiff,
)

PEREIRA_BANDS = "-,blue,green,red,nir,swir1,swir2,-,tir,-"


@pytest.fixture
def product(tmp_path):
    return write_landsat(tmp_path / "product")


def pack(folder, suffix):
    path = folder.with_name(f"download.{suffix}")
    with tarfile.open(path, "w" if suffix == "tar" else "w:gz") as tar:
        for file in sorted(folder.iterdir(), key=lambda file: "B10" in file.name):
            tar.add(file, f"./inner/{file.name}")
    return path


@pytest.mark.parametrize("form", ["txt", "xml", "json"])
def test_counts_pass_through_with_the_mtls_constants(tmp_path, form):
    with PassReader.open(ingest(write_landsat(tmp_path / "product", form), tmp_path / "a.pass")) as reader:
        header, counts = reader.header, reader.read_counts()
    assert np.array_equal(counts, landsat_counts())
    assert header.bands[5].values(np.array(10_000)) == pytest.approx(0.2)
    assert header.bands[6].values(np.array(25_000)) == pytest.approx(1329.2405 / np.log(799.0284 / 9.6 + 1))
    centre_s = datetime(2023, 8, 25, 13, 53, 10, 871952, UTC).timestamp()
    assert header.start_time_s + 20 * header.line_period_s == pytest.approx(centre_s, abs=1e-3)


def test_every_way_to_name_a_product_gives_the_same_pass(product, tmp_path):
    (product / f"{NAME}_ANG.txt").write_text("angles")
    write_tiff(product / f"{NAME}_QA_PIXEL.TIF", landsat_counts()[0])
    zipped = shutil.make_archive(tmp_path / "download", "zip", product)
    ways = [product, pack(product, "tar"), pack(product, "tar.gz"), zipped, *product.iterdir()]
    assert len({ingest(way, tmp_path / "out" / "a.pass").read_bytes() for way in ways}) == 1


@pytest.mark.parametrize("pattern", ["l8_B{1}.tif", "band{1}.tif", "L8-B{1}-Elkton-VA.tiff", "{0}_b{1:02}_clip.tif"])
def test_renamed_bands_are_found(tmp_path, pattern):
    product, counts = read(write_landsat(tmp_path / "crop", pattern=pattern))
    assert product.header.name == NAME and np.array_equal(counts, landsat_counts())


def test_level_2_takes_its_own_constants_and_no_sun(tmp_path):
    header = read(write_landsat(tmp_path / "product", pattern="{}_SR_B{}.TIF", level_2=True))[0].header
    assert (header.bands[0].scale, header.bands[0].offset) == (2.75e-5, -0.2)
    assert header.bands[6].values(np.array(44_000)) == pytest.approx(299.393, abs=1e-3)


def test_at_night_the_sun_drops_out(tmp_path):
    header = read(write_landsat(tmp_path / "product", SUN_ELEVATION=-35))[0].header
    assert header.night and (header.bands[5].scale, header.bands[5].offset) == (2e-5, -0.1)


def test_corners_are_pixel_centres_and_must_fit_the_image(tmp_path):
    assert read(write_landsat(tmp_path / "a", place={}))[0].header.transform == tuple(PLACE["transform"])[:6]
    crop = read(write_landsat(tmp_path / "b", place={}, CORNER_LR_PROJECTION_X_PRODUCT=660_000))[0]
    assert crop.ties is None and crop.header.crs is None and "corners" in crop.notes[0]


def test_counts_with_no_mtl_need_the_sun_and_have_no_time(tmp_path):
    bare = write_landsat(tmp_path / "bare", form=None)
    with pytest.raises(InputError, match="--sun-elevation"):
        read(bare)
    header = read(bare, sun_elevation_deg=30)[0].header
    assert header.bands == read(write_landsat(tmp_path / "whole"))[0].header.bands and header.start_time_s is None


def test_two_scenes_in_one_folder_keep_their_own_mtls(product):
    other = NAME.replace("20230825", "20230809")
    write_landsat(product, name=other, SUN_ELEVATION=50)
    with pytest.raises(InputError, match="holds 2 products"):
        read(product)
    assert [read(product / f"{name}_B5.TIF")[0].header.sun_elevation_deg for name in (NAME, other)] == [30, 50]
    (product / f"{other}_MTL.txt").unlink()
    with pytest.raises(InputError, match="--sun-elevation"):
        read(product / f"{other}_B5.TIF")


def test_swir1_and_thermal_are_optional(product):
    for number in (6, 10):
        (product / f"{NAME}_B{number}.TIF").unlink()
    assert read(product)[0].header.roles == ("blue", "green", "red", "nir", "swir2")


def cut(path, keep=0.6):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep)])


def band(folder, number):
    return folder / f"{NAME}_B{number}.TIF"


def write_mtl(folder, **changes):
    (folder / f"{NAME}_MTL.txt").write_text(mtl_text(mtl_groups(**changes)))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: band(folder, 7).unlink(), "missing the required band B7 (swir2)"),
        (lambda folder: [band(folder, number).unlink() for number in NUMBERS], "no band files"),
        (lambda folder: cut(band(folder, 10)), "B10.TIF is truncated"),
        (lambda folder: cut(band(folder, 5), 0), "B5.TIF is truncated"),
        (lambda folder: cut(folder / f"{NAME}_MTL.txt"), "MTL.txt is truncated"),
        (lambda folder: write_mtl(folder, SPACECRAFT_ID="LANDSAT_7"), "another sensor, LANDSAT_7"),
        (lambda folder: write_mtl(folder, SUN_ELEVATION="46,9"), "SUN_ELEVATION must be a number"),
        (lambda folder: write_tiff(band(folder, 4), landsat_counts()[2, 1:]), "differ in size"),
    ],
)
def test_a_bad_product_is_refused_and_the_earlier_pass_is_kept(product, tmp_path, capsys, spoil, cause):
    out = ingest(product, tmp_path / "out" / "a.pass")
    earlier = out.read_bytes()
    spoil(product)
    assert main(["ingest", str(product), "--out", str(out)]) == 2
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") <= 2
    assert list(out.parent.iterdir()) == [out] and out.read_bytes() == earlier


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_an_archive_cut_anywhere_is_refused_and_leaves_nothing(product, tmp_path, monkeypatch, suffix):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    archive = pack(product, suffix)
    whole = archive.read_bytes()
    with tarfile.open(archive) as tar:
        before_b10 = tar.getmembers()[-1].offset
    for size in (0, 700, len(whole) // 2, before_b10 if suffix == "tar" else len(whole) - 5):
        archive.write_bytes(whole[:size])
        with pytest.raises(InputError, match="truncated"):
            read(archive)
    assert not list(scratch.iterdir())


def test_only_a_pass_is_ever_replaced(product, tmp_path):
    with pytest.raises(InputError, match="is not a pass"):
        ingest(product, band(product, 7))
    out = ingest(product, tmp_path / "a.pass")
    with pytest.raises(InputError, match="is the input"):
        ingest(out, out)
    assert ingest(out, tmp_path / "copy.pass").read_bytes() == out.read_bytes()


def test_every_real_product_ingests(data):
    paths = [path for path in find_products(data / "landsat") if path.parent.name not in ("mtl", "mask_patches")]
    assert len(paths) == 28
    for path in paths:
        bands = tuple(PEREIRA_BANDS.split(",")) if "pereira" in path.parts else ()
        scene = load_scene(path, IngestOptions(bands, 55 if bands or "elkton" in path.parts else None))
        unplaced = "momotombo-november" in path.parts  # a crop with no georeferencing, and the whole scene's MTL
        assert (scene.ties is None) == unplaced, path
        assert 0 < np.nanmedian(scene.values["green"]) < 0.8, path
        assert "tir" not in scene.values or 240 < np.nanmedian(scene.values["tir"]) < 320, path


def test_corumbas_folds_stay_at_zero_and_its_sun_is_the_mtls(data):
    product, counts = read(next(data.glob("landsat/corumba/*20190825*.tar.gz")))
    assert np.count_nonzero((counts[4] == 0) | (counts[5] == 0)) == 123
    assert 90 - degrees(product.ties.planes["sun_zenith"]).mean() == pytest.approx(46.94, abs=1)


def test_every_real_mtl_gives_the_same_facts_in_each_form_and_its_own_corner(data):
    facts = {}
    for path in data.glob("landsat/formats/mtl/LC*"):
        mtl = Mtl.read(path)
        transform = mtl.transform((mtl.number("REFLECTIVE_LINES"), mtl.number("REFLECTIVE_SAMPLES")))
        found = (mtl.centre_time_s, mtl.number("REFLECTANCE_MULT_BAND_7"), transform)
        assert facts.setdefault(path.stem, found) == found and found[1] == (2.75e-5 if "_L2S" in path.name else 2e-5)
        corner = pyproj.Transformer.from_crs(mtl.crs, 4326).transform(transform[2] + 15, transform[5] - 15)
        assert corner == pytest.approx([mtl.number(f"CORNER_UL_{axis}_PRODUCT") for axis in ("LAT", "LON")], abs=2e-5)
    assert len(facts) == 12


def test_a_band_list_may_start_with_a_skip(data, tmp_path, capsys):
    patch = next(data.glob("landsat/pereira/image_patches/*p00312.tif"))
    arguments = ["--bands", PEREIRA_BANDS, "--sun-elevation", "54", "--out", str(tmp_path / "a.pass")]
    assert main(["ingest", str(patch), *arguments]) == 0
    assert "blue green red nir swir1 swir2 tir; time unknown" in capsys.readouterr().out


def test_rescaled_bands_beside_an_mtl_are_not_taken_for_counts(product):
    for number in NUMBERS[:-1]:
        write_tiff(band(product, number), np.full((40, 30), 900, np.int16), **PLACE)
    with pytest.raises(InputError, match="--scale"):
        read(product)
    assert load_scene(product, IngestOptions(scale=1e-4)).values["nir"][0, 0] == pytest.approx(0.09)


def test_a_search_leaves_out_truth_maps_and_earlier_runs(product, tmp_path):
    simulated = ingest(product, tmp_path / "demo.pass")
    claim_folder(tmp_path / "run")
    for name in ("demo-truth.tif", "run/detections.tif"):
        write_tiff(tmp_path / name, landsat_counts()[0])
    assert find_products(tmp_path) == [simulated, product / f"{NAME}_MTL.txt"]
