import json

import numpy as np
import pytest
import yaml

from flightsw.base.errors import InputError
from flightsw.passfile import PassReader
from ground_tools.ingest import ingest, load_scene
from tests.support.input_files import PLACE, distance_m, landscape, read, write_tiff
from tests.support.thermal_files import ground_k

COUNTS = np.random.default_rng(0).integers(2960, 3040, (2, 20, 12), np.uint16)
BANDS = [{"role": "t4", "scale": 0.1, "saturation": 4095}, {"role": "t11", "scale": 0.1}]
TIES = {"line_step": 19, "column_step": 11, "latitude": [[10, 10], [9.9, 9.9]], "longitude": [[179.95, -179.95]] * 2}


def sidecar(folder, **keys):
    path = folder / "recording.yaml"
    path.write_text(yaml.safe_dump(json.loads(json.dumps({"bands": BANDS, **keys}))))  # with no aliases
    return path


@pytest.mark.parametrize(("interleave", "axis"), [("band", 0), ("line", 1), ("pixel", 2)])
def test_raw_and_npy_counts_pass_through_in_any_layout(tmp_path, interleave, axis):
    array = np.moveaxis(COUNTS, 0, axis)
    (tmp_path / "a.raw").write_bytes(b"HEAD" + array.astype(">u2").tobytes())
    np.save(tmp_path / "a.npy", array)
    layout = {"width": 12, "interleave": interleave, "byte_order": "big", "header_bytes": 4}
    for file in ("a.raw", "a.npy"):
        for path in (sidecar(tmp_path, file=file, layout=layout), tmp_path / file, tmp_path):
            product, counts = read(path)
            assert np.array_equal(counts, COUNTS) and product.header.bands[0].saturation == 4095
            assert product.ties is None and product.header.start_time_s is None


def test_a_file_per_band_of_any_kind(tmp_path):
    kelvin = COUNTS[0] / 10
    kelvin[0, 0] = -999
    np.save(tmp_path / "hot.npy", kelvin)
    write_tiff(tmp_path / "both.tif", COUNTS, **PLACE)
    bands = [{"role": "t4", "file": "hot.npy", "fill": -999}, {**BANDS[1], "file": "both.tif", "index": 1}]
    scene = load_scene(sidecar(tmp_path, bands=bands))
    assert np.isnan(scene.values["t4"][0, 0]) and np.allclose(scene.values["t4"][1:], kelvin[1:])
    assert np.allclose(scene.values["t11"], COUNTS[1] / 10) and scene.header["crs"] == PLACE["crs"]


def test_an_undeclared_border_is_fill(tmp_path):
    kelvin = COUNTS / 10
    kelvin[:, :, 0] = -9999
    np.save(tmp_path / "a.npy", kelvin)
    bands = [{"role": "t4"}, {"role": "t11"}]
    _, counts = read(sidecar(tmp_path, file="a.npy", bands=bands, layout={"interleave": "band"}))
    assert not counts[:, :, 0].any() and counts[:, :, 1:].all()


def test_times_ties_and_a_zero_reading_reach_the_pass(tmp_path):
    np.save(tmp_path / "a.npy", COUNTS[0] - COUNTS[0].min())
    keys = {"start_time_utc": "2024-03-20T02:07:00+02:00", "line_times_s": [n * n / 100 for n in range(20)]}
    path = sidecar(tmp_path, file="a.npy", bands=[{"role": "mwir"}], tie_points=TIES, **keys)
    with PassReader.open(ingest(path, tmp_path / "a.pass")) as reader:
        assert [(strip.time_us, strip.counts.all()) for strip in reader.strips()] == [(0, 1), (640e3, 1), (2560e3, 1)]
        assert reader.header.start_time_s == 1_710_893_220
        assert reader.header.sun_elevation_deg == pytest.approx(80, abs=0.2)  # noon at the equinox, 10 degrees north
        assert distance_m(reader.ties.locate(9.5, 5.5), (9.95, 180)) < 10


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"layout": {"width": 11, "interleave": "band"}}, "truncated, or the layout is wrong"),
        ({"layout": {"width": 12, "interleave": "band", "lines": 24}}, "not the layout's 12 x 24"),
        ({"layout": {"width": 12}}, "give layout.interleave"),
        ({"layout": {"width": 12, "interleave": "band", "byte_order": "big"}}, "cannot be t4 in kelvin"),
        ({"line_period": 0.1}, "did you mean 'line_period_s'"),
        ({"start_time_utc": "01/02/2024"}, "must be ISO 8601"),
        ({"line_times_s": [0, 1]}, "2 times for 20 lines"),
        ({"tie_points": {**TIES, "line_step": 1}}, "do not fit 20 lines"),
        ({"tie_points": {**TIES, "latitude": TIES["longitude"]}}, "within 90 degrees"),
        ({"tie_points": {**TIES, "latitude": [[1, 2], [3]]}}, "equal rows"),
        ({"crs": "UTM please", "transform": [30, 0, 0, 0, -30, 0]}, "Invalid projection"),
        ({"file": "objects.npy"}, "not an NPY file of numbers"),
        ({"format_version": 2}, "format version 2"),
    ],
)
def test_a_wrong_sidecar_is_refused_by_name(tmp_path, changes, cause):
    COUNTS.tofile(tmp_path / "a.raw")
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    path = sidecar(tmp_path, **{"file": "a.raw", "layout": {"width": 12, "interleave": "band"}, **changes})
    with pytest.raises(InputError, match=cause):
        read(path)


@pytest.mark.parametrize(
    ("bands", "cause"),
    [
        ([{"role": "t11", "scale": 0.1}, {"role": "t4", "scale": 0.1}], "seem swapped"),
        ([{"role": "t4", "scale": 0.2}, {"role": "t11", "scale": 0.2}], "hotter at 11 um than any ground"),
    ],
)
def test_swapped_or_misscaled_thermal_bands_are_refused_unless_unchecked(tmp_path, bands, cause):
    t4, t11 = ground_k((40, 40))
    t4[10:14, 10:14] = 400
    np.save(tmp_path / "a.npy", np.rint(10 * np.stack([t4, t11])).astype(np.uint16))
    keys = {"file": "a.npy", "layout": {"interleave": "band"}}
    assert read(sidecar(tmp_path, **keys))[1].all()
    with pytest.raises(InputError, match=cause):
        read(sidecar(tmp_path, bands=bands, **keys))
    assert read(sidecar(tmp_path, bands=bands, **keys), unchecked=True)[1].all()


def test_swapped_optical_bands_are_refused_by_day_only(tmp_path):
    np.save(tmp_path / "a.npy", landscape())
    bands = [{"role": role} for role in ("blue", "green", "nir", "red", "swir1", "swir2")]
    path = sidecar(tmp_path, file="a.npy", bands=bands, layout={"interleave": "band"})
    with pytest.raises(InputError, match="brighter in red than in nir"):
        read(path)
    assert read(path, sun_elevation_deg=-20)[0].header.night
