"""Raspberry Pi 3. Its firmware throttles without the kernel knowing, so we ask the firmware. It has no power meter."""

from __future__ import annotations

from pathlib import Path

from backends.boards import BoardState, Problem
from backends.boards.linux import Board, whole_number

SUPPLY, COOLING = "use a 5.1 V, 2.5 A supply and a short cable", "fit a heat sink or a fan"
THROTTLE_BITS = (  # of get_throttled, from bit 0
    ("under-voltage", SUPPLY),
    ("a capped Arm clock", COOLING),
    ("throttling", "check the supply and the cooling"),
    ("the soft temperature limit", COOLING),
)
NOW_MASK, SINCE_BOOT_SHIFT = 0xF, 16
FIRMWARE_TIMEOUT_S = 1.0


class Probe(Board):
    name, title = "pi3", "Raspberry Pi 3"
    model_pattern = r"^Raspberry Pi (3|Compute Module 3)\b"
    thermal_zone_pattern = "cpu-thermal|bcm2835_thermal"
    cgroup_remedy = "add cgroup_enable=memory to the one line of /boot/firmware/cmdline.txt, and reboot"

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._previous_flags = self._flags() if self.matches else None

    def _state(self) -> BoardState:
        previous, flags = self._previous_flags, self._flags()
        throttled = None
        if flags is not None:
            newly_recorded = 0 if previous is None else (flags & ~previous) >> SINCE_BOOT_SHIFT
            throttled, self._previous_flags = bool((flags | newly_recorded) & NOW_MASK), flags
        clock_hz = whole_number(self._ask_firmware("measure_clock", "arm"))  # cpufreq shows only what was requested
        return BoardState(self.temperature_c(), cpu_mhz=clock_hz / 1e6 if clock_hz else None, throttled=throttled)

    def _problems(self) -> list[Problem]:
        flags, found = self._flags(), []
        if flags is None:
            remedy = "install vcgencmd (raspi-utils) and add this user to the video group"
            return [Problem("throttling cannot be read", remedy, invalidates=False)]
        for bit, (cause, remedy) in enumerate(THROTTLE_BITS):
            if flags >> bit & 1:
                found.append(Problem(f"the firmware reports {cause}", remedy, invalidates=True))
            elif flags >> (bit + SINCE_BOOT_SHIFT) & 1:
                found.append(Problem(f"the firmware has seen {cause} since boot", remedy, invalidates=False))
        return found

    def _flags(self) -> int | None:
        flags = whole_number(self._ask_firmware("get_throttled"), 16)
        if flags is None:  # the sysfs copy can read 0 on a throttled board, so its 0 means unknown
            return whole_number(self.text("sys/devices/platform/soc/soc:firmware/get_throttled"), 16) or None
        return flags

    def _ask_firmware(self, *words: str) -> str | None:
        """Returns what follows the equals sign in vcgencmd's answer."""
        import subprocess  # imported here to save its memory on other machines

        command = [str(self.root / "usr/bin/vcgencmd"), *words]
        try:
            answer = subprocess.run(command, capture_output=True, check=True, timeout=FIRMWARE_TIMEOUT_S)
        except (OSError, subprocess.SubprocessError):
            return None
        return answer.stdout.decode(errors="replace").partition("=")[2]
