import importlib.util
from datetime import datetime

import numpy as np
import pytest

from flightsw.base.errors import InputError
from ground_tools import api
from ground_tools.ingest import IngestOptions, ingest, load_scene, split_products
from ground_tools.ingest.readers.via_satpy.files import add_compression_filters
from ground_tools.science.scene import Scene
from tests.support.flown import detections
from tests.support.input_files import OPTICAL, distance_m, landscape, read
from tests.support.thermal_files import bow_tie, ground_k, write_modis_granule, write_viirs_granule

needs_satpy = pytest.mark.skipif(not importlib.util.find_spec("satpy"), reason="satpy is not installed")


def in_memory(channels, units, **attributes):
    import satpy
    import xarray
    from pyresample.geometry import AreaDefinition

    scene = satpy.Scene()
    for name, (values, wavelength_um) in channels.items():
        area = AreaDefinition(
            "a", "a", "a", "EPSG:32611", *values.shape[::-1], (400_000, 4_204_000, 496_000, 4_300_000)
        )
        facts = {"units": units, "wavelength": (0.95 * wavelength_um, wavelength_um, 1.05 * wavelength_um)}
        scene[name] = xarray.DataArray(values, dims=("y", "x"), attrs={"area": area, **facts, **attributes})
    return scene


@needs_satpy
def test_a_scene_is_read_by_wavelength_and_modis_band_21_takes_over_from_22(tmp_path):
    t4, t11 = ground_k()
    t4[5, 5:7] = 380, 450
    clipped = np.where(t4 > 400, np.nan, np.minimum(t4, 331))
    channels = {"20": (t4 + 3, 3.75), "21": (np.rint(t4), 3.959), "22": (clipped, 3.959), "31": (t11, 11.03)}
    scene = in_memory(channels | {"32": (t11 - 1, 12.02)}, "K", sensor="modis", start_time=datetime(2021, 8, 9, 9, 20))
    read_back = Scene.from_pass(ingest(scene, tmp_path / "a.pass"))
    assert np.allclose([read_back.values["t4"], read_back.values["t11"]], [t4, t11], atol=0.011)
    facts = {"start_time_s": 1_628_500_800, "pixel_size_m": 1000, "labels": {"instrument": "MODIS"}}
    assert facts.items() <= read_back.header.items() and read_back.header["sun_elevation_deg"] < 0
    assert read_back.header["transform"] == (1000, 0, 400_000, 0, -1000, 4_300_000)


@needs_satpy
@pytest.mark.parametrize("flag", [65533, 65529], ids=["saturated", "over its scale"])
@pytest.mark.parametrize("own_scene", [False, True])
def test_a_saturated_modis_fire_is_saturated_however_it_was_masked(tmp_path, flag, own_scene):
    import satpy

    t4, t11 = ground_k((30, 1354))
    t4[14, 670:672], t11[14, 670:672], t4[15, 680] = 600, (330, 450), 400
    t4[17, 660] = np.nan
    path = write_modis_granule(tmp_path, t4, t11, flag)
    scene = load_scene(satpy.Scene(filenames=[str(path)], reader="modis_l1b") if own_scene else path)
    assert np.argwhere(scene.values["t4"] >= 499.9).tolist() == [[14, 670], [14, 671]]
    assert scene.band("t4").counts(scene.values["t4"][14, 670]) == scene.band("t4").saturation
    assert scene.values["t4"][15, 680] == pytest.approx(400, abs=2) and np.isnan(scene.values["t4"][17, 660])
    assert np.isfinite(scene.values["t11"]).all()


@needs_satpy
def test_a_gap_is_saturated_only_if_it_is_small_and_hot():
    t4, t11 = ground_k(level_k=315)
    t4[10:15, 10:15] = 370
    t4[11:14, 11:14] = t11[12, 12] = t4[13 + 20] = t4[50, 50] = np.nan
    scene = load_scene(in_memory({"IR_039": (t4, 3.9), "IR_108": (t11, 10.8)}, "K"))
    assert (scene.values["t4"][11:14, 11:14] > 369.9).all() and np.isfinite(scene.values["t11"]).all()
    assert np.count_nonzero(np.isnan(scene.values["t4"])) == 97


@needs_satpy
def test_netcdf_reads_fcis_compression(tmp_path):
    import h5py
    import hdf5plugin
    import netCDF4

    counts = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file.create_dataset("counts", data=counts, chunks=counts.shape, compression=hdf5plugin.FciDecomp())
    add_compression_filters()
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert np.array_equal(file["counts"][:], counts)


@needs_satpy
def test_a_scenes_reflectance_is_corrected_for_the_sun_once():
    truth = landscape()
    for sensor, sine in (("msi", 1), ("oli_tirs", 0.5)):
        planes = zip(100 * sine * truth, (0.49, 0.56, 0.665, 0.865, 1.61, 2.19), strict=True)
        scene = in_memory({f"B{index}": plane for index, plane in enumerate(planes)}, "%", sensor=sensor)
        values = load_scene(scene, IngestOptions(sun_elevation_deg=30)).values
        assert np.allclose([values[role] for role in OPTICAL], truth, atol=1e-4)


