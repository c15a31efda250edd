"""Turns a sidecar's orbit or samples into the navigation that a pass carries."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from flightsw.base.csv_table import read_table
from flightsw.base.errors import InputError, require
from flightsw.navigation import MAX_GAP_S, Navigation
from ground_tools.ingest.readers.sidecar import RecordedNavigation
from ground_tools.ingest.readers.sidecar_arrays import read_numbers
from ground_tools.orbits import motion
from ground_tools.orbits.elements import check_age, read_satellite

_STATE_COLUMNS = ("time_s", "x_m", "y_m", "z_m", "vx_m_s", "vy_m_s", "vz_m_s")
_ATTITUDE_COLUMNS = ("time_s", "qw", "qx", "qy", "qz")
_SIGHT_COLUMNS = ("x", "y", "z")
#: The assumed error of a position from orbital elements: at their epoch, and for each day since.
_ELEMENT_ERROR_M, _ELEMENT_DRIFT_M = 1000.0, 2000.0
_PROBE_LINES, _PROBE_COLUMNS = 512, 9


def navigated(
    stated: RecordedNavigation,
    folder: Path,
    shape: tuple[int, ...],
    start_s: float | None,
    period_s: float | None,
    line_times_s: np.ndarray | None,
) -> tuple[Navigation, dict[str, Any], tuple[str, ...]]:
    """Returns the navigation, the fields of the pass header that it implies, and notes for the user."""
    if start_s is None or not period_s:
        raise InputError("navigation needs start_time_utc, and line_period_s or line_times_s")
    require(0 <= start_s < 4e9, "start_time_utc must be in 1970-2096")
    sight = _sight(stated, folder, shape[1])
    last_line_s = period_s * shape[0] if line_times_s is None else float(line_times_s[-1]) + period_s
    duration_s = last_line_s + float(sight[:, 3].max())
    if stated.orbit:
        name = None if stated.satellite is None else str(stated.satellite)
        satellite = read_satellite(folder / stated.orbit, name, start_s)
        age_days = check_age(satellite, start_s, start_s + duration_s)
        states = motion.states_at(satellite, start_s, motion.sample_times_s(duration_s))
        errors = stated.errors.over(position_m=round(_ELEMENT_ERROR_M + _ELEMENT_DRIFT_M * age_days))
    else:
        states, errors = _states(stated, folder, start_s, duration_s), stated.errors.over()
    attitudes = _attitudes(stated, folder, states, start_s, duration_s)
    times_s = np.zeros((0, 1)) if line_times_s is None or shape[0] < 2 else line_times_s[:, None]
    navigation = Navigation(start_s, period_s, states, attitudes, sight, times_s, stated.ground_height_m, errors)
    return navigation, *_facts_and_notes(navigation, shape)


def _table(value: Any, folder: Path, key: str, columns: tuple[str, ...], optional: tuple[str, ...] = ()) -> np.ndarray:
    """Returns a table's rows. Optional columns that it lacks are zero."""
    names = (*columns, *optional)
    if isinstance(value, str) and value.lower().endswith(".csv"):
        rows = read_table(folder / value, dict.fromkeys(names, ()), columns)
        value = [[row.number(name, -1e10, 1e10, 0 if name in optional else None) for name in names] for row in rows]
    table = read_numbers(value, folder, f"navigation.{key}", 2)
    require(table.shape[1] in (len(columns), len(names)), f"a row of navigation.{key} is {', '.join(columns)}")
    require((np.abs(table) < 1e10).all(), f"navigation.{key} holds a number that is not finite, or is out of range")
    return np.pad(table, ((0, 0), (0, len(names) - table.shape[1])))


def _timed_table(value: Any, folder: Path, key: str, columns: tuple[str, ...], duration_s: float) -> np.ndarray:
    """Returns the samples that bear on the recording, so that a whole day's log costs the unit no memory."""
    table = _table(value, folder, key, columns)
    times_s = table[:, 0]
    require(len(table) >= 2 and (np.diff(times_s) > 0).all(), f"navigation.{key} needs two rows or more, in time order")
    spans = f"navigation.{key} spans {times_s[0]:,.1f} to {times_s[-1]:,.1f} s, the recording 0 to {duration_s:,.1f}"
    require(times_s[0] < duration_s and times_s[-1] > 0, f"{spans}; give times in seconds after start_time_utc")
    first, last = np.searchsorted(times_s, [0, duration_s])
    return table[max(first - 2, 0) : last + 2]


