"""Detection probability against fire area: simulated fires on real backgrounds, seen by each profile's own sensor."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from flightsw.bands import brightness_temperature_k, planck_radiance
from flightsw.base.errors import require
from flightsw.config.loading import load_profile
from flightsw.config.sensor import Sensor
from ground_tools.datasets.optical import Sample
from ground_tools.evaluate import Request
from ground_tools.evaluate.detectors import RULES, Detector, chosen_samples, flown, gate_alone, seen_warnings
from ground_tools.evaluate.metrics import FIRE, half_detection_area
from ground_tools.evaluate.results import Plot, Results, Table
from ground_tools.evaluate.suites.optical import Row, false_fire, judge_all
from ground_tools.progress import track
from ground_tools.science import optical_rules
from ground_tools.science.intervals import share_interval
from ground_tools.science.scene import Scene
from ground_tools.simulate.instrument import WAVELENGTH_UM, Optics, channels
from ground_tools.simulate.optical.physics import Canvas, Flames
from ground_tools.simulate.optical.wildfire import fuel

SPACING_PIXELS = 24
#: By temperature, in steps of the square root of two, for pixels of _USUAL_PIXEL_M. They grow with a pixel's area.
AREAS_M2 = {kelvin: least * 2 ** (np.arange(14) / 2) for kelvin, least in ((600, 12.0), (800, 0.8), (1000, 0.16))}
_USUAL_PIXEL_M = 30.0
_OPAQUE_BLUE = 0.3  # no fire is put on cloud or snow
_UNKNOWN_SUN_ELEVATION_DEG = 55.0


def evaluate(request: Request) -> Results:
    samples = [s for s in chosen_samples(request, ("fire-free", "town")) if "swir1" in s.scene.values]
    require(samples, "the rules need swir1, which none of the chosen scenes has")
    groups: dict[str, tuple[Sensor, list[Detector]]] = {}  # so that the rules run once for each sensor
    for profile in request.profiles or ("pi3-landsat",):
        sensor, detector = load_profile(profile, request.sets, request.backend).sensor, flown(profile, request)
        seeing = repr((Optics.of(sensor, 0), sensor.noise, sensor.bit_depth, sensor.saturation))
        groups.setdefault(seeing, (sensor, []))[1].extend([detector, gate_alone(profile, request, detector)])
    tables, plots = [], []
    for number, (sensor, detectors) in enumerate(groups.values(), 1):
        table, curves = _score(sensor, [*detectors, *RULES], samples, request.seed)
        tables.append(table)
        plots += [dataclasses.replace(plot, name=plot.name + f"-{number}" * (number > 1)) for plot in curves]
    return Results(tables, plots, seen_warnings(detector for _, group in groups.values() for detector in group))


def _score(sensor: Sensor, detectors: list[Detector], samples: Sequence[Sample], seed: int) -> tuple[Table, list[Plot]]:
    optics = Optics.of(sensor, _USUAL_PIXEL_M)
    grounds = [ground for sample in samples if (ground := _resampled(sample, sensor.pixel_size_m))]
    require(grounds, f"every chosen scene is under {SPACING_PIXELS} pixels of {optics.pixel_size_m:g} m across")
    rows: dict[str, Row] = {detector.name: dict(detector.heading) for detector in detectors}
    plots, fires = [], 0
    for kelvin, usual_m2 in AREAS_M2.items():
        areas_m2 = usual_m2 * (optics.pixel_size_m / _USUAL_PIXEL_M) ** 2
        tallies: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, len(AREAS_M2[800]))))
        for sample in track(grounds, f"Injecting fire at {kelvin} K"):
            rng = np.random.default_rng([seed, kelvin, *sample.name.encode()])
            lines, columns = _sites(sample, rng)
            sizes = (rng.permutation(len(lines)) + rng.integers(len(areas_m2))) % len(areas_m2)
            flames = Flames(lines, columns, areas_m2[sizes], np.full(len(lines), kelvin))
            scene = _sensed(sample.scene, flames, sensor, rng)
            fires += len(sizes)
            for detector in (detector for detector in detectors if sample.fold in detector.folds):
                found = optical_rules.grow(detector.judge(scene, sample.fold).detections == FIRE)[lines, columns]
                tallies[detector.name] += [np.bincount(sizes, weights, len(areas_m2)) for weights in (found, None)]
        curves = {name: (areas_m2, found / np.maximum(tried, 1)) for name, (found, tried) in tallies.items()}
        for name, curve in curves.items():
            rows[name][f"{kelvin} K, m2"] = half_detection_area(*curve)
            rows[name][f"{kelvin} K, 95% interval"] = _interval(areas_m2, *tallies[name])
        title = f"Simulated fire at {kelvin} K on real backgrounds, in {optics.pixel_size_m:g} m pixels"
        plots.append(Plot(f"detection-{kelvin}k", title, "fire area, m2", "detection probability", curves, log_x=True))
    no_fire, rng = Flames(*np.zeros((4, 0))), np.random.default_rng(seed)
    unburnt = [dataclasses.replace(one, scene=_sensed(one.scene, no_fire, sensor, rng)) for one in grounds]
    for detector in detectors:
        false = false_fire(judge_all(detector, unburnt))
        rows[detector.name] |= {name: cell for name, cell in false.items() if name.endswith("events")}
    note = (
        f"SIMULATED: {fires:,} fires on {len(grounds)} real scenes, each centred on a pixel, and seen with the "
        f"profile's noise, bit depth and saturation in {optics.pixel_size_m:g} m pixels that are blurred by "
        f"{optics.blur_pixels:g} pixel. A fire is found if a pixel within one of it is reported. "
        "The events are false ones, on the same scenes with no fire added."
    )
    return Table("Fire area found half the time", note, list(rows.values())), plots


def _interval(areas_m2: np.ndarray, found: np.ndarray, tried: np.ndarray) -> str:
    """Returns the areas at which the upper and the lower bound on the probability reach one half."""
    lower, upper = share_interval(found, tried)
    low, high = (half_detection_area(areas_m2, bound) for bound in (upper, lower))
    if math.isnan(low) and upper[0] < 0.5:
        low = areas_m2[-1]
    low, high = (float(f"{bound:.3g}") for bound in (np.nan_to_num(low), high))
    return f"{low:,g} " + ("or more" if math.isnan(high) else f"to {high:,g}")


def _resampled(sample: Sample, pixel_size_m: float | None) -> Sample | None:
    """Returns the ground in pixels of that size, or None if too few are left.

    It averages the whole number of the scene's pixels that comes nearest, so finer pixels get no more detail.
    """
    scene = sample.scene
    if not pixel_size_m:
        return sample
    factor = max(round(pixel_size_m / (scene.header.get("pixel_size_m") or _USUAL_PIXEL_M)), 1)
    lines, width = (side // factor for side in scene.shape)
    if min(lines, width) < SPACING_PIXELS:
        return None

    def blocks(plane: np.ndarray) -> np.ndarray:
        return plane[: lines * factor, : width * factor].reshape(lines, factor, width, factor)

    header = {"pixel_size_m": pixel_size_m, "sun_elevation_deg": scene.header.get("sun_elevation_deg")}
    values = {role: blocks(plane).mean((1, 3)) for role, plane in scene.values.items()}
    masks: dict[str, Any] = {
        name: blocks(mask).any((1, 3)) for name, mask in vars(sample).items() if isinstance(mask, np.ndarray)
    }
    return dataclasses.replace(sample, scene=Scene(scene.name, values, scene.bands, header), **masks)


def _sites(sample: Sample, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Returns the lines and columns of a lattice over the scene's land."""
    scene, lattice = sample.scene, np.zeros(sample.scene.shape, bool)
    first_line, first_column = rng.integers(SPACING_PIXELS, size=2)
    lattice[first_line::SPACING_PIXELS, first_column::SPACING_PIXELS] = True
    land = fuel(Canvas.over(scene.values)) & (scene.values["blue"] < _OPAQUE_BLUE)
    return np.nonzero(lattice & land & ~sample.ignore_fire)


