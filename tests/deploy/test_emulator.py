import dataclasses
import json
import re
from pathlib import Path

import pytest

from flightsw.api import RunOptions, run
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.cost_model.estimate import head_layers, priced, shipped_prices
from flightsw.cost_model.work import xnnpack_work
from ground_tools.simulate import demo_scene

pytestmark = pytest.mark.slow
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
#: The instructions of the pass below. Lower it when the loop gets quicker, and raise it only on purpose.
FULL_WIDTH_INSTRUCTIONS = 191e6


def instructions(a53, code):
    return int(re.fullmatch(r"instructions: (\d+)", a53("--count", "-S", "-c", code).stderr.splitlines()[-1])[1])


def test_counts_repeat_grow_with_the_work_and_cover_other_threads(a53):
    code = "import threading; threading.Thread(target=sum, args=[range({})]).start()"
    instructions(a53, code.format(0))  # compiles whatever it imports
    small, again, double, triple = (instructions(a53, code.format(n * 200_000)) for n in (1, 1, 2, 3))
    assert again == pytest.approx(small, rel=1e-3)
    assert triple - double == pytest.approx(double - small, rel=0.01) and double - small > 200_000 * 10


def test_a_thread_reads_its_own_count_as_a_clock(a53):
    code = """import os, threading
def now(): return int.from_bytes(os.pread(1000, 8, 8 * threading.get_native_id()), "little")
began = now(); sum(range(100_000)); own = now()
other = threading.Thread(target=sum, args=[range(1_000_000)]); other.start(); other.join()
print(own - began, now() - own)"""
    own, while_another_works = map(int, a53("--count", "-c", code).stdout.split())
    assert while_another_works < 100_000 * 10 < own


ESTIMATE_AND_COUNT = """
import dataclasses, json, sys
sys.path.insert(0, sys.argv[1])
from cost_counter import network
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
payloads = [Payload.load(load_profile(name), False) for name in sys.argv[2:]]
counts = [network(each.bundle.folder, 0, "tflite") for each in payloads if each.backend == "tflite"]
print(json.dumps([[dataclasses.asdict(each.costs) for each in payloads], counts]))"""


def test_estimates_are_the_same_on_arm_and_within_30_percent_of_its_counts(a53):
    """The prices were fitted to random networks, so every shipped one was left out."""
    names = ["pi3-landsat", "pi3-master", "pi3-tinyfirenet", "xavier-densemae"]
    there, counts = json.loads(a53("--count", "-c", ESTIMATE_AND_COUNT, BENCHMARKS, *names).stdout)
    payloads = [Payload.load(load_profile(name), simulated=False) for name in names]
    assert there == [dataclasses.asdict(payload.costs) for payload in payloads] and len(counts) == 3
    for payload, count in zip(payloads, counts):
        head = payload.bundle.heads[0]
        work = xnnpack_work(head_layers(payload.bundle, head, "tflite"), head.batch)
        assert priced(work, shipped_prices().runtimes["tflite"].prices) == pytest.approx(count, rel=0.3)


def test_the_a53_sends_the_same_downlink_as_this_host(a53, tmp_path):
    scene = demo_scene(seed=1, lines=384, width=512)[0].write_pass(tmp_path / "scene.pass")
    options = RunOptions(threads=2, sets=["budgets.memory_mib=4096", "budgets.watchdog_ms=120000"])  # QEMU's own needs
    here = run(scene, tmp_path / "host", options)
    there = json.loads(
        a53("-m", "flightsw", "run", scene, "--out", tmp_path / "a53", "--json", *options.arguments()).stdout
    )
    assert here["pixels"]["fire"] > 0 and there["status"] == "nominal"
    assert (tmp_path / "a53/downlink.bin").read_bytes() == (tmp_path / "host/downlink.bin").read_bytes()


def test_a_short_full_width_pass_costs_no_more_instructions_than_it_did(a53, tmp_path):
    """The second of two flights is counted, since the first depends on which modules have been compiled before."""
    scene = demo_scene(seed=2, lines=192, width=7601)[0].write_pass(tmp_path / "scene.pass")
    job = {"scene": str(scene), "profile": "pi3-landsat", "sets": [], "backend": "tflite"}
    (tmp_path / "jobs.json").write_text(json.dumps([job, job]))
    flight = json.loads(a53("--count", BENCHMARKS / "cost_counter.py", tmp_path / "jobs.json").stdout.splitlines()[1])
    networks = sum(whole for calls in flight["calls"].values() for whole, _, _ in calls)
    assert flight["status"] == "nominal" and networks > 0
    assert sum(flight["instructions"].values()) + networks < 1.1 * FULL_WIDTH_INSTRUCTIONS
