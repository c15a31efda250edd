"""Jetson Xavier NX under JetPack 5, in one of its 10 W modes."""

from __future__ import annotations

import re
from pathlib import Path

from backends.boards import BoardState, Problem
from backends.boards.linux import Board, EventCounters, any_or_unknown

FLIGHT_MODES = {3: "MODE_10W_2CORE", 4: "MODE_10W_4CORE", 5: "MODE_10W_DESKTOP"}  # as nvpmodel.conf is shipped
SET_MODE = "run `sudo nvpmodel -m 4`"
CLOCK_LIMITERS = r".*-balanced|(thermal-)?(cpufreq|devfreq).*"  # fans and alerts are cooling devices too


class Probe(Board):
    name, title = "xavier_nx", "Jetson Xavier NX"
    model_pattern = "Xavier NX"
    thermal_zone_pattern = "(CPU|GPU|AUX|AO)-therm"  # not PMIC-Die, which reads a constant
    swap_remedy = "run `sudo systemctl disable nvzramconfig`, and reboot"

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.matches |= "nvidia,p3668" in (self.text("proc/device-tree/compatible") or "")  # on any maker's carrier
        labels = self.find("sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in?_label")
        self._module_rail = next((label for label in labels if self.text(label) == "VDD_IN"), None)
        self._limiters = self.devices_matching("sys/class/thermal/cooling_device*", "type", CLOCK_LIMITERS)
        self._over_current = EventCounters(self, "sys/class/hwmon/hwmon*/oc?_irq_cnt")

    def _state(self) -> BoardState:
        return BoardState(
            temperature_c=self.temperature_c(),
            power_w=self._power_w(),
            cpu_mhz=self.cpu_mhz(),
            throttled=any_or_unknown([self._too_hot(), self._over_current.increased()]),
            gpu_memory_mib=self.meminfo_mib("NvMapMemUsed"),
        )

    def _problems(self) -> list[Problem]:
        mode, found = self._power_mode(), []
        if mode is None or "10W" not in mode:
            found.append(Problem(f"the power mode is {mode or 'unknown'}, not one of 10 W", SET_MODE, invalidates=True))
        too_hot, over_current = self._too_hot(), self._over_current.ever()
        for sign, source in ((too_hot, "the cooling devices that limit clocks"), (over_current, "hwmon's oc?_irq_cnt")):
            if sign is None:
                what = f"throttling is unknown, since {source} cannot be read"
                found.append(Problem(what, "use JetPack 5.1's kernel, and let this user read sysfs", invalidates=False))
        if too_hot:
            found.append(Problem("heat is holding the clocks down", "check the fan and heat sink", invalidates=True))
        if over_current:
            found.append(Problem("over-current has cut the clocks since boot", "check the supply", invalidates=False))
        if self._power_w() is None:
            remedy = "let this user read the ina3221 files in sysfs, as the installer's udev rule does"
            found.append(Problem("power cannot be read", remedy, invalidates=False))
        if self.meminfo_mib("NvMapMemUsed") is None:
            what = "/proc/meminfo has no NvMapMemUsed, so GPU memory is not counted"
            found.append(Problem(what, "watch it with tegrastats", invalidates=False))
        return found

    def _power_mode(self) -> str | None:
        status = re.search(r"pmode:(\d+)", self.text("var/lib/nvpmodel/status") or "")
        if status is None:
            return None
        number = int(status[1])
        named = re.search(rf"^<\s*POWER_MODEL\s+ID={number}\s+NAME=(\w+)", self.text("etc/nvpmodel.conf") or "", re.M)
        return named[1] if named else FLIGHT_MODES.get(number, f"number {number}")

    def _power_w(self) -> float | None:
        if self._module_rail is None:
            return None
        channel = self._module_rail.name[len("in")]
        volts = self.number(self._module_rail.with_name(f"in{channel}_input"), 1e-3)
        amperes = self.number(self._module_rail.with_name(f"curr{channel}_input"), 1e-3)
        return None if volts is None or amperes is None else volts * amperes

    def _too_hot(self) -> bool | None:
        steps = (self.number(limiter / "cur_state") for limiter in self._limiters)
        return any_or_unknown(None if step is None else step > 0 for step in steps)
