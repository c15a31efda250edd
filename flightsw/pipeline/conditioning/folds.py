"""Folds: the hottest pixels of some sensors read as fill, like the swath's edge, but lie near evidence of fire."""

from __future__ import annotations

from flightsw.base.runs import NOWHERE, Runs
from flightsw.config.sensor import Sensor
from flightsw.gate.engine import Gate
from flightsw.gate.language import GateSpec, Step
from flightsw.gate.planes import Planes, Survey
from flightsw.pipeline.conditioning.trust import Trust

FOLD_REACH = 2


class Folds:
    def __init__(self, sensor: Sensor, roles: tuple[str, ...]) -> None:
        steady = [role for role in sensor.required_bands if role not in sensor.fold_bands]
        self.roles = [role for role in sensor.fold_bands if role in roles and steady]
        self._folding, self._steady = ([roles.index(role) for role in each] for each in (self.roles, steady))
        gaps = tuple((f"missing({role})",) for role in (*self.roles, *steady))
        self._whole = Gate(GateSpec((Step("whole", "veto", gaps),)), {})
        self._folded_above = NOWHERE

    def find(self, planes: Planes, survey: Survey, trust: Trust, evidence: Gate) -> Runs:
        """Returns the next block's folds. The evidence near one must have every reading, and not be a fold."""
        lines, width, lacking = planes.lines, planes.counts.shape[2], survey.fill(self._folding, but=self._steady)
        for role in trust.missing.keys() & self.roles if trust.missing else ():
            lacking -= trust.missing[role]
        near, self._folded_above = lacking.grown(FOLD_REACH, width) - self._folded_above, NOWHERE
        if not near:
            return NOWHERE
        top = (planes.first_line - FOLD_REACH) % len(planes.counts)
        taller = Planes(planes.counts, planes.roles, planes.bands, top, lines + 2 * FOLD_REACH, planes.night)
        anchors = self._whole.screen(taller, evidence.screen(taller, near.moved(FOLD_REACH)).passed).passed
        folded = anchors.moved(-FOLD_REACH).grown(FOLD_REACH, width) & lacking
        self._folded_above = folded.moved(-lines)
        return folded
