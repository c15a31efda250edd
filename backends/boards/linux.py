"""The readings that every Linux machine offers in /proc and /sys."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Iterable

from backends.boards import BoardState, Identity, Problem

SERVICE_CGROUP = "sys/fs/cgroup/system.slice/flightsw.service"  # under cgroup v2


class Board:
    """The base of each board's `Probe`. `root` is where /proc and /sys are found."""

    name: str
    title: str
    model_pattern: str
    thermal_zone_pattern: str
    cgroup_remedy = "boot with cgroup_enable=memory"
    swap_remedy = "run `sudo swapoff -a`, and disable the service that turns swap on"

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
            swap=self._swap(),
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
        if identity.matches and self.name != "host" and identity.swap in ("on", None):
            what = "swap is on, and" if identity.swap else "swap may be on, since /proc/swaps cannot be read, and"
            what += " nothing keeps the service out of it: MemorySwapMax needs cgroup v2 with swap accounting"
            found.append(Problem(what, self.swap_remedy, invalidates=False))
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

    def _swap(self) -> str | None:
        """The service's own limit counts if it is running. Otherwise it is enough that systemd could set one."""
        devices = self.text("proc/swaps")
        if devices is not None and len(devices.splitlines()) <= 1:  # only the heading
            return "off"
        if (self.root / SERVICE_CGROUP).is_dir():
            barred = self.text(f"{SERVICE_CGROUP}/memory.swap.max") == "0"
        else:
            barred = self.text(Path(SERVICE_CGROUP).with_name("memory.swap.max")) is not None
        if barred:
            return "off for the service"
        return None if devices is None else "on"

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
        self._previous = self._counts()

    def _counts(self) -> list[float | None]:
        return [self._board.number(path) for path in self._paths]

    def ever(self) -> bool | None:
        """Returns whether there has been an event since boot, or None if that cannot be read."""
        return any_or_unknown(None if count is None else count > 0 for count in self._counts())

    def increased(self) -> bool | None:
        """Returns whether there has been an event since the last call, or None if that cannot be read."""
        previous, self._previous = self._previous, self._counts()
        return any_or_unknown(
            None if old is None or new is None else new > old for old, new in zip(previous, self._previous)
        )


def any_or_unknown(readings: Iterable[bool | None]) -> bool | None:
    """As `any`, but None in place of False if there are no readings or one is missing."""
    found = set(readings)
    if True in found:
        return True
    return False if found == {False} else None


def whole_number(text: str | None, base: int = 10) -> int | None:
    try:
        return int(text or "", base)
    except ValueError:
        return None
