import os

import pytest

from backends import BackendError
from backends.boards import BOARDS, BoardState, probe

NO_SWAP = "Filename\tType\tSize\tUsed\tPriority\n"
ZRAM = NO_SWAP + "/dev/zram0\tpartition\t991212\t0\t5\n"
SLICE = "sys/fs/cgroup/system.slice"
PI = {
    "proc/swaps": NO_SWAP,
    "proc/device-tree/model": "Raspberry Pi 3 Model B Plus Rev 1.3\0",
    "proc/meminfo": "MemTotal:         929792 kB\n",
    "sys/class/thermal/thermal_zone0/type": "cpu-thermal\n",
    "sys/class/thermal/thermal_zone0/temp": "53692\n",
    "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "1400000\n",
    "sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory pids\n",
}
SYSFS_FLAGS = "sys/devices/platform/soc/soc:firmware/get_throttled"
RAILS = "sys/bus/i2c/drivers/ina3221/7-0040/hwmon/hwmon4"
XAVIER = {
    "proc/swaps": NO_SWAP,
    "proc/device-tree/model": "NVIDIA Jetson Xavier NX Developer Kit\0",
    "proc/meminfo": "MemTotal: 7007232 kB\nNvMapMemFree: 0 kB\nNvMapMemUsed:     204800 kB\n",
    "proc/cgroups": "#subsys_name\thierarchy\tnum_cgroups\tenabled\ncpu\t2\t1\t1\nmemory\t5\t90\t1\n",
    "var/lib/nvpmodel/status": "pmode:0003 fmode:quiet",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=3 NAME=MODE_10W_2CORE >\n< POWER_MODEL ID=8 NAME=MODE_20W_6CORE >\n",
    "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "1190400\n",
    "sys/class/hwmon/hwmon1/oc1_irq_cnt": "0\n",
    **{
        f"sys/class/thermal/thermal_zone{number}/{file}": text
        for number, zone in enumerate([("PMIC-Die", "100000"), ("GPU-therm", "-256000"), ("CPU-therm", "41500")])
        for file, text in zip(("type", "temp"), zone)
    },
    **{
        f"sys/class/thermal/cooling_device{number}/{file}": text
        for number, device in enumerate([("pwm-fan", "3"), ("cpu-balanced", "0")])
        for file, text in zip(("type", "cur_state"), device)
    },
    **{
        f"{RAILS}/{file}": text
        for number, rail in enumerate([("VDD_SOC", "5000", "200"), ("VDD_IN", "5000", "1500")], 1)
        for file, text in zip((f"in{number}_label", f"in{number}_input", f"curr{number}_input"), rail)
    },
}


