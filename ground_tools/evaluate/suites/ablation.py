"""TinyFireNet as the published gate gains its steps one by one, as in the paper's ablation."""

from __future__ import annotations

import dataclasses
import json

from flightsw.base.errors import require
from flightsw.config.loading import load_profile
from ground_tools.evaluate import Request
from ground_tools.evaluate.detectors import chosen_samples, flown, seen_warnings
from ground_tools.evaluate.results import Results, Table
from ground_tools.evaluate.suites.optical import VOTE_NOTE, false_fire, fire_scores, judge_all


def evaluate(request: Request) -> Results:
    samples = chosen_samples(request, ("fire", "fire-free", "town"))
    tables, detectors = [], []
    for profile in request.profiles or ("pi3-tinyfirenet-published",):
        loaded = load_profile(profile, request.sets, request.backend)
        gate = loaded.gates.get("fire")
        require(gate, f"profile {loaded.name} has no fire gate to take apart")
        assert gate
        stages = {"no gate": "gates.fire=null"}
        for count, step in enumerate(gate.steps, 1):
            steps = [dataclasses.asdict(earlier) for earlier in gate.steps[:count]]
            stages[f"+ {step.name}"] = f"gates.fire.steps={json.dumps(steps)}"
        rows = []
        for name, setting in stages.items():
            detector = flown(profile, request, f"{loaded.name}, {name}", [setting])
            judged = judge_all(detector, samples)
            rows.append(detector.heading | fire_scores(judged) | false_fire(judged))
            detectors.append(detector)
        tables.append(Table(f"Gate ablation: {loaded.name}", f"{VOTE_NOTE} False fire is on scenes with none.", rows))
    return Results(tables, warnings=seen_warnings(detectors))
