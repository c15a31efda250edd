"""EmberNet for calibrated 4 and 11 um bands, with SWIR if there is any: it judges a 4 x 4 core in kelvin."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import numpy as np
import torch

from flightsw.base.errors import require
from flightsw.bundle import Channel, Head, Target
from ground_tools.progress import track
from ground_tools.train.base_model import base_head, load_weights
from ground_tools.train.recipe import Recipe, Trained, TrainingRun
from ground_tools.train.thermal.backgrounds import Ground
from ground_tools.train.thermal.blocks import SHAPE, random_block
from ground_tools.train.thermal.gated import FINE_TUNING_STEPS, GatedTiles, describe_steps, train_on_tiles
from ground_tools.train.thermal.network import ThermalEmberNet

PROFILE = "pi3-thermal"
CORE, HALO = 4, 8
STEPS, STEPS_PER_BLOCK = 36_000, 4
CONTRAST_GAIN, PRIOR_SHIFT = 4.0, 2.1
PIXEL_SIZE_M = (100.0, 4000.0)
#: All lie within about 3 of zero, since INT8 gives them one scale. The last is 1 at fill and 0 elsewhere.
CHANNELS = (
    Channel("t4", mean=300.0, std=20.0, clip=(-3.0, 3.0)),
    Channel("t4", minus="t11", transform="asinh", knee=10.0, mean=0.6, std=0.7, clip=(-3.0, 3.0)),
    Channel("t11", mean=280.0, std=20.0, clip=(-3.0, 3.0)),
    Channel("swir", transform="asinh", knee=1.0, std=1.5, clip=(0.0, 3.0), missing=-1.0),
    Channel("t11", std=1e12, missing=1.0),
)
HEAD = Head("fire", "segment", CHANNELS, (Target("fire"),), tile=CORE + 2 * HALO, stride=CORE, halo=HALO, batch=16)
WITHOUT_SWIR = dataclasses.replace(HEAD, channels=tuple(channel for channel in CHANNELS if channel.band != "swir"))


def network_of(channels: int) -> ThermalEmberNet:
    return ThermalEmberNet(HEAD if channels == len(CHANNELS) else WITHOUT_SWIR)


def train(job: TrainingRun) -> Trained:
    known = not job.bands or {"t4", "t11"} <= set(job.bands) <= {"t4", "t11", "swir"}
    require(known, "embernet-thermal reads t4,t11 or t4,t11,swir; for one band, train embernet-mwir")
    head = WITHOUT_SWIR if job.bands and "swir" not in job.bands else HEAD
    network = _starting_network(job.base, head) if job.base else ThermalEmberNet(head)
    steps = job.steps or (FINE_TUNING_STEPS if job.base else STEPS)
    ground, count = Ground.of(job, ("t4", "t11")), max(steps // STEPS_PER_BLOCK, 12)
    blocks = (
        random_block(ground.scenes, np.random.default_rng([job.seed, index]))
        for index in track(range(count), "Simulating blocks")
    )
    tiles = GatedTiles.cut(blocks, head, PROFILE, job.seed)
    train_on_tiles(network, tiles, job, steps, CONTRAST_GAIN, PRIOR_SHIFT)
    card = (
        f"Trained on {count:,} blocks of {SHAPE[0]} x {SHAPE[1]} pixels: fire and decoys injected into "
        f"{ground.description}. Any SWIR was simulated. {describe_steps(job, steps)}"
    )
    return Trained(network, head, *tiles.samples(job.seed), card, PIXEL_SIZE_M, ground.own_scenes)


def _starting_network(base: Path, head: Head) -> ThermalEmberNet:
    """Returns a network for `head` that answers as the bundle's does on the channels that both have."""
    channels = base_head(base, "fire").channels
    require(channels in (CHANNELS, WITHOUT_SWIR.channels), f"{base} is no embernet-thermal; train without --from")
    earlier, network = network_of(len(channels)), ThermalEmberNet(head)
    load_weights(earlier, base, "fire")
    weights = earlier.state_dict()
    filters = dict(zip(channels, weights["stem.weight"].unbind(1), strict=True))
    weights["stem.weight"] = torch.stack([filters.pop(c, torch.zeros(16, 5, 5)) for c in head.channels], 1)
    weights["stem.bias"] += sum(channel.missing * dropped.sum((1, 2)) for channel, dropped in filters.items())
    network.load_state_dict(weights)
    return network


RECIPES = {"embernet-thermal": Recipe(network_of, train, options=("scenes", "base", "bands"))}