def _sensed(scene: Scene, flames: Flames, sensor: Sensor, rng: np.random.Generator) -> Scene:
    """Returns the scene with the fires, as the sensor reads it.

    A real scene has its own noise, bit depth and saturation, so the sensor adds only those that its profile states.
    """
    sunlight = math.sin(math.radians(scene.header.get("sun_elevation_deg") or _UNKNOWN_SUN_ELEVATION_DEG))
    added = Optics.of(sensor, _USUAL_PIXEL_M).fire_signals(flames, scene.values, scene.shape, sunlight)
    own = {channel.band.role: channel for channel in channels(sensor, sunlight)}
    values, bands = {}, dict(scene.bands)
    for role, plane in scene.values.items():
        signal = (planck_radiance(plane, WAVELENGTH_UM[role]) if role == "tir" else plane) + added.get(role, 0)
        if role in (sensor.noise or ()):
            signal = signal + own[role].noise * rng.standard_normal(scene.shape)
        values[role] = (brightness_temperature_k(signal, WAVELENGTH_UM[role]) if role == "tir" else signal).astype("f4")
        if role in own and (sensor.bit_depth or role in (sensor.saturation or ())):
            bands[role] = band = own[role].band
            values[role] = band.values(band.counts(values[role]))
    return dataclasses.replace(scene, values=values, bands=bands)
