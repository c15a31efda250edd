"""The readings that every Linux machine offers in /proc and /sys."""

from __future__ import annotations

import os
import re
from pathlib import Path

from backends.boards import BoardState, Identity, Problem


class Board:
    """The base of each board's `Probe`. `root` is where /proc and /sys are found."""

    name: str
    title: str
    model_pattern: str
    thermal_zone_pattern: str
    cgroup_remedy = "boot with cgroup_enable=memory"

    def __init__(self, root: Path) -> None:
        self.root = root
        self.model = self.text("proc/device-tree/model") or self.field("proc/cpuinfo", "model name")
        self.matches = re.search(self.model_pattern, self.model or "") is not None
        self._thermometers = [
            zone / "temp"
            for zone in self.devices_matching("sys/class/thermal/thermal_zone*", "type", self.thermal_zone_pattern)
        ]

    def state(self) -> BoardState:
        """Returns the readings, all None if this machine is not the board. It is cheap enough to call every second."""
        return self._state() if self.matches else BoardState()

    def identity(self) -> Identity:
        system = os.uname()
        return Identity(
            board=self.name,
            matches=self.matches,
            emulated=self._emulated(system.machine),
            model=self.model,
            machine=system.machine,
            kernel=system.release,
            cores=os.cpu_count(),
            memory_mib=self.meminfo_mib("MemTotal"),
            memory_cgroup=self._memory_cgroup(),
            power_mode=self._power_mode(),
        )

    def problems(self) -> list[Problem]:
        identity, found = self.identity(), []
        if not identity.matches:
            what = f"this machine ({identity.model or identity.machine}) is not a {self.title}"
            found.append(Problem(what, "its timings say nothing about that board", invalidates=True))
        if identity.emulated:
            found.append(Problem("this processor is emulated", "measure on real hardware", invalidates=True))
        if identity.matches and identity.memory_cgroup is False:
            what = "the memory cgroup is off, so systemd cannot enforce MemoryMax"
            found.append(Problem(what, self.cgroup_remedy, invalidates=False))
        return found + (self._problems() if identity.matches else [])

    def _state(self) -> BoardState:
        raise NotImplementedError

    def _problems(self) -> list[Problem]:
        return []

    def _power_mode(self) -> str | None:
        return None

    def _emulated(self, machine: str) -> bool:
        """Detects a user-mode emulator, which reports an Arm processor while the kernel reports another."""
        cpuinfo, kernel = self.text("proc/cpuinfo") or "", self.text("proc/sys/kernel/arch")
        arm = ("arm", "aarch64")
        foreign_kernel = kernel is not None and kernel.startswith(arm) != machine.startswith(arm)
        return foreign_kernel or "(emulated)" in cpuinfo or (machine.startswith(arm) and "vendor_id" in cpuinfo)

    def _memory_cgroup(self) -> bool | None:
        unified = self.text("sys/fs/cgroup/cgroup.controllers")
        if unified is not None:
            return "memory" in unified.split()
        legacy = self.text("proc/cgroups")
        return None if legacy is None else re.search(r"^memory\s.*\s1$", legacy, re.MULTILINE) is not None

    def temperature_c(self) -> float | None:
        """Returns the temperature of the hottest zone. An offline zone reads -256, and is left out."""
        readings = (self.number(path, 1e-3) for path in self._thermometers)
        return max((reading for reading in readings if reading is not None and reading > -200), default=None)

    def cpu_mhz(self) -> float | None:
        return self.number("sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq", 1e-3)

    def meminfo_mib(self, key: str) -> float | None:
        kib = whole_number((self.field("proc/meminfo", key) or "").replace("kB", ""))
        return None if kib is None else kib / 1024

    def text(self, path: str | Path) -> str | None:
        try:
            return str((self.root / path).read_bytes(), errors="replace").strip("\0 \n")
        except (OSError, TypeError):  # a sensor that answers EAGAIN makes read_bytes return None
            return None

    def number(self, path: str | Path, scale: float = 1.0) -> float | None:
        value = whole_number(self.text(path))
        return None if value is None else value * scale

    def field(self, path: str, key: str) -> str | None:
        found = re.search(rf"^{key}\s*:\s*(.+)$", self.text(path) or "", re.MULTILINE)
        return found[1] if found else None

    def find(self, pattern: str) -> list[Path]:
        return sorted(path.relative_to(self.root) for path in self.root.glob(pattern))

    def devices_matching(self, folders: str, file: str, content: str) -> list[Path]:
        """Returns the device folders whose `file` matches `content`. Device numbers vary between kernels."""
        return [folder for folder in self.find(folders) if re.fullmatch(content, self.text(folder / file) or "")]


class EventCounters:
    """Kernel counters of throttling events, which catch those too short for a sample to see."""

    def __init__(self, board: Board, pattern: str) -> None:
        self._board, self._paths = board, board.find(pattern)
        self._previous = self.total()

    def total(self) -> float | None:
        counts = [count for count in map(self._board.number, self._paths) if count is not None]
        return sum(counts) if counts else None

    def increased(self) -> bool | None:
        """Returns whether there has been an event since the last call, or None if that cannot be read."""
        previous, self._previous = self._previous, self.total()
        return None if previous is None or self._previous is None else self._previous > previous


def whole_number(text: str | None, base: int = 10) -> int | None:
    try:
        return int(text or "", base)
    except ValueError:
        return None
