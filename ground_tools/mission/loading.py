"""Reads a scenario, applies `--set`, and loads the profile that it flies."""

from __future__ import annotations

import dataclasses
import difflib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import shapely

from flightsw.base.errors import InputError, require, unknown
from flightsw.base.schema import build, check_version
from flightsw.base.yaml_file import parse_yaml, read_yaml
from flightsw.config.boards import on_board
from flightsw.config.loading import DEFAULT_PROFILE, PATH_KEYS, built_in_profiles, default_profile, load_profile
from flightsw.config.profile import Profile
from ground_tools.ingest import find_products, open_product
from ground_tools.mission.regions import read_outlines
from ground_tools.mission.scenario import FORMAT_VERSION, Scenario
from ground_tools.mission_control.contacts import station_rows
from ground_tools.simulate.raw_sensor import flawless

EXAMPLES = {path.stem: path for path in sorted(Path(__file__).with_name("examples").glob("*.yaml"))}
DEFAULT_EXAMPLE = "day"
_SCENARIO_KEYS = {field.name for field in dataclasses.fields(Scenario)}
_PROFILE_KEYS = {field.name for field in dataclasses.fields(Profile)}
#: A key this much like one of the scenario's own is taken for a misspelling of it.
_MISSPELLING = 0.75
#: Setting the first of each pair clears the others, so that `--set` can switch from one way to the other.
_RIVALS = {
    "orbit.file": ("altitude_km", "inclination_deg", "local_time_h"),
    "orbit.altitude_km": ("file", "satellite"),
    "imaging.duty_cycle": ("targets", "regions"),
    "imaging.targets": ("duty_cycle",),
    "imaging.regions": ("duty_cycle",),
}


def load_scenario(path: Path | str | None = None, sets: Sequence[str] = ()) -> Scenario:
    """Returns the scenario of a file, or an example by name, with `sets` as KEY=VALUE. A profile's keys may be set too.

    Paths are relative to the file, or in `sets` to the current folder.
    """
    example = EXAMPLES.get(str(path or DEFAULT_EXAMPLE)) if not (path and Path(path).is_file()) else None
    path = example or Path(path or "")
    document = {"name": path.stem, **read_yaml(path)}
    source = "the example scenario" if example else str(path)
    check_version(document.get("format_version", FORMAT_VERSION), FORMAT_VERSION, source)
    try:
        _normalise(document, path.parent)
        for text in sets:
            _apply(document, text)
            _normalise(document, Path())
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return build(Scenario, document, source)


def scenario_profile(scenario: Scenario) -> Profile:
    """Simulated passes need no correction, so with those the profile has none."""
    profile = _stated_profile(scenario)
    return profile if scenario.pool.recorded else flawless(profile.with_width_of(profile.read_calibration()))


def _stated_profile(scenario: Scenario) -> Profile:
    name = scenario.profile or _default_profile(scenario)
    sets = [f"{key}={_as_text(value)}" for key, value in scenario.settings.items()]
    profile = load_profile(name, sets)
    if scenario.board in (None, profile.board.name):
        return profile
    moved = on_board(profile, str(scenario.board))
    parts = {"backend": moved.backend, "stand_in": moved.stand_in, "board": vars(moved.board)}
    move = [f"{key}={_as_text(value)}" for key, value in {**parts, "budgets": vars(moved.budgets)}.items()]
    return load_profile(name, [*move, *sets])


def recorded_products(scenario: Scenario) -> list[Path]:
    """Returns each pass or product that the scenario's pool names, or that lies in a folder which it names."""
    products = [product for name in scenario.pool.recorded for product in find_products(name)]
    require(products, "pool.recorded holds no pass or product")
    return products