@needs_satpy
def test_a_scene_is_replayed(tmp_path):
    t4, t11 = ground_k()
    t4[40, 50], t11[40, 50] = 400, 300
    api.replay(in_memory({"C07": (t4, 3.9), "C14": (t11, 11.2)}, "K"), tmp_path / "run")
    assert np.argwhere(detections(tmp_path / "run") == 1).tolist() == [[40, 50]]


@needs_satpy
def test_a_scene_with_no_useful_channel_is_refused():
    with pytest.raises(InputError, match=r"no brightness temperature near 4 um.*it has 31"):
        read(in_memory({"31": (ground_k()[1], 11.03)}, "K"))


@needs_satpy
def test_a_viirs_granule_is_straightened_so_that_each_fire_is_seen_once_where_it_is(tmp_path):
    north_m, east_m = bow_tie(scans=4, width=200)
    position = 40 + north_m / 111_035, -120 + east_m / 85_394
    i4, i5 = ground_k(north_m.shape)
    fires = {(64.0, 1): 340, (50.0, 198): 350, (70.0, 100): 360}  # the first two lie where scans overlap
    for (line, column), kelvin in fires.items():
        footprint_m = np.diff(north_m[:2, column])
        i4[np.abs(north_m[:, column] - 375 * (line + 0.3)) < footprint_m / 2, column] = kelvin
    assert np.count_nonzero(i4 == 340) == 2
    deleted = np.isin(np.arange(128) % 32, (0, 1, 2, 3, 28, 29, 30, 31))
    i4[deleted, :20] = i5[deleted, :20] = np.nan
    scene = load_scene(write_viirs_granule(tmp_path, i4, i5, *position))
    assert list(scene.values) == ["mwir", "t4", "t11"] and np.isfinite(scene.values["t4"]).all()
    assert scene.header["labels"] == {"satellite": "Suomi-NPP", "instrument": "VIIRS"} and scene.ties.has_angles
    for (line, column), kelvin in fires.items():
        seen = np.nonzero(np.abs(scene.values["t4"] - kelvin) < 0.1)
        assert distance_m(scene.ties.locate(*seen), (40 + 375 * line / 111_035, position[1][0, column])).max() < 600
        assert scene.ties.footprint_m2(*seen).sum() == pytest.approx(375 * np.diff(north_m[:2, column])[0], rel=0.05)


@needs_satpy
def test_a_damaged_granule_is_refused_by_name(tmp_path):
    path = tmp_path / "MOD021KM.A2021221.0920.061.2021221191200.hdf"
    path.write_bytes(b"not HDF")
    assert split_products(tmp_path) == [tmp_path]
    with pytest.raises(InputError, match=r"satpy cannot read .*MOD021KM"):
        read(tmp_path)


@needs_satpy
def test_our_goes_reader_agrees_with_satpys(data):
    folder = data / "mwir/goes17-meso-night"
    ours, theirs = load_scene(folder), load_scene(next(folder.glob("*C07*")), IngestOptions(reader="abi_l1b"))
    for role in ("t4", "t11"):
        assert np.allclose(ours.values[role], theirs.values[role], 0, 0.021)
    pixels = np.indices(ours.shape)[:, ::7, ::7]
    assert distance_m(ours.ties.locate(*pixels), theirs.ties.locate(*pixels)).max() < 20
    assert np.allclose(ours.ties.footprint_m2(*pixels), theirs.ties.footprint_m2(*pixels), 0.002)
    assert ours.header["start_time_s"] == pytest.approx(theirs.header["start_time_s"], abs=0.1)


def test_without_satpy_a_granule_is_named_with_the_cure(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    (tmp_path / "GITCO-SVI04-SVI05_j01_d20210809_t0920123_e0921368_b19300_c20210809100000000000_oebc_ops.h5").touch()
    with pytest.raises(InputError, match=r"is VIIRS SDR, which needs satpy.*flightsw\[satpy\]"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("VNP14IMG.A2021221.0918.002.2021221151200.nc", "VIIRS fire product"),
        ("MOD09GA.A2021221.h08v05.061.2021223031200.hdf", "MODIS Level 2 or 3"),
        ("OR_ABI-L2-FDCC-M6_G16_s20200040316182_e20200040318554_c20200040319252.nc", "GOES ABI Level 2"),
        ("S1A_IW_GRDH_1SDV_20210809T020000_20210809T020025_039147_049F00_1234.zip", "Sentinel-1 radar"),
    ],
)
def test_an_unsupported_product_is_named_as_such(tmp_path, name, title):
    (tmp_path / name).touch()
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=f"{title}.*not supported"):
            read(path)
