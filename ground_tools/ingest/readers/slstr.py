"""Sentinel-3 SLSTR Level 1, nadir view: the fire channel F1 as `mwir` and `t4`, and S8 as `t11`."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flightsw.base.errors import require
from ground_tools.ingest.netcdf import open_netcdf, read_values, reading
from ground_tools.ingest.product import Found, IngestOptions, Product, layered_product, posix_time_s
from ground_tools.ingest.readers.slstr_orphans import merge_orphans
from ground_tools.ingest.thermal import Channel, thermal_layers
from ground_tools.ingest.ties import (
    Placement,
    interpolated,
    interpolated_angles,
    place_swath,
    sun_at,
    sun_elevation_deg,
)

F1_WAVELENGTH_UM, S8_WAVELENGTH_UM = 3.74, 10.85
F1_SATURATION_K, S8_SATURATION_K = 500.0, 350.0
TIE_COLUMNS = 16
_F1_NAMES = ("F1_BT_fn", "F1_BT_in")  # before 2020 F1 shared the thermal grid
_MEMBER = re.compile(r"\w+_[abcfit][nox]\.nc|viscal\.nc|xfdumanifest\.xml")
_SATURATED = 16  # an exception flag
_ANGLES = {"sun": "solar", "view": "sat"}


def find_slstr(files: Sequence[Path]) -> list[Found]:
    members = tuple(path for path in files if _MEMBER.fullmatch(path.name))
    ours = any(re.match(r"[FS]\d_BT_|geodetic_tx", path.name) for path in members)
    return [Found((members[0].parent, *members), functools.partial(_open, members[0].parent))] if ours else []


def _open(folder: Path, options: IngestOptions, stack: contextlib.ExitStack) -> Product:
    name = next((name for name in _F1_NAMES if (folder / f"{name}.nc").exists()), "")
    require(name, f"{folder} is missing F1_BT_fn.nc, the fire channel; S7 will not do, since it clips at 312 K")
    path = folder / f"{name}.nc"
    file = open_netcdf(path, stack)
    with reading(path):
        f1 = file[name]
        require(f1.ndim == 2 and min(f1.shape) >= 2, f"{path} holds no image")
        start_s = posix_time_s(file.start_time, f"{path}: start_time")
        period_s = (posix_time_s(file.stop_time, f"{path}: stop_time") - start_s) / (f1.shape[0] - 1)
        product_name, track_column = str(file.product_name), int(file.track_offset)
        f1_k = _temperatures_k(file, name, F1_SATURATION_K)
        notes, orphans = [], name.replace("BT", "BT_orphan")
        if orphans in file.variables and file[orphans].ndim == 2 and len(file[orphans]) == len(f1_k):
            lost = merge_orphans(f1_k, _temperatures_k(file, orphans, F1_SATURATION_K), folder, name[-2:])
            notes += [f"{lost} hot orphan pixels are left out; cartesian_{name[-2:]}.nc would place them"] * bool(lost)
    s8 = None
    if (s8_path := folder / "S8_BT_in.nc").exists():
        with reading(s8_path):
            s8_k = _temperatures_k(open_netcdf(s8_path, stack), "S8_BT_in", S8_SATURATION_K)
        require(s8_k.shape == f1.shape, f"{s8_path} and {path.name} differ in size")
        s8 = Channel(s8_k.__getitem__, S8_WAVELENGTH_UM, S8_SATURATION_K)
    layers = thermal_layers(options, Channel(f1_k.__getitem__, F1_WAVELENGTH_UM, F1_SATURATION_K), s8)
    placed = _place(folder, f1.shape, track_column, sun_at(start_s, period_s))
    return layered_product(
        product_name.removesuffix(".SEN3"),
        f1.shape,
        layers,
        placed.ties,
        notes=(*notes, *placed.notes),
        start_time_s=start_s,
        line_period_s=period_s,
        sun_elevation_deg=sun_elevation_deg(placed.ties),
        labels={"satellite": f"Sentinel-{product_name[1:3]}", "instrument": "SLSTR"},
        **placed.facts,
    )


def _temperatures_k(file: Any, name: str, saturation_k: float) -> np.ndarray:
    """Returns a variable's brightness temperatures, at the ceiling wherever they are flagged as saturated."""
    kelvin, flags = read_values(file[name]), file.variables.get(name.replace("BT", "exception"))
    if flags is not None and flags.shape == kelvin.shape:
        kelvin[np.nan_to_num(read_values(flags)).astype(int) & _SATURATED > 0] = saturation_k
    return kelvin


def _place(folder: Path, shape: tuple[int, ...], track_column: int, angles: Any) -> Placement:
    """Returns the image's place on Earth.

    The image and the product's tie grid are lined up by the column in which each has the satellite's track.
    """
    geodetic, geometry = folder / "geodetic_tx.nc", folder / "geometry_tn.nc"
    if not geodetic.exists():
        return Placement(notes=(f"{geodetic.name} is missing",))
    with contextlib.ExitStack() as stack:
        with reading(geodetic):
            file = open_netcdf(geodetic, stack)
            require(file["latitude_tx"].shape[0] == shape[0], f"{geodetic} has a different number of lines from F1")
            shift = TIE_COLUMNS * int(file.track_offset) - track_column
            locate = interpolated(read_values(file["latitude_tx"]), read_values(file["longitude_tx"]), 1, TIE_COLUMNS)

        def read_angle(plane: str) -> np.ndarray:
            body, angle = plane.split("_")
            with reading(geometry):
                return read_values(open_netcdf(geometry, stack)[f"{_ANGLES[body]}_{angle}_tn"])

        if geometry.exists():
            angles = interpolated_angles(read_angle, list(_ANGLES), 1, TIE_COLUMNS)
        return place_swath(
            shape,
            lambda lines, columns: locate(lines, columns + shift),
            lambda lines, columns, *position: angles(lines, columns + shift, *position),
        )
