"""Flies a scenario from its file to its products."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flightsw.base.errors import require
from flightsw.config.payload import Payload
from flightsw.executive.run_folder import DOWNLINK
from ground_tools.mission.folder import REPORT, RESULTS, mission_folder
from ground_tools.mission.ground import Ground
from ground_tools.mission.loading import load_scenario, scenario_profile
from ground_tools.mission.plan import plan_imaging
from ground_tools.mission.pool import PassPool
from ground_tools.mission.report import page
from ground_tools.mission.results import results
from ground_tools.mission.sky import Sky
from ground_tools.mission.spacecraft import Spacecraft
from ground_tools.mission.unit import Unit
from ground_tools.products.series import SeriesWriter


def mission(scenario: Path | str | None, out: Path | str, sets: Sequence[str] = ()) -> dict[str, Any]:
    """Flies a scenario file, or with None the example day, into `out`. Returns the content of mission.json."""
    stated = load_scenario(scenario, sets)
    profile = scenario_profile(stated)
    payload = Payload.load(profile, simulated=True)
    require(payload.costs, f"nothing says how long board {profile.board.name} takes; set board to pi3 or xavier_nx")
    require(profile.board.watts or not stated.power, "power needs the profile's board.idle_w and board.busy_w")
    sky = Sky.of(stated, profile.link.rate_bps)
    with mission_folder(Path(out)) as folder:
        pool = PassPool(stated, payload, sky, folder)
        longest = max(pool.footage, key=lambda footage: footage.duration_s)
        plan = plan_imaging(stated.imaging, sky, longest.duration_s, pool.field_of_view_deg(longest))
        with (folder / DOWNLINK).open("wb") as downlink, SeriesWriter(folder) as series:
            ground = Ground(downlink, series, profile.link.spacecraft_id)
            spacecraft = Spacecraft(stated, payload, sky, pool, Unit(payload, sky.start_s, folder / "unit", ground))
            spacecraft.fly(plan)
            ground.finish()
        result = results(stated, payload, sky, plan, spacecraft, ground)
        text = json.dumps(result, indent=1, allow_nan=False)
        (folder / RESULTS).write_text(text + "\n")
        (folder / REPORT).write_text(page(result, sky.track), "utf-8")
    return json.loads(text)
