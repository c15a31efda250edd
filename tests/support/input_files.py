"""Writes small GeoTIFFs and Landsat products, and reads what ingest makes of them."""

import json
import warnings

import numpy as np
import rasterio

from flightsw.geolocation import EARTH_RADIUS_M, unit_vectors
from ground_tools.ingest import IngestOptions, open_product

NAME = "LC09_L1TP_227074_20230825_20230826_02_T1"
SHAPE = (40, 30)
NUMBERS = (2, 3, 4, 5, 6, 7, 10)
OPTICAL = ("blue", "green", "red", "nir", "swir1", "swir2")
PLACE = {"crs": "EPSG:32621", "transform": rasterio.Affine(30, 0, 440_985, 0, -30, -2_188_005)}


def write_tiff(path, planes, names=None, scale=None, offset=0.0, mask=None, **settings):
    planes = np.asarray(planes).reshape(-1, *np.shape(planes)[-2:])
    count, height, width = planes.shape
    path.unlink(missing_ok=True)  # GDAL would delete an MTL with it
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", "GTiff", width, height, count, dtype=planes.dtype, **settings) as file,
    ):
        file.write(planes)
        if names:
            file.descriptions = names
        if scale:
            file.scales, file.offsets = [scale] * count, [offset] * count
        if mask is not None:
            file.write_mask(mask)
    return path


def landscape(shape=(96, 96), colour=(0.07, 0.08, 0.075, 0.29, 0.22, 0.12), seed=0):
    """The reflectance of gently varying ground, in the order of OPTICAL."""
    rng = np.random.default_rng(seed)
    lines, columns = np.indices(shape)
    shade = 1 + 0.1 * np.sin(lines / 7 + seed) * np.cos(columns / 11) + rng.normal(0, 0.01, (6, *shape))
    return (np.reshape(colour, (6, 1, 1)) * shade).astype(np.float32)


def landsat_counts():
    counts = np.random.default_rng(0).integers(7000, 15000, (7, *SHAPE), np.uint16)
    counts[6] += 15000
    counts[5, 10, 10], counts[5, 10, 11] = 0, 65535
    return counts


def mtl_groups(level_2=False, **changes):
    level_1 = {"RADIANCE_MULT_BAND_10": 3.8e-4, "RADIANCE_ADD_BAND_10": 0.1}
    level_1 |= {"K1_CONSTANT_BAND_10": 799.0284, "K2_CONSTANT_BAND_10": 1329.2405}
    surface = {"TEMPERATURE_MULT_BAND_ST_B10": 0.00341802, "TEMPERATURE_ADD_BAND_ST_B10": 149.0}
    for number in NUMBERS[:-1]:
        level_1 |= {f"REFLECTANCE_MULT_BAND_{number}": 2e-5, f"REFLECTANCE_ADD_BAND_{number}": -0.1}
        surface |= {f"REFLECTANCE_MULT_BAND_{number}": 2.75e-5, f"REFLECTANCE_ADD_BAND_{number}": -0.2}
    product = {
        **{"LANDSAT_PRODUCT_ID": NAME, "PROCESSING_LEVEL": "L2SP" if level_2 else "L1TP", "SUN_ELEVATION": 30},
        **{"SPACECRAFT_ID": "LANDSAT_9", "DATE_ACQUIRED": "2023-08-25", "SCENE_CENTER_TIME": "13:53:10.8719520Z"},
        **{"MAP_PROJECTION": "UTM", "UTM_ZONE": 21, "GRID_CELL_SIZE_REFLECTIVE": 30},
        **{"CORNER_UL_PROJECTION_X_PRODUCT": 441_000, "CORNER_UL_PROJECTION_Y_PRODUCT": -2_188_020},
        **{"CORNER_LR_PROJECTION_X_PRODUCT": 441_870, "CORNER_LR_PROJECTION_Y_PRODUCT": -2_189_190},
    }
    groups = {"LEVEL1_RADIOMETRIC_RESCALING": level_1, "PRODUCT_CONTENTS": product | changes}
    return groups | ({"LEVEL2_PARAMETERS": surface} if level_2 else {})


def mtl_text(groups, form="txt"):
    def nested(name, items):
        inner = "".join(nested(k, v) if isinstance(v, dict) else entry.format(k, v) for k, v in items.items())
        return group.format(name, inner)

    if form == "json":
        return json.dumps({"LANDSAT_METADATA_FILE": groups})
    group, entry = ("<{0}>{1}</{0}>",) * 2 if form == "xml" else ("GROUP = {0}\n{1}END_GROUP = {0}\n", '{} = "{}"\n')
    return nested("LANDSAT_METADATA_FILE", groups)


def write_landsat(folder, form="txt", name=NAME, pattern="{}_B{}.TIF", place=PLACE, level_2=False, **changes):
    folder.mkdir(exist_ok=True)
    for number, plane in zip(NUMBERS, landsat_counts(), strict=True):
        write_tiff(folder / pattern.format(name, number), plane, **place)
    if form:
        (folder / f"{name}_MTL.{form}").write_text(mtl_text(mtl_groups(level_2, **changes), form))
    return folder


def read(path, **options):
    """The product, closed, and its counts."""
    with open_product(path, IngestOptions(**options)) as product:
        return product, product.read_counts()


def distance_m(first, second):
    return EARTH_RADIUS_M * np.linalg.norm(unit_vectors(*first) - unit_vectors(*second), axis=-1)