def _default_profile(scenario: Scenario) -> str:
    if not scenario.pool.recorded:
        return DEFAULT_PROFILE
    with open_product(recorded_products(scenario)[0]) as product:
        return default_profile(product.header.roles, product.header.labels)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _apply(document: dict[str, Any], text: str) -> None:
    """Sets one key. `null` removes it, and a key that only a profile has goes among the scenario's settings."""
    key, equals, spelled = (part.strip() for part in text.partition("="))
    require(key and equals and key.count(".") < 8, f"--set takes KEY=VALUE, not {text!r}")
    value, key = parse_yaml(spelled, f"--set {key}"), "board" if key == "board.name" else key
    first, *rest = key.split(".")
    if first == "settings" and rest:
        parts = [first, ".".join(rest)]
    elif first in _SCENARIO_KEYS and not (first == "board" and rest):
        parts = [first, *rest]
    elif first in _PROFILE_KEYS or not difflib.get_close_matches(first, _SCENARIO_KEYS, cutoff=_MISSPELLING):
        parts = ["settings", key]  # the profile refuses what is neither its key nor a threshold's name
    else:
        raise unknown("key", key, _SCENARIO_KEYS)
    holder = document
    for part in parts[:-1]:
        if not isinstance(holder.get(part), dict):
            holder[part] = {}
        holder = holder[part]
    if value is None and (parts[0] != "settings" or key == "settings"):  # a profile's own key may be set to null
        require(parts[-1] in holder or key in _SCENARIO_KEYS, f"--set {key}=null has nothing to remove")
        holder.pop(parts[-1], None)
        return
    holder.pop(parts[-1], None)  # so that a setting which is made again comes last
    holder[parts[-1]] = value
    for rival in _RIVALS.get(".".join(parts[:2]), ()):
        document[first].pop(rival, None)
    if key == "pool.recorded" and isinstance(document.get("imaging"), dict):
        document["imaging"].pop("pass_s", None)


def _normalise(document: dict[str, Any], folder: Path) -> None:
    """Makes paths absolute, and turns each table of places into a mapping by name."""
    orbit, imaging, pool, settings = (_section(document, name) for name in ("orbit", "imaging", "pool", "settings"))
    if "stations" in document:
        document["stations"] = _by_name(document["stations"], "stations", folder)
    if "targets" in imaging:
        imaging["targets"] = _by_name(imaging["targets"], "imaging.targets", folder)
    if "regions" in imaging:
        imaging["regions"] = _regions(imaging["regions"], folder)
    if isinstance(orbit.get("file"), str):
        orbit["file"] = _existing(folder, orbit["file"], "orbit.file")
    if isinstance(recorded := pool.get("recorded"), str | list):
        names = [recorded] if isinstance(recorded, str) else recorded
        pool["recorded"] = [_existing(folder, str(name), "pool.recorded") for name in names]
    if isinstance(profile := document.get("profile"), str) and profile not in built_in_profiles():
        document["profile"] = _beside(folder, profile)
    for key in PATH_KEYS:
        if isinstance(settings.get(key), str):
            settings[key] = _beside(folder, settings[key])


def _section(document: dict[str, Any], name: str) -> dict[str, Any]:
    section = document.get(name)
    return section if isinstance(section, dict) else {}


def _beside(folder: Path, name: str) -> str:
    """Returns the path of a file of that name if there is one, and otherwise the name."""
    require(name.isprintable(), f"{name!r} is not a file's name")
    path = folder / os.path.expanduser(name)  # noqa: PTH111
    return str(path.absolute()) if path.exists() else name


def _existing(folder: Path, name: str, key: str) -> str:
    path = _beside(folder, name)
    require(Path(path).is_absolute() and Path(path).exists(), f"{key} names {name}, which does not exist")
    return path


def _regions(regions: Any, folder: Path) -> Any:
    """Takes regions as a GeoJSON file of named features, or by name, each a box or a GeoJSON file."""
    key = "imaging.regions"
    if isinstance(regions, str):
        outlines = read_outlines(Path(_existing(folder, regions, key)))
        return {name: {"wkt": outline.wkt} for name, outline in outlines.items()}
    named = _by_name(regions, key, folder)
    for name, region in named.items() if isinstance(named, dict) else ():
        if isinstance(region, str):
            outlines = read_outlines(Path(_existing(folder, region, f"{key}.{name}")))
            named[name] = {"wkt": shapely.union_all(list(outlines.values())).wkt}
        elif isinstance(region, list) and len(region) == 4:
            named[name] = dict(zip(("west", "south", "east", "north"), region, strict=True))
    return named


def _by_name(places: Any, key: str, folder: Path) -> Any:
    """Takes places as a mapping by name, a list of rows with names, or a CSV file."""
    if isinstance(places, str):
        places = station_rows(Path(_existing(folder, places, key)))
        if key != "stations":
            places = [{name: row[name] for name in ("name", "latitude", "longitude") if name in row} for row in places]
    if isinstance(places, dict):
        return {str(name): place for name, place in places.items()}
    if not isinstance(places, list):
        return places
    named = {}
    for number, row in enumerate(places, 1):
        require(isinstance(row, dict), f"each of {key} must be a mapping of keys to values")
        name = str(row.get("name", number))
        require(name not in named, f"{key} names {name!r} twice")
        named[name] = {field: value for field, value in row.items() if field != "name"}
    return named
