"""The settings in force, as a pass's downlink and its summary give them."""

from __future__ import annotations

from typing import Any

from flightsw.config.payload import Payload
from flightsw.state.run_state import RunState
from flightsw.telecommands import Opening


def settings_in_force(payload: Payload, opening: Opening, state: RunState) -> dict[str, Any]:
    """Returns the model, the sensor's tables, the decision thresholds, and whatever is not as the profile has it.

    Each setting has a `value`, or a table its number of `rows`, and an `origin`: profile, kept or command.
    """
    changed = state.orders.thresholds
    thresholds = {
        name: {
            "value": changed.get(name, threshold.value),
            "origin": _origin(changed.get(name), opening.thresholds.get(name)),
        }
        for name, threshold in payload.thresholds.items()
        if name in changed or name not in payload.profile.thresholds
    }
    settings: dict[str, Any] = {"model": payload.bundle.manifest.name, "thresholds": thresholds}
    for name, rows in vars(state.uploads).items():
        if rows is not None:
            settings[name] = {"rows": len(rows), "origin": _origin(rows, getattr(opening, name))}
    if opening.suspects:
        settings["suspect_elements"] = {"rows": sum(each.columns for each in opening.suspects), "origin": "kept"}
    if payload.calibration:
        settings["calibration"] = {"name": payload.calibration.name, "sha256": payload.calibration.sha256}
    if payload.profile.sensor.band_offsets:
        settings["band_offsets"] = {role: list(pair) for role, pair in payload.profile.sensor.band_offsets.items()}
    if opening.notes:
        settings["notes"] = list(opening.notes)
    return settings


def _origin(in_force: object, kept: object) -> str:
    return "profile" if in_force is None else "kept" if in_force == kept else "command"
