"""HLS products, and bands under STAC's names."""

import json

import numpy as np
import pytest

from flightsw.base.errors import InputError
from ground_tools.ingest import IngestOptions, find_products, load_scene
from tests.support.input_files import OPTICAL, PLACE, landscape, read, write_tiff

STAC = ("blue", "green", "red", "nir08", "swir16", "swir22")
HLS = {"L30": ("B02", "B03", "B04", "B05", "B06", "B07"), "S30": ("B02", "B03", "B04", "B8A", "B11", "B12")}
DESERT = landscape((40, 40), (0.16, 0.23, 0.33, 0.41, 0.54, 0.47))


def assert_reads(path, **options):
    scene = load_scene(path, IngestOptions(**options))
    assert np.allclose([scene.values[role] for role in OPTICAL], DESERT, 0, 1.1e-4)
    return scene


@pytest.mark.parametrize("kind", HLS)
@pytest.mark.parametrize("form", ["tagged", "untagged", "floats"])
@pytest.mark.parametrize("celsius", [-12.5, 25.0])
def test_hls_is_read_with_its_time_and_its_celsius(tmp_path, kind, form, celsius):
    ground = celsius + DESERT[0]
    bands = {name: (plane, 1e-4) for name, plane in zip(HLS[kind], DESERT, strict=True)}
    for name, (plane, scale) in (bands | {"B10": (ground, 0.01), "Fmask": (0 * ground, 1)}).items():
        stored = plane if form == "floats" else np.rint(plane / scale).astype(np.int16)
        path = tmp_path / f"HLS.{kind}.T21KVT.2023200T140621.v2.0.{name}.tif"
        write_tiff(path, stored, scale=scale * (form == "tagged"), nodata=-9999, **PLACE)
    assert len(find_products(tmp_path)) == 1
    for scene in map(assert_reads, (tmp_path, path)):
        assert scene.header["start_time_s"] == 1_689_775_581 and scene.header["sun_elevation_deg"] > 30
        assert (
            np.allclose(scene.values["tir"], ground + 273.15, 0, 0.02) if kind == "L30" else "tir" not in scene.values
        )


def test_stacs_names_serve_in_descriptions_and_options(tmp_path):
    assert_reads(write_tiff(tmp_path / "a.tif", [DESERT[3] / 2, *DESERT], ("NIR", *STAC)))
    assert_reads(write_tiff(tmp_path / "b.tif", DESERT), bands=STAC)


def test_a_file_for_each_band_takes_its_scaling_from_its_item(tmp_path):
    for name, plane in zip(STAC, DESERT, strict=True):
        write_tiff(tmp_path / f"{name}.tif", np.rint((plane + 0.2) / 2.75e-5).astype(np.uint16), **PLACE)
    with pytest.raises(InputError, match="--scale"):
        read(tmp_path)
    assets = {name: {"raster:bands": [{"scale": 2.75e-5, "offset": -0.2}]} for name in STAC}
    (tmp_path / "item.json").write_text(json.dumps({"id": "LC09", "properties": {}, "assets": assets}))
    assert assert_reads(tmp_path).name == "LC09"
