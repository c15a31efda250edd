"""The `host` board, which matches any computer."""

from __future__ import annotations

from pathlib import Path

from backends.boards import BoardState
from backends.boards.linux import Board, EventCounters


class Probe(Board):
    name = title = "host"
    model_pattern = ""
    thermal_zone_pattern = r"x86_pkg_temp|(?i:(cpu|soc).*)"

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._throttling = EventCounters(self, "sys/devices/system/cpu/cpu*/thermal_throttle/*_throttle_count")

    def _state(self) -> BoardState:
        return BoardState(self.temperature_c(), cpu_mhz=self.cpu_mhz(), throttled=self._throttling.increased())
