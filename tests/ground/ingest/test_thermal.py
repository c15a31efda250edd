import shutil
from datetime import UTC, datetime

import netCDF4
import numpy as np
import pyproj
import pytest

from flightsw.bands import brightness_temperature_k
from flightsw.base.errors import InputError
from flightsw.geolocation import degrees
from flightsw.passfile import PassReader
from ground_tools.cli.main import main
from ground_tools.ingest import IngestOptions, load_scene, split_products
from ground_tools.ingest.angles import geostationary_view_deg, sun_angles_deg
from ground_tools.ingest.ties import MAX_TIE_BYTES
from tests.support.input_files import distance_m, read, write_tiff
from tests.support.master_files import track, write_master_line

SHAPE = (60, 716)


def master_bands():
    rng = np.random.default_rng(0)
    t4, t11, swir = rng.uniform(300, 330, SHAPE), rng.uniform(285, 310, SHAPE), rng.uniform(-0.05, 4, SHAPE)
    t4[5, 5:8] = 550, 900, np.nan
    return t4, t11, swir


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_master_gives_back_what_was_written(tmp_path, dtype):
    t4, t11, swir = master_bands()
    scene = load_scene(write_master_line(tmp_path, t4, t11, swir, dtype=dtype))
    if dtype == "int16":
        band = scene.band("t4")
        assert band.counts(scene.values["t4"])[5, 6] == band.saturation < 65535
        t4[5, 6] = scene.values["t4"][5, 6]
    for role, values, error in (
        ("t4", t4, 0.25 if dtype == "int16" else 0.011),
        ("t11", t11, 0.02),
        ("swir", swir, 0.01),
    ):
        assert np.allclose(scene.values[role], values, 0, error, equal_nan=True), role
    assert scene.header["sun_elevation_deg"] == 55 and scene.header["pixel_size_m"] == pytest.approx(10, abs=0.2)
    assert scene.ties.glint_angle_deg(30, 357.5) == pytest.approx(35, abs=1)


def test_master_ties_follow_a_rolling_aircraft_over_the_antimeridian_and_a_gap(tmp_path):
    latitude, longitude = track(SHAPE, 52, 180, pixel_m=30)
    longitude = (longitude + 1e-3 * np.sin(np.arange(SHAPE[0]) / 3)[:, None] + 180) % 360 - 180
    latitude[20] = longitude[20] = np.nan
    product = read(write_master_line(tmp_path, *master_bands(), position=(latitude, longitude)))[0]
    error_m = distance_m(product.ties.locate(*np.indices(SHAPE)), (latitude, longitude))
    assert np.delete(error_m, 20, 0).max() < 7.5 and np.isnan(error_m[20]).all()


def test_a_flight_becomes_a_pass_for_each_line_with_times_through_midnight(tmp_path):
    flight, out = tmp_path / "flight", tmp_path / "passes"
    lines = [write_master_line(flight, *master_bands(), line=n, start_hours=23.9995, night=True) for n in (1, 2)]
    assert split_products(flight) == lines and split_products(lines[0]) == lines[:1]
    assert main(["ingest", str(flight), "--out", str(out)]) == 0
    assert [path.stem for path in split_products(out)] == [path.stem for path in lines]
    with PassReader.open(split_products(out)[0]) as reader:
        midnight_s = datetime(2023, 10, 20, tzinfo=UTC).timestamp()
        assert reader.header.night and reader.header.start_time_s == pytest.approx(midnight_s - 1.8, abs=0.01)
        assert [strip.time_us for strip in reader.strips()] == pytest.approx(np.arange(0, 60, 8) * 80_000, abs=2)


@pytest.mark.parametrize("keep", [0, 0.5, 0.999])
def test_a_truncated_master_line_is_refused(tmp_path, keep):
    path = write_master_line(tmp_path, *master_bands())
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep)])
    with pytest.raises(InputError, match=r"truncated|is not MASTER"):
        read(path)


def test_viirs_i4_becomes_radiance_and_its_folds_saturate(tmp_path):
    i4, i5 = np.full((2, 20, 20), 295, np.float32)
    i4[0, :4], i5[0, :4] = (340, 208, 208, np.nan), (300, 345, 205, 295)
    path = write_tiff(tmp_path / "i04_bt.tiff", i4)
    write_tiff(tmp_path / "i05_bt.tiff", i5)
    scene = load_scene(path, IngestOptions(bands=("mwir",)))
    kelvin = brightness_temperature_k(scene.values["mwir"][0, :4], scene.band("mwir").wavelength_um)
    assert kelvin == pytest.approx([340, 367, 208, np.nan], abs=0.3, nan_ok=True)
    assert load_scene(tmp_path, IngestOptions(roles=("t4", "t11"))).values["t11"][0, 1] == 345


