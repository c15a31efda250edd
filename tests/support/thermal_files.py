"""Writes small GOES, SLSTR and VIIRS products."""

import netCDF4
import numpy as np
import rasterio

from flightsw.bands import planck_radiance
from tests.support.input_files import write_tiff

VIIRS_PLACE = {"crs": "EPSG:32611", "transform": rasterio.Affine(375, 0, 400_000, 0, -375, 4_300_000)}
GOES_HEIGHT_M, GOES_STEP = 35_786_023.0, 5.6e-5
#: Wavelength, scale, offset, largest count, and the constants fk1, fk2, bc1 and bc2.
_ABI = {
    7: (3.89, 0.001564351, -0.0376, 16382, (202263.0, 3698.19, 0.43361, 0.99939)),
    14: (11.19, 0.04949221, -1.7187, 4094, (8510.22, 1286.27, 0.22516, 0.9992)),
}


def ground_k(shape=(96, 96), seed=0, level_k=289.0):
    """A night's t4 and t11."""
    rng = np.random.default_rng(seed)
    lines, columns = np.indices(shape)
    t11 = level_k + 2 * np.sin(lines / 9 + seed) * np.cos(columns / 13) + rng.normal(0, 0.2, shape)
    return (t11 + 1 + rng.normal(0, 0.15, shape)).astype(np.float32), t11.astype(np.float32)


def write_viirs(folder, i4, i5=None, stamp="20210809_092000", **settings):
    folder.mkdir(exist_ok=True)
    if i5 is not None:
        write_tiff(folder / f"I05_{stamp}.tif", i5, **VIIRS_PLACE, **settings)
    return write_tiff(folder / f"I04_{stamp}.tif", i4, **VIIRS_PLACE, **settings)


def _variable(group, name, values, dimensions=(), **attributes):
    values = np.asarray(values)
    variable = group.createVariable(name, values.dtype, dimensions, fill_value=attributes.pop("fill", None))
    variable[...] = values
    variable.setncatts(attributes)


def _dimensions(file, **sizes):
    for name, size in sizes.items():
        file.createDimension(name, size)


def write_goes(folder, t4, t11, flags=None, corner=(0.02, 0.09)):
    """Bands 7 and 14 of a night scan. `flags` gives quality flags by band, and `corner` the first scan angles."""
    folder.mkdir(exist_ok=True)
    for band, kelvin in ((7, t4), (14, t11)):
        wavelength_um, scale, offset, top, planck = _ABI[band]
        radiance = planck[0] / np.expm1(planck[1] / (planck[2] + planck[3] * kelvin.astype(float)))
        name = f"OR_ABI-L1b-RadM1-M6C{band:02}_G17_s20192420900275_e20192420900338_c20192420900372.nc"
        with netCDF4.Dataset(folder / name, "w") as file:
            file.platform_ID, file.time_coverage_start = "G17", "2019-08-30T09:00:27.5Z"
            file.time_coverage_end = "2019-08-30T09:00:33.8Z"
            _dimensions(file, y=len(kelvin), x=kelvin.shape[1])
            counts = np.clip(np.rint((radiance - offset) / scale), 0, top).astype(np.int16)
            _variable(file, "Rad", counts, ("y", "x"), scale_factor=scale, add_offset=offset, valid_range=[0, top])
            quality = np.zeros(kelvin.shape, np.int8) + (flags or {}).get(band, 0)
            _variable(file, "DQF", quality.astype(np.int8), ("y", "x"))
            _variable(file, "x", corner[0] + GOES_STEP * np.arange(kelvin.shape[1]), ("x",))
            _variable(file, "y", corner[1] - GOES_STEP * np.arange(len(kelvin)), ("y",))
            place = {"perspective_point_height": GOES_HEIGHT_M, "longitude_of_projection_origin": -137.0}
            _variable(file, "goes_imager_projection", 0, **place)
            constants = dict(zip(("planck_fk1", "planck_fk2", "planck_bc1", "planck_bc2"), planck, strict=True))
            for key, value in {"band_id": band, "band_wavelength": wavelength_um, **constants}.items():
                _variable(file, key, value)
    return folder


def write_slstr(folder, f1, s8, orphans, orphan_columns, placed_by):
    """`orphans` and their columns are (lines, n). They are `placed_by` "cartesian", "flags" or nothing."""
    folder.mkdir()
    cells, duplicates = 1000.0 * (50 - np.indices(f1.shape)[1]), np.zeros(f1.shape, np.uint16)
    np.put_along_axis(duplicates, orphan_columns, 512, 1)
    contents = {
        "F1_BT_fn": {"F1_BT_fn": f1, "F1_BT_orphan_fn": orphans},
        "S8_BT_in": {"S8_BT_in": s8},
        "cartesian_fn": {"x_fn": cells, "x_orphan_fn": np.take_along_axis(cells, orphan_columns, 1) + 300},
        "flags_fn": {"confidence_fn": duplicates},
    }
    for name in ("F1_BT_fn", "S8_BT_in", *([f"{placed_by}_fn"] if placed_by else [])):
        with netCDF4.Dataset(folder / f"{name}.nc", "w") as file:
            file.start_time, file.stop_time = "2021-08-27T07:43:36Z", "2021-08-27T07:43:50Z"
            file.product_name, file.track_offset = "S3A_SL_1_RBT____20210827T074336.SEN3", 50
            _dimensions(file, rows=len(f1), columns=f1.shape[1], orphan_pixels=orphans.shape[1])
            for key, values in contents[name].items():
                _variable(file, key, values, ("rows", "orphan_pixels" if "orphan" in key else "columns"))
    return folder


