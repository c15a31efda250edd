"""A profile with everything that it names loaded and checked: all that a run needs but its pass."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

import numpy as np

from backends import runtimes
from flightsw.bands import RADIANCE, Assumed
from flightsw.base.errors import BudgetError, require
from flightsw.base.hashing import sha256
from flightsw.base.memory import MIB
from flightsw.base.offset import Offset
from flightsw.base.schema import hashed_form, load_json
from flightsw.bundle import Bundle, Target
from flightsw.config.budgets import JUDGED_OUTSIDE_FLIGHT
from flightsw.config.contacts import read_contacts
from flightsw.config.hot_spots import HotSpots
from flightsw.config.profile import Profile
from flightsw.config.thresholds import Threshold
from flightsw.costs import FORMAT_VERSION, Costs, CostTable, Workload
from flightsw.passfile import PassHeader

if TYPE_CHECKING:
    from flightsw.config.calibration import Calibration

CONFIDENCE_RANGE_PERCENT = (1, 100)


class _Rows(list):
    """Stands for an array's `tolist()` before the JSON encoder, and makes each row only as it is written."""

    def __init__(self, table: np.ndarray) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[list[float]]:
        return (row.tolist() for row in self._table)


def digest(*parts: object) -> str:
    """Hashes the parts as JSON, piece by piece. An array goes a row at a time, so a long table costs no memory."""
    hashed = sha256()
    for text in json.JSONEncoder(sort_keys=True, default=_Rows).iterencode(parts):
        hashed.update(text.encode())
    return hashed.hexdigest()