def _states(stated: RecordedNavigation, folder: Path, start_s: float, duration_s: float) -> np.ndarray:
    states = _timed_table(stated.states, folder, "states", _STATE_COLUMNS, duration_s)
    require(
        np.linalg.norm(states[:, 1:4], axis=1).min() > 6e6, "navigation.states must be in metres from Earth's centre"
    )
    span_s = np.diff(states[:, :1], axis=0)
    near = span_s[:, 0] <= MAX_GAP_S
    require(near.any(), f"navigation.states needs samples at most {MAX_GAP_S:g} s apart")
    missed_m = np.linalg.norm(np.diff(states[:, 1:4], axis=0) - span_s * (states[1:, 4:] + states[:-1, 4:]) / 2, axis=1)
    allowed_m = 30 + 20 * span_s[:, 0]  # a receiver's noise, and the bend of an orbit
    disagree = "the velocities of navigation.states do not match its positions; they must be in m/s, in the same axes"
    require(np.median((missed_m / allowed_m)[near]) <= 1, disagree)
    return motion.from_celestial(start_s, states) if stated.state_frame == "j2000" else states


def _attitudes(
    stated: RecordedNavigation, folder: Path, states: np.ndarray, start_s: float, duration_s: float
) -> np.ndarray:
    """Returns the turns from the sensor's axes to the Earth's."""
    pointing = stated.pointing
    if stated.attitudes is None:
        return motion.steady_attitudes(pointing, motion.resampled(states, motion.sample_times_s(duration_s)))
    table = _timed_table(stated.attitudes, folder, "attitudes", _ATTITUDE_COLUMNS, duration_s)
    unit = np.abs(np.linalg.norm(table[:, 1:], axis=1) - 1) < 1e-2
    require(unit.all(), "each quaternion of navigation.attitudes must have a length of 1")
    times_s, turns = table[:, 0], Rotation.from_quat(np.roll(table[:, 1:], -1, -1)) * motion.offset(pointing)
    if stated.attitude_frame == "j2000":
        turns = motion.celestial_axes(start_s, times_s) * turns
    elif stated.attitude_frame == "orbit":
        dense_s = _filled(times_s)
        turns = motion.orbit_axes(pointing, motion.resampled(states, dense_s)) * Slerp(times_s, turns)(dense_s)
        times_s = dense_s
    return motion.attitude_table(times_s, turns)


def _filled(times_s: np.ndarray) -> np.ndarray:
    """Returns the times with enough others between them to follow the orbit's axes. Long gaps stay gaps."""
    spans_s = np.diff(times_s)
    parts = np.where(spans_s <= MAX_GAP_S, np.ceil(spans_s / motion.SAMPLE_PERIOD_S), 1).astype(int)
    return np.interp(np.arange(parts.sum() + 1), np.append(0, np.cumsum(parts)), times_s)


def _sight(stated: RecordedNavigation, folder: Path, width: int) -> np.ndarray:
    if stated.field_of_view_deg:
        return motion.pushbroom_sight(width, stated.field_of_view_deg)
    sight = _table(stated.line_of_sight, folder, "line_of_sight", _SIGHT_COLUMNS, ("delay_s",))
    require(len(sight) == width, f"navigation.line_of_sight has {len(sight):,} rows for {width:,} columns")
    lengths = np.linalg.norm(sight[:, :3], axis=1, keepdims=True)
    require(lengths.min() > 0, "navigation.line_of_sight has a direction of no length")
    require(
        0 <= sight[:, 3].min() <= sight[:, 3].max() <= 60, "each delay_s of navigation.line_of_sight must be 0 to 60"
    )
    return np.column_stack([sight[:, :3] / lengths, sight[:, 3]])


def _facts_and_notes(navigation: Navigation, shape: tuple[int, ...]) -> tuple[dict[str, Any], tuple[str, ...]]:
    lines, columns = np.linspace(0, shape[0] - 1, _PROBE_LINES)[:, None], np.linspace(0, shape[1] - 1, _PROBE_COLUMNS)
    sun_zenith, area_m2 = navigation.angles_deg(lines, columns)["sun_zenith"], navigation.footprint_m2(lines, columns)
    check = "check attitude_frame, that quaternions are w, x, y, z and turn the sensor's axes to the frame's"
    require(np.isfinite(area_m2).any(), f"no pixel sees the Earth; {check}, and that samples are under a minute apart")
    facts = {
        "pixel_size_m": float(f"{np.sqrt(np.nanmedian(area_m2)):.4g}"),
        "sun_elevation_deg": round(90 - float(np.nanmedian(sun_zenith)), 2),
    }
    lost = float(np.isnan(sun_zenith).mean())
    notes = {
        f"about {lost:.1%} of pixels have no position: they miss the Earth, or no samples cover their time": lost,
        "alerts will not give their position's uncertainty; state navigation.errors.attitude_deg": (
            navigation.errors.attitude_deg is None
        ),
    }
    return facts, tuple(note for note, holds in notes.items() if holds)