def plant(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def firmware(root, flags):
    script = f'#!/bin/sh\n[ "$1" = get_throttled ] && echo throttled={flags:#x} || echo "frequency(48)=600000000"\n'
    (plant(root, {"usr/bin/vcgencmd": script}) / "usr/bin/vcgencmd").chmod(0o755)
    return root


def test_a_healthy_pi_reports_the_firmwares_clock_and_no_problem(tmp_path):
    board = probe("pi3", firmware(plant(tmp_path, PI), 0))
    assert board.state() == BoardState(temperature_c=pytest.approx(53.692), cpu_mhz=600, throttled=False)
    identity = board.identity()
    assert (identity.matches, identity.memory_cgroup, identity.memory_mib) == (True, True, 908)
    assert identity.model == "Raspberry Pi 3 Model B Plus Rev 1.3"
    assert board.problems() == []


@pytest.mark.parametrize("bit, cause", [*enumerate(["under-voltage", "capped", "throttling", "soft temperature"])])
def test_each_throttling_bit_invalidates_only_while_it_is_live(tmp_path, bit, cause):
    for flags, live in ((0x10001 << bit, True), (0x10000 << bit, False)):
        board = probe("pi3", firmware(plant(tmp_path, PI), flags))
        (problem,) = board.problems()
        assert cause in problem.what
        assert problem.invalidates is board.state().throttled is live


def test_throttling_between_two_readings_of_a_pi_is_seen_once(tmp_path):
    board = probe("pi3", firmware(plant(tmp_path, PI), 0))
    firmware(tmp_path, 0x50000)
    assert [board.state().throttled, board.state().throttled] == [True, False]


@pytest.mark.parametrize("flags, throttled", [("0\n", None), ("50005\n", True), ("garbage", None)])
def test_without_vcgencmd_the_sysfs_copy_can_only_bring_bad_news(tmp_path, flags, throttled):
    board = probe("pi3", plant(tmp_path, {**PI, SYSFS_FLAGS: flags}))
    assert board.state().throttled is throttled
    assert any("cannot be read" in problem.what for problem in board.problems()) == (throttled is None)


def test_a_missing_memory_cgroup_comes_with_its_remedy(tmp_path):
    root = firmware(plant(tmp_path, {**PI, "sys/fs/cgroup/cgroup.controllers": "cpuset cpu io pids\n"}), 0)
    (problem,) = probe("pi3", root).problems()
    assert "cmdline.txt" in problem.remedy and not problem.invalidates


@pytest.mark.parametrize("name", ["pi3", "xavier_nx"])
def test_another_machine_is_not_taken_for_the_board(tmp_path, name):
    board = probe(name, plant(tmp_path, {**PI, "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0"}))
    (problem,) = board.problems()
    assert problem.invalidates and "Raspberry Pi 4" in problem.what
    assert board.state() == BoardState()


@pytest.mark.parametrize("name", BOARDS)
def test_an_empty_tree_reads_as_unknown(tmp_path, name):
    board = probe(name, tmp_path)
    assert board.state() == BoardState()
    assert (board.identity().matches, board.identity().memory_cgroup) == (name == "host", None)


def test_a_kernel_of_another_architecture_means_emulation(tmp_path):
    other = "x86_64" if os.uname().machine.startswith(("arm", "aarch64")) else "aarch64"
    (problem,) = probe("host", plant(tmp_path, {"proc/sys/kernel/arch": other})).problems()
    assert problem.invalidates and "emulated" in problem.what


def test_a_healthy_xavier(tmp_path):
    board = probe("xavier_nx", plant(tmp_path, XAVIER))
    assert board.state() == BoardState(41.5, 7.5, pytest.approx(1190.4), False, 200)
    assert (board.identity().power_mode, board.identity().memory_cgroup) == ("MODE_10W_2CORE", True)
    assert board.problems() == []


def test_a_xavier_on_another_makers_carrier_is_known_by_its_module(tmp_path):
    tree = {
        "proc/device-tree/model": "Carrier\0",
        "proc/device-tree/compatible": "nvidia,p3668-0001\0nvidia,tegra194\0",
    }
    assert probe("xavier_nx", plant(tmp_path, tree)).identity().matches


@pytest.mark.parametrize(
    "file, text, words, invalidates",
    [
        ("var/lib/nvpmodel/status", "pmode:0008", "MODE_20W_6CORE", True),
        ("var/lib/nvpmodel/status", "", "mode is unknown", True),
        ("sys/class/thermal/cooling_device1/cur_state", "2", "heat", True),
        ("sys/class/hwmon/hwmon1/oc1_irq_cnt", "7", "over-current", False),
        (f"{RAILS}/curr2_input", "", "power cannot be read", False),
        ("proc/meminfo", "MemTotal: 1 kB", "GPU memory", False),
    ],
)
def test_a_xaviers_problems(tmp_path, file, text, words, invalidates):
    (problem,) = probe("xavier_nx", plant(tmp_path, {**XAVIER, file: text})).problems()
    assert words in problem.what and problem.invalidates is invalidates


@pytest.mark.parametrize(
    "name, counter",
    [
        ("xavier_nx", "sys/class/hwmon/hwmon1/oc1_irq_cnt"),
        ("host", "sys/devices/system/cpu/cpu1/thermal_throttle/core_throttle_count"),
    ],
)
def test_only_new_throttling_events_count(tmp_path, name, counter):
    board = probe(name, plant(tmp_path, {**XAVIER, counter: "4"}))
    assert board.state().throttled is False
    plant(tmp_path, {counter: "5"})
    assert [board.state().throttled, board.state().throttled] == [True, False]


def test_an_unknown_board_lists_the_known_ones():
    with pytest.raises(BackendError, match="pi3, xavier_nx, host"):
        probe("pi4")


def without(files, *parts):
    return {name: text for name, text in files.items() if not any(part in name for part in parts)}


@pytest.mark.parametrize(
    "name, files",
    [
        ("xavier_nx", {**without(XAVIER, "oc1_irq"), "sys/class/hwmon/hwmon1/oc1_event_cnt": "0"}),  # Orin's name
        ("xavier_nx", {**XAVIER, "sys/class/hwmon/hwmon1/oc2_irq_cnt": ""}),
        ("xavier_nx", without(XAVIER, "cooling_device1")),
        ("xavier_nx", without(XAVIER, "cooling_device1/cur_state")),
        ("host", {f"sys/devices/system/cpu/cpu{n}/thermal_throttle/core_throttle_count": "0" * n for n in (0, 1)}),
    ],
)
def test_one_missing_counter_makes_throttling_unknown(tmp_path, name, files):
    board = probe(name, plant(tmp_path, files))
    assert board.state().throttled is None
    assert name == "host" or ["throttling is unknown" in problem.what for problem in board.problems()] == [True]


def test_a_sign_of_throttling_counts_though_another_is_missing(tmp_path):
    files = {**without(XAVIER, "oc1_irq"), "sys/class/thermal/cooling_device1/cur_state": "1"}
    assert probe("xavier_nx", plant(tmp_path, files)).state().throttled is True


@pytest.mark.parametrize(
    "files, swap",
    [
        (XAVIER, "off"),
        ({**XAVIER, "proc/swaps": ZRAM}, "on"),  # cgroup v1
        ({**XAVIER, "proc/swaps": ZRAM, f"{SLICE}/memory.swap.max": "max"}, "off for the service"),
        ({**XAVIER, "proc/swaps": ZRAM, f"{SLICE}/flightsw.service/memory.swap.max": "0"}, "off for the service"),
        ({**XAVIER, "proc/swaps": ZRAM, f"{SLICE}/flightsw.service/memory.swap.max": "max"}, "on"),
        (without(XAVIER, "swaps"), None),
    ],
)
def test_swap_is_called_off_only_where_it_really_is(tmp_path, files, swap):
    board = probe("xavier_nx", plant(tmp_path, files))
    assert board.identity().swap == swap
    assert ["nvzramconfig" in problem.remedy for problem in board.problems()] == [True] * (swap in ("on", None))