@dataclass(frozen=True, eq=False)
class Payload:
    profile: Profile
    bundle: Bundle
    backend: str  # the profile's, or in simulation its stand-in
    listed_costs: Costs | None  # from the profile's own cost table
    contacts: list[tuple[float, ...]] | None
    hot_spots: HotSpots
    calibration: Calibration | None

    @classmethod
    def load(cls, profile: Profile, simulated: bool) -> Payload:
        bundle, calibration = Bundle.load(profile.bundle_folder()), profile.read_calibration()
        profile = profile.with_width_of(calibration)
        backend = profile.backend
        if simulated and profile.stand_in and not runtimes.installed(backend):
            backend = profile.stand_in
        payload = cls(
            profile,
            bundle,
            backend,
            find_costs(profile, bundle.digest),
            read_contacts(Path(profile.link.contacts)) if profile.link.contacts else None,
            HotSpots.read(Path(profile.alerts.hot_spots)) if profile.alerts.hot_spots else HotSpots(),
            calibration,
        )
        if payload.model_bytes > profile.budgets.model_mib * MIB:
            size = f"{payload.model_bytes / MIB:.2f} MiB"
            raise BudgetError(
                f"model {bundle.manifest.name} is {size}, over budgets.model_mib of {profile.budgets.model_mib:g}"
            )
        for head in bundle.heads:
            for role in (role for channel in head.channels for role in channel.roles):
                require(
                    role in profile.sensor.roles,
                    f"the {head.name} model reads {role}, which the profile's sensor lacks",
                )
            listed = payload.listed_costs
            require(not listed or head.name in listed.call_us, f"the cost table lacks head {head.name}")
        return payload

    @property
    def costs(self) -> Costs | None:
        """What the simulated clock charges: the profile's own table, or else the cost model's estimate."""
        return self.listed_costs or self._estimate[0]

    @property
    def why_untimed(self) -> str:
        """Why there are no costs, and how to get some. It is empty if there are."""
        return "" if self.costs else f"{self._estimate[1]}; `flightsw-ground qualify` measures a cost table"

    @cached_property
    def _estimate(self) -> tuple[Costs | None, str]:
        from flightsw.cost_model import UnknownGraph, estimate_costs  # a flight on the real clock never needs it

        try:
            return estimate_costs(self.bundle, self.workload, self.profile.board.name, self.profile.backend), ""
        except UnknownGraph as error:
            return None, str(error)

    @cached_property
    def _targets(self) -> dict[str, Target]:
        return {target.label: target for head in self.bundle.heads for target in head.targets}

    @property
    def workload(self) -> Workload:
        profile, gates = self.profile, self.profile.compile_gates()
        specs = [gates[name].spec for name in ("cloud", *self._targets) if name in gates]
        sensor = profile.sensor
        offsets = [pixels for offset in (sensor.band_offsets or {}).values() for pixels in offset]
        return Workload(
            bands=len(sensor.roles),
            corrected=len(sensor.roles) if offsets or (sensor.calibration and not sensor.frames) else 0,
            interpolated=sum(offset.first != offset.last for offset in map(Offset.of, offsets)),
            looks=sensor.frames.lines / (sensor.frames.step_lines or 1) if sensor.frames else 0,
            self_calibrated=len(sensor.self_calibrate),
            gates=specs,
            thresholds=profile.threshold_values(),
        )

    @cached_property
    def profile_digest(self) -> str:
        """The hash of the profile's settings and tables. It ignores file paths, the bundle and the cost table."""
        document = hashed_form(self.profile)
        for key in ("name", "description", "model", "costs"):
            del document[key]
        for key in JUDGED_OUTSIDE_FLIGHT:
            document["budgets"].pop(key, None)
        document["link"]["contacts"], document["alerts"]["hot_spots"] = self.contacts, self.hot_spots.table
        if self.calibration:
            document["sensor"]["calibration"] = self.calibration.sha256
        return digest(document)

    @cached_property
    def thresholds(self) -> dict[str, Threshold]:
        """The profile's thresholds, and the confidence that each label needs, which is by default the bundle's."""
        thresholds = dict(self.profile.thresholds)
        for target in self._targets.values():
            name = f"{target.label}_confidence_percent"
            given = thresholds.get(name, Threshold(target.threshold_percent, "measured"))
            low, high = CONFIDENCE_RANGE_PERCENT
            require(low <= given.value <= high, f"thresholds.{name} must be {low} to {high}")
            thresholds[name] = replace(given, range=given.range or CONFIDENCE_RANGE_PERCENT)
        return thresholds

    @property
    def model_bytes(self) -> int:
        model_format = runtimes.RUNTIMES[self.backend].model_format
        return sum(
            (self.bundle.folder / self.bundle.model(head, model_format).path).stat().st_size
            for head in self.bundle.heads
        )

    @property
    def event_lines(self) -> int:
        block_lines = self.profile.sensor.block_lines
        return -(-self.profile.alerts.event_lines // block_lines) * block_lines

    def roles(self, header: PassHeader) -> list[str]:
        """The bands of a pass that this payload reads."""
        return self.profile.sensor.roles_in(header.roles, self.profile.name)

    def labels(self, header: PassHeader) -> list[str]:
        """The classes that can be decided in a pass. Scars need daylight."""
        return [label for label in self._targets if label == "fire" or not header.night]

    def line_period_us(self, header: PassHeader) -> float:
        """The time per line of the pass. The profile's rates count ground lines, and a frame adds only its step."""
        rate_hz, frames = self.profile.source.line_rate_hz, header.frames
        if header.line_period_s and not rate_hz:
            return 1e6 * header.line_period_s
        share = frames.step_lines / frames.lines if frames and frames.step_lines else 1
        return 1e6 * (share / (rate_hz or self.profile.design_load.line_rate_hz))

    def caveats(self, header: PassHeader) -> list[str]:
        """Returns a sentence for each thing that weakens detection in a pass, or qualifies its results."""
        sensor, sizes = self.profile.sensor, self.bundle.manifest.pixel_size_m
        notes = [
            f"The pass has no {role} band, which weakens detection."
            for role in sensor.optional_bands
            if role not in header.roles
        ]
        for band in (band for band in header.bands if band.role in sensor.roles):
            if isinstance(band.wavelength_um, Assumed):
                notes.append(f"The t4 band has no wavelength_um, so power assumes {band.wavelength_um:.3g} um.")
            elif (band.role, band.unit, band.wavelength_um) == ("mwir", RADIANCE, None):
                notes.append("The mwir band has no wavelength_um, so it gives no temperatures or radiative power.")
        if header.simulated:
            notes.append("The pass is simulated.")
        if header.night and "scar" in self._targets:
            notes.append("It is night, so scars are not looked for.")
        if sizes and header.pixel_size_m and not sizes[0] <= header.pixel_size_m <= sizes[1]:
            trained = f"{sizes[0]:g} to {sizes[1]:g} m"
            notes.append(
                f"The pixel size, {header.pixel_size_m:g} m, is outside the model's {trained}, which weakens detection."
            )
        if self.backend != self.profile.backend:
            notes.append(
                f"The {self.backend} backend is the stand-in for {self.profile.backend}, which this host lacks."
            )
        return notes


def find_costs(profile: Profile, model_sha256: str) -> Costs | None:
    """Returns the model's entry in the profile's cost table. It is for the profile's backend, not for a stand-in."""
    for costs in load_json(CostTable, Path(profile.costs), FORMAT_VERSION).entries if profile.costs else ():
        if (costs.model_sha256, costs.backend, costs.board) == (model_sha256, profile.backend, profile.board.name):
            return costs
    return None