def test_angles_against_known_geometry():
    solstice_noon_s = datetime(2021, 6, 21, 12, 1, 50, tzinfo=UTC).timestamp()
    assert sun_angles_deg(solstice_noon_s, np.array(51.48), np.array(0.0)) == pytest.approx((28.04, 180), abs=0.05)
    view = geostationary_view_deg(-75, 35_786_023, np.array(0.0), np.array(-15.0))
    assert view == pytest.approx((68.07, 270), abs=0.01)  # tan z = sin 60 / (cos 60 - 6378 / 42164)


def test_goes_bands_follow_the_folder_unless_a_profile_decides(data):
    meso, conus = data / "mwir/goes17-meso-night", data / "mwir/goes16-conus-night"
    triple, single = load_scene(next(meso.glob("*C14*"))), load_scene(meso, IngestOptions(roles=("mwir",)))
    with netCDF4.Dataset(next(meso.glob("*C07*"))) as file:
        fk1, fk2, bc1, bc2 = (float(file[f"planck_{name}"][...]) for name in ("fk1", "fk2", "bc1", "bc2"))
        t4 = (fk2 / np.log(fk1 / file["Rad"][:] + 1) - bc1) / bc2
    assert list(triple.values) == ["mwir", "t4", "t11", "swir"] and np.allclose(triple.values["t4"], t4, 0, 0.011)
    assert np.allclose(brightness_temperature_k(single.values["mwir"], single.band("mwir").wavelength_um), t4, 0, 0.5)
    with pytest.raises(InputError, match=r"missing ABI band 14 \(t11\)"):
        read(conus, roles=("t4", "t11"))


def test_goes_ties_are_good_to_a_quarter_pixel_short_of_the_limb(data):
    product, counts = read(data / "mwir/goes16-conus-night")
    assert product.header.roles == ("mwir", "t4") and product.header.night
    assert np.count_nonzero(counts[0] == 0) == 47_162
    assert sum(plane.nbytes for plane in product.ties.planes.values()) <= MAX_TIE_BYTES
    lines, columns = np.random.default_rng(0).integers(0, (1500, 2500), (50_000, 2)).T
    latitude, longitude = product.ties.locate(lines, columns)
    x, y = np.array(pyproj.Proj(product.header.crs)(longitude, latitude)) / 35_786_023
    error = np.hypot((x + 0.101332) / 5.6e-5 - columns, (0.128212 - y) / 5.6e-5 - lines)
    zenith = geostationary_view_deg(-75, 35_786_023, latitude, longitude)[0]
    assert error[zenith < 80].max() < 0.25 and np.isnan(error[counts[0, lines, columns] > 0]).mean() < 0.003


def test_goes_files_may_be_renamed_but_not_truncated(data, tmp_path):
    for number, path in enumerate(sorted(data.glob("mwir/goes17-meso-night/*"))):
        shutil.copyfile(path, tmp_path / f"download{number}.nc")
    assert read(tmp_path)[0].header.roles == ("mwir", "t4", "t11", "swir")
    band_7 = tmp_path / "download1.nc"
    band_7.write_bytes(band_7.read_bytes()[:200_000])
    with pytest.raises(InputError, match="truncated"):
        read(band_7)


def test_slstr_is_placed_by_its_tie_grid(data):
    folder = next(data.glob("mwir/slstr-africa/*.SEN3"))
    scene = load_scene(folder / "S7_BT_in.nc")
    assert brightness_temperature_k(scene.values["mwir"][75, 1099], 3.74) == pytest.approx(447.7, abs=0.01)
    lines, ties = np.meshgrid(np.arange(1200), np.arange(2, 96), indexing="ij")
    with netCDF4.Dataset(folder / "geodetic_tx.nc") as file:
        true = [file[f"{name}_tx"][:, 2:96] for name in ("latitude", "longitude")]
    assert distance_m(scene.ties.locate(lines, 998 + 16 * (ties - 64)), true).max() < 250
    latitude, longitude, zenith = (degrees(scene.ties.planes[k][9, 9]) for k in ("latitude", "longitude", "sun_zenith"))
    assert sun_angles_deg(scene.header["start_time_s"] + 90, latitude, longitude)[0] == pytest.approx(zenith, abs=0.5)
