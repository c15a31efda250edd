"""Training. This module only names the recipes, so it imports without torch."""

from __future__ import annotations

import importlib
import importlib.util
from typing import TYPE_CHECKING

from flightsw.errors import unknown
from flightsw.schema import require

if TYPE_CHECKING:
    from ground_tools.train.recipe import Recipe

#: Name: where its `Recipe` is in this package, and what it trains.
RECIPES = {
    "ember-fire": ("ember_fire:RECIPE", "EmberNet's fire head, on fire injected into real backgrounds"),
    "tinyfirenet": ("tinyfirenet:RECIPE", "TinyFireNet, on injected fire and real scars"),
}


def require_torch() -> None:
    require(importlib.util.find_spec("torch"), "training and export need torch: pip install 'flightsw[train]'")


def load_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    require_torch()
    module, attribute = RECIPES[name][0].split(":")
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
