"""Training. This module only names the recipes, so it imports without torch."""

from __future__ import annotations

import importlib
import importlib.util
from typing import TYPE_CHECKING

from flightsw.base.errors import require, unknown

if TYPE_CHECKING:
    from ground_tools.train.recipe import Recipe

#: Name: the module whose own `RECIPES` holds it, and what it trains.
RECIPES = {
    "ember-fire": ("optical.ember_fire", "EmberNet's fire head, on simulated and real fire added to real backgrounds"),
    "ember-scar": ("optical.ember_scar", "EmberNet's scar head, on real scars moved onto every landscape"),
    "tinyfirenet": ("optical.tinyfirenet", "TinyFireNet, on injected fire and real scars"),
    "mobilenet-v3-small": ("optical.tinyfirenet", "MobileNetV3-Small, TinyFireNet's rival, on the same windows"),
    "trimmed-unet": ("optical.tinyfirenet", "a U-Net, TinyFireNet's rival, on the pixels of the same windows"),
    "embernet-mwir": ("mwir.ember_mwir", "EmberNet for one uncalibrated MWIR band, on injected fire"),
    "embernet-thermal": ("thermal.ember_thermal", "EmberNet for calibrated 4 and 11 um, on injected and real fire"),
    **{f"hr-unetpp-{n}": ("mwir.unetpp", f"HR-U-Net++ of depth {n}, DenseMAE's supervised rival") for n in (2, 3, 4)},
    "master-mlp": ("master.mlp", "the 4-feature MLP, on injected fire and decoys"),
    "master-flights": (
        "master.mlp",
        "the same MLP, on threshold labels of the MASTER flights in --data",
    ),
    **{
        f"densemae-{variant}{mode}": ("mwir.densemae", f"DenseMAE, {how}")
        for variant in ("32-trt", "64-trt", "32-dwres", "64-dwres")
        for mode, how in (
            ("", "pretrained and fine-tuned"),
            ("-frozen", "encoder frozen"),
            ("-scratch", "from scratch"),
            ("-ema", "pretrained with EMA distillation too"),
        )
    },
}


def require_torch() -> None:
    require(importlib.util.find_spec("torch"), "training and export need torch: pip install 'flightsw[train]'")


def load_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    require_torch()
    return importlib.import_module(f"{__name__}.{RECIPES[name][0]}").RECIPES[name]
