"""Generated thermal scenes as each thermal profile's sensor gives them, and flights of them in this process."""

import functools
import tempfile
from pathlib import Path

import numpy as np

from flightsw.bands import RADIANCE, Band, brightness_temperature_k, planck_radiance
from flightsw.config.options import RunOptions
from flightsw.executive.startup import run_file
from ground_tools.decode import read_downlink
from ground_tools.science.scene import Scene
from ground_tools.simulate.optical.landscape import Window
from ground_tools.simulate.thermal import master, mwir
from ground_tools.simulate.thermal.microbolometer import Microbolometer

SHAPE = (400, 288)
CALIBRATED = {
    "mwir": Band("mwir", 0.001, unit=RADIANCE, wavelength_um=3.8),
    "t4": Band("t4", 0.02, saturation=25000, wavelength_um=3.8),
}


@functools.cache
def _ground(seed, night, shape):
    return mwir.procedural_ground(Window(seed, *shape), night)


def ground(seed=1, night=False, shape=SHAPE):
    """Returns T4 and T11 of land, lakes and broken cloud."""
    return tuple(plane.copy() for plane in _ground(seed, night, shape))


def plain(kelvin, shape=(96, 96)):
    return kelvin + np.random.default_rng(int(kelvin)).normal(0, 0.2, shape).astype(np.float32)


def with_fire(t4, t11, share, fire_k=800.0):
    """Returns both bands once `share` of each pixel burns."""
    return tuple(
        brightness_temperature_k(
            (1 - share) * planck_radiance(kelvin, wavelength) + share * planck_radiance(fire_k, wavelength), wavelength
        ).astype(np.float32)
        for kelvin, wavelength in ((t4, 3.8), (t11, 11.3))
    )


def share_for(t4_k, fire_k=800.0):
    """Returns the share of a pixel at 290 K that must burn for it to read `t4_k`."""
    fire, pixel, cool = (planck_radiance(kelvin, 3.8) for kelvin in (fire_k, t4_k, 290))
    return (pixel - cool) / (fire - cool)


def scene(roles, t4, t11=None, night=False, sensor=None):
    """`roles` is "counts" for a microbolometer's, or else names the calibrated bands."""
    header = {"sun_elevation_deg": -30.0 if night else 50.0}
    radiance = planck_radiance(t4, 3.8).astype(np.float32)
    if roles == "counts":
        sensor = sensor or Microbolometer(failed_share=0, dropout_share=0)
        counts = sensor.counts(radiance, np.random.default_rng(0))
        return Scene("test", {"mwir": sensor.band.values(counts)}, {"mwir": sensor.band}, header)
    values = {"mwir": radiance, "t4": t4, "t11": t11}
    return Scene("test", {role: values[role] for role in roles.split()}, CALIBRATED, header)


def airborne_line(seed, lines, night):
    """Returns the three bands of a MASTER line with fire and decoys, and its fire mask."""
    mix = mwir.FireMix((1.0, 60.0), front_share=0.7)
    values, excess = master.burning_scene(*ground(seed, night, (lines, 716)), night, seed, 3e-4, mix, 0.01)
    return values, mwir.fire_truth(excess)[0]


def flown(profile, scene, *sets, **options):
    """Returns the decoded pass."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, sets = Path(scratch), ("budgets.memory_mib=100000", *sets)
        run_file(scene.write_pass(folder / "scene.pass"), folder / "run", RunOptions(profile, sets=sets, **options))
        (decoded,) = read_downlink(folder / "run" / "downlink.bin")
    return decoded
