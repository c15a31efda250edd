"""Writes MASTER Level 1B files to the published layout, since no real one is at hand."""

import numpy as np
from pyhdf.SD import SD, SDC

from flightsw.bands import planck_radiance

T4, T11, SWIR = 30, 47, 20
WAVELENGTHS_UM = {T4: 3.903, T11: 11.327}
INTERCEPTS_K = {T4: 0.62, T11: 0.11}
SLOPES = {T4: 0.9992, T11: 0.9996}
SCALES = {T4: 0.01, T11: 0.002, SWIR: 0.01}
TYPES = {"int16": SDC.INT16, "int32": SDC.INT32, "float32": SDC.FLOAT32, "float64": SDC.FLOAT64}


def track(shape, latitude=36.4, longitude=-112.1, pixel_m=10.0, heading_deg=0.0):
    """Positions of a straight line whose first scan is centred on `latitude`, `longitude`."""
    along, across = np.meshgrid(np.arange(shape[0]), np.arange(shape[1]) - (shape[1] - 1) / 2, indexing="ij")
    sine, cosine = np.sin(np.radians(heading_deg)), np.cos(np.radians(heading_deg))
    degrees = pixel_m / 111_195
    north, east = along * cosine - across * sine, along * sine + across * cosine
    return latitude + north * degrees, longitude + east * degrees / np.cos(np.radians(latitude))


def scanned_position(shape, height_m=6000.0, advance_m=12.0):
    """Positions under a scanner of equal steps in angle, and each column's width on the ground."""
    angle = np.radians(np.linspace(-42.96, 42.96, shape[1]))
    north, east = np.meshgrid(advance_m * np.arange(shape[0]), height_m * np.tan(angle), indexing="ij")
    width_m = height_m * (angle[1] - angle[0]) / np.cos(angle) ** 2
    return (36 + north / 110_959, -112 + east / 90_163), width_m


def write_master_line(
    folder,
    t4,
    t11,
    swir,
    *,
    line=1,
    position=None,
    night=False,
    start_hours=19.5,
    dtype="int16",
    scales=None,
    tops=None,
):
    """From kelvin, kelvin and W/m2/sr/um, NaN at fill. `position` is (latitude, longitude) arrays. Returns the path.

    `scales` changes those of some channels, or adds channels at 4.06 um. `tops` are radiances at which channels clip.
    """
    scales = SCALES | (scales or {})
    wavelengths_um = {channel: 4.06 for channel in scales if channel != SWIR} | WAVELENGTHS_UM
    shape = np.shape(t4)
    data = np.zeros((shape[0], 50, shape[1]), dtype)
    for channel, scale in scales.items():
        values = {T11: t11, SWIR: swir}.get(channel, t4)
        if channel in wavelengths_um:
            kelvin = values * SLOPES.get(channel, 1) + INTERCEPTS_K.get(channel, 0)
            values = planck_radiance(kelvin, wavelengths_um[channel])
        stored = np.minimum(np.asarray(values, float), (tops or {}).get(channel, np.inf)) / scale
        if data.dtype.kind == "i":
            stored = np.minimum(np.rint(stored), np.iinfo(dtype).max)
        data[:, channel] = np.nan_to_num(stored, nan=-999)
    latitude, longitude = position or track(shape)
    scan_deg = np.broadcast_to(np.linspace(-42.96, 42.96, shape[1]), shape)

    def channels(values, other):
        return np.array([values.get(channel, other) for channel in range(50)], np.float32)

    datasets = {
        "CalibratedData": data,
        "EffectiveCentralWavelength_IR_bands": channels(wavelengths_um, -99),
        "TemperatureCorrectionIntercept": channels(INTERCEPTS_K, 0),
        "TemperatureCorrectionSlope": channels(SLOPES, 1),
        "PixelLatitude": np.nan_to_num(latitude, nan=-999).astype(np.float32),
        "PixelLongitude": np.nan_to_num(longitude, nan=-999).astype(np.float32),
        "SolarZenithAngle": np.full(shape, 125 if night else 35, np.float32),
        "SolarAzimuthAngle": np.full(shape, 180, np.float32),
        "SensorZenithAngle": np.abs(scan_deg).astype(np.float32),
        "SensorAzimuthAngle": np.where(scan_deg < 0, 90, 270).astype(np.float32),
        "ScanlineTime": (start_hours + np.arange(shape[0]) / 12.5 / 3600) % 24,
        "YearMonthDay": np.full(shape[0], 20231019, np.int32),
    }
    folder.mkdir(parents=True, exist_ok=True)
    clock = f"{int(start_hours):02}{int(start_hours % 1 * 60):02}"
    path = folder / f"MASTERL1B_2480103_{line:02}_20231019_{clock}_{clock}_V01.hdf"
    file = SD(str(path), SDC.WRITE | SDC.CREATE | SDC.TRUNC)
    file.FlightNumber, file.FlightComment, file.day_night_flag = "24-801-03", "simulated", "N" if night else "D"
    for name, values in datasets.items():
        dataset = file.create(name, TYPES[values.dtype.name], values.shape)
        dataset[:] = values
        if name == "CalibratedData":
            dataset.attr("scale_factor").set(SDC.FLOAT32, channels(scales, 0.1).tolist())
        dataset.endaccess()
    file.end()
    return path