def bow_tie(scans, width, scan_lines=32, pixel_m=375.0):
    """Metres north and east of each pixel of a scanner whose lines fan out to twice their spacing at its edges."""
    lines, columns = np.indices((scans * scan_lines, width))
    growth = 1 + (2 * columns / (width - 1) - 1) ** 2
    middle = lines // scan_lines * scan_lines + (scan_lines - 1) / 2
    return pixel_m * (middle + growth * (lines - middle)), pixel_m * columns


def write_viirs_granule(folder, i4, i5, latitude, longitude):
    """A Level 1B granule and its geolocation, in NASA's layout. Returns the first."""
    folder.mkdir(exist_ok=True)
    dimensions = ("number_of_lines", "number_of_pixels")
    paths = [folder / f"VNP0{level}IMG.A2021221.0918.002.2021221151200.nc" for level in (2, 3)]
    for path in paths:
        with netCDF4.Dataset(path, "w") as file:
            file.setncatts(
                {"platform": "Suomi-NPP", "instrument": "VIIRS", "orbit_number": 50_700, "DayNightFlag": "Night"}
                | {"time_coverage_start": "2021-08-09T09:18:00.000Z", "time_coverage_end": "2021-08-09T09:18:08.000Z"}
                | {"startDirection": "Descending", "endDirection": "Descending"}
            )
            _dimensions(
                file, **dict(zip(dimensions, i4.shape, strict=True)), number_of_scans=len(i4) // 32, table=65536
            )
            if path == paths[0]:
                group, table = file.createGroup("observation_data"), 150 + np.arange(65536, dtype=np.float32) / 250
                table[65528:] = -999.9
                for name, kelvin in (("I04", i4), ("I05", i5)):
                    counts = np.nan_to_num(np.rint((kelvin - 150) * 250), nan=65533).astype(np.uint16)
                    _variable(group, name, counts, dimensions)
                    limits = {"valid_min": 150.0, "valid_max": 400.0, "units": "Kelvin"}
                    _variable(group, f"{name}_brightness_temperature_lut", table, ("table",), **limits)
            else:
                group, zenith = file.createGroup("geolocation_data"), np.abs(np.linspace(-60, 60, i4.shape[1]))
                planes = {"latitude": latitude, "longitude": longitude, "sensor_zenith": zenith, "sensor_azimuth": 90}
                for name, plane in planes.items():
                    _variable(group, name, np.broadcast_to(plane, i4.shape).astype("f4"), dimensions, units="degrees")
    return paths[0]


def write_modis_granule(folder, t4, t11, flag):
    """A 1 km Level 1B granule of whole scans. Readings over a band's range are `flag`, and NaN is a dead detector."""
    from pyhdf.SD import SD, SDC

    def add(name, values, kind, **attributes):
        variable = file.create(name, kind, values.shape)
        variable[:] = values
        for key, value in attributes.items():
            setattr(variable, key, value)

    def metadata(groups):
        if not isinstance(groups, dict):
            return f'VALUE = "{groups}"\n'
        return "".join(f"GROUP = {name}\n{metadata(inner)}END_GROUP = {name}\n" for name, inner in groups.items())

    path = folder / "MOD021KM.A2021221.0920.061.2021221191200.hdf"
    file = SD(str(path), SDC.WRITE | SDC.CREATE)
    core = {"INVENTORYMETADATA": {"COLLECTIONDESCRIPTIONCLASS": {"SHORTNAME": "MOD021KM"}}}
    setattr(file, "CoreMetadata.0", metadata(core) + "END")
    bands = {"21": (t4, 3.99, 505), "22": (t4, 3.97, 331), "31": (t11, 11.01, 400)}
    scales = [float(planck_radiance(top_k, um)) / 32767 for _, um, top_k in bands.values()]
    counts = np.rint([planck_radiance(k, um) / scale for (k, um, _), scale in zip(bands.values(), scales, strict=True)])
    counts = np.where(counts > 32767, flag, np.nan_to_num(counts, nan=65531)).astype(np.uint16)
    facts = {"valid_range": (0, 32767), "radiance_scales": scales, "radiance_offsets": [0.0] * 3}
    add("EV_1KM_Emissive", counts, SDC.UINT16, band_names=",".join(bands), **facts)
    add("EV_1KM_Emissive_Uncert_Indexes", np.uint8(15) * (counts > 32767), SDC.UINT8)
    for name in ("EV_250_Aggr1km_RefSB", "EV_500_Aggr1km_RefSB", "EV_1KM_RefSB"):
        add(name, counts[:1, :1, :1], SDC.UINT16, band_names="none")
    lines, columns = np.indices((len(t4) // 5, 271))
    planes = {"Latitude": 40 - 0.045 * lines, "Longitude": -120 + 0.059 * columns, "SensorAzimuth": 0 * lines}
    for name, plane in (planes | {"SensorZenith": np.abs(columns - 135) / 2.1}).items():
        add(name, plane.astype(np.float32), SDC.FLOAT32)
    file.end()
    return path


def as_radiance(i4, i5):
    return planck_radiance(i4, 3.74).astype(np.float32), planck_radiance(i5, 11.45).astype(np.float32)
