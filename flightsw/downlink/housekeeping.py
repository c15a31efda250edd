"""The packets that tell the ground about the pass and the unit: description, housekeeping and summary."""

from __future__ import annotations

import json
from typing import NamedTuple

import numpy as np

from flightsw.config.payload import Payload
from flightsw.downlink.settings_report import settings_in_force
from flightsw.downlink.telemetry import Telemetry
from flightsw.environment.interface import Reading
from flightsw.geolocation import Geolocation, microdegrees
from flightsw.passfile import PassHeader
from flightsw.protocol import packets
from flightsw.protocol.packets import Cause, Ground, PassFlag, Subject
from flightsw.state.run_state import RunState
from flightsw.telecommands import Opening

CONTROL_POINTS = 16  # along each side of a swath
MAX_TEXT_BYTES = 4096
_TIE_SPACING = (32, 512)  # the fewest and the most lines


class RunDescription(NamedTuple):
    real_clock: bool
    profile_sha256: str
    opening: Opening
    paced: bool
    growing: bool  # see RunContext


class StatusReporter:
    def __init__(
        self,
        payload: Payload,
        header: PassHeader,
        ties: Geolocation | None,
        run: RunDescription,
        telemetry: Telemetry,
        state: RunState,
    ) -> None:
        self._payload, self._header, self._ties = payload, header, ties
        self._telemetry, self._state, self._opening = telemetry, state, run.opening
        self._growing, self._tie_line = run.growing, 0  # the line of the next row of control points
        self._hashes = {
            "profile_hash": int(run.profile_sha256[:16], 16),
            "model_hash": int(payload.bundle.digest[:16], 16),
        }
        flags = {
            PassFlag.SIMULATED: header.simulated,
            PassFlag.NIGHT: header.night,
            PassFlag.PACED: run.paced,
            PassFlag.REAL_CLOCK: run.real_clock,
            PassFlag.TIMED: run.real_clock or payload.costs is not None,
            PassFlag.NO_SCARS: "scar" not in payload.labels(header),
            PassFlag.NO_GLINT: ties is None or not ties.has_angles,
        }
        self._flags = sum(flag for flag, holds in flags.items() if holds)

    def describe(self, window_us: int | None, lines_read: int) -> None:
        header, profile, telemetry = self._header, self._payload.profile, self._telemetry
        goes_on = header.open_ended and lines_read < self._state.orders.end_line
        telemetry.send(
            packets.DESCRIPTION,
            width=header.width,
            lines=max(lines_read, 1) if header.open_ended else header.lines,
            flags=self._flags | PassFlag.OPEN_ENDED * goes_on,
            epoch_posix_s=profile.link.epoch_posix_s,
            start_us=packets.UNKNOWN_TIME if telemetry.start_us is None else telemetry.start_us,
            line_period_s=header.line_period_s,
            pixel_size_m=header.pixel_size_m,
            sun_elevation_deg=header.sun_elevation_deg,
            **{f"transform_{name}": value for name, value in zip("abcdef", header.transform or [None] * 6)},
            memory_budget_mib=profile.budgets.memory_mib,
            inference_budget_ms=profile.budgets.inference_latency_ms,
            alert_budget_s=profile.budgets.alert_latency_s,
            window_s=None if window_us is None else window_us / 1e6,
            buffer_lines=profile.source.buffer_lines,
            watchdog_ms=profile.budgets.watchdog_ms,
            spool_budget_mib=profile.budgets.spool_mib,
            energy_budget_wh=profile.budgets.energy_wh,
        )
        texts = {
            Subject.NAME: header.name,
            Subject.CRS: header.crs or "",
            Subject.PROFILE: profile.name,
            Subject.LABELS: json.dumps({**header.labels, **self._mwir_labels()}),
            Subject.SETTINGS: json.dumps(settings_in_force(self._payload, self._opening, self._state)),
            Subject.NOTES: "\n".join(self._payload.caveats(header)),
        }
        for subject, text in texts.items():
            telemetry.send_parts(packets.TEXT, text.encode(errors="replace")[:MAX_TEXT_BYTES], subject=subject)
        if not self._growing:
            self._send_control_points(_marks(header.lines))

    def follow_map(self, last: bool = False) -> None:
        """Sends a growing pass's control points, in rows that lie further apart as it gets longer."""
        mapped = self._state.packetiser.lines_mapped
        lines = []
        while self._growing and self._tie_line < mapped:
            lines.append(self._tie_line)
            self._tie_line += min(max(self._tie_line // 8, _TIE_SPACING[0]), _TIE_SPACING[1])
        if self._growing and last and mapped:
            lines.append(mapped - 1)
        if lines:
            self._send_control_points(lines)

    def housekeeping(self, reading: Reading, line: int, spool_bytes: int) -> None:
        budgets, board = self._state.budgets, reading.board
        self._telemetry.send(
            packets.HOUSEKEEPING,
            structure_id=1,
            line=line,
            elapsed_s=reading.time_us / 1e6,
            level=self._state.orders.level,
            memory_mib=reading.memory_mib,
            peak_memory_mib=reading.peak_memory_mib,
            backlog_lines=budgets.backlog_lines,
            peak_backlog_lines=int(budgets.peaks.get(Cause.LINE_RATE, 0)),
            peak_inference_ms=budgets.peaks.get(Cause.INFERENCE_LATENCY),
            peak_alert_latency_s=budgets.peaks.get(Cause.ALERT_LATENCY),
            inference_overruns=budgets.overruns[Cause.INFERENCE_LATENCY],
            lines_lost=self._state.sensor.lost_lines,
            spool_bytes=spool_bytes,
            **{name: board.get(name) for name in ("temperature_c", "power_w", "cpu_mhz")},
            throttled=-1 if board.get("throttled") is None else board["throttled"],
            **self._hashes,
            **self._totals(),
        )

    def summary(self, processing_us: int) -> None:
        mapped = self._state.packetiser
        self._telemetry.send(
            packets.SUMMARY,
            status=self._state.status,
            budgets_broken=sum(1 << cause for cause in self._state.budgets.broken),
            lines_mapped=mapped.lines_mapped,
            **{f"{ground.name.lower()}_pixels": mapped.pixels[ground] for ground in Ground},
            fire_pieces=mapped.fire_pieces,
            scar_pieces=mapped.scar_pieces,
            processing_s=processing_us / 1e6 if self._flags & PassFlag.TIMED else None,
            energy_wh=self._state.budgets.energy.used_wh,
            **self._totals(),
        )

    def _mwir_labels(self) -> dict[str, str]:
        """Says what `peak_mwir` is in, where it comes from an `mwir` band and so is not in kelvin."""
        flown = {band.role: band for band in self._header.bands if band.role in self._payload.profile.sensor.roles}
        if "mwir" not in flown or "t4" in flown:
            return {}
        band = flown["mwir"]
        return {
            "mwir_unit": band.unit,
            **({"mwir_wavelength_um": str(band.wavelength_um)} if band.wavelength_um else {}),
        }

    def _totals(self) -> dict[str, int]:
        return {f"packets_{name}": total for name, total in self._telemetry.totals().items()}

    def _send_control_points(self, rows: list[int]) -> None:
        if self._ties is None or self._header.transform is not None:
            return
        lines, columns = (grid.ravel() for grid in np.meshgrid(rows, _marks(self._header.width), indexing="ij"))
        points = np.zeros(len(lines), packets.TIES.item_dtype)
        points["line"], points["column"] = lines, columns
        latitude, longitude = self._ties.locate(lines, columns)
        points["latitude"], points["longitude"] = microdegrees(latitude), microdegrees(longitude)
        self._telemetry.send_items(packets.TIES, points[np.isfinite(latitude)])


def _marks(size: int) -> list[int]:
    return sorted({(size - 1) * n // (CONTROL_POINTS - 1) for n in range(CONTROL_POINTS)})
