"""Flies a scenario from its file to its products."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ground_tools.mission.fire_results import write_fires
from ground_tools.mission.flight import fly, scenario_payload
from ground_tools.mission.folder import FIRES, REPORT, RESULTS, mission_folder
from ground_tools.mission.loading import load_scenario
from ground_tools.mission.report import mission_page
from ground_tools.mission.results import results
from ground_tools.mission.scenario import Scenario

#: Each is written on one line, which is several times as quick and as small.
_LONG = ("satellites", "timeline")


def mission(scenario: Path | str | None, out: Path | str, sets: Sequence[str] = ()) -> dict[str, Any]:
    """Flies a scenario file, an example by name, or with None the example day. Returns the content of mission.json."""
    stated = load_scenario(scenario, sets)
    scenario_payload(stated)  # so that a bad one is refused before the folder is made
    with mission_folder(Path(out)) as folder:
        return fly_into(stated, sets, folder)


def fly_into(scenario: Scenario, sets: Sequence[str], folder: Path) -> dict[str, Any]:
    """`sets` are only recorded, since the scenario already has them."""
    flight = fly(scenario, scenario_payload(scenario), folder)
    entries = (
        f'"{key}": {json.dumps(value, indent=None if key in _LONG else 1, allow_nan=False)}'
        for key, value in {**results(flight), "sets": list(sets)}.items()
    )
    text = "{\n" + ",\n".join(entries) + "\n}"
    result = json.loads(text)
    (folder / RESULTS).write_text(text + "\n")
    (folder / REPORT).write_text(mission_page(result, flight), "utf-8")
    if flight.outcomes:
        write_fires(folder / FIRES, flight, flight.outcomes)
    return result
