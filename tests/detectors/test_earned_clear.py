"""Under any fault or broken budget, a pixel that is fire or scar in the undisturbed run is never called clear.

Each built-in profile flies its own simulated pass, so a new profile is covered, and a new fault must be listed here.
"""

import numpy as np
import pytest

from flightsw.base.errors import InputError
from flightsw.config.loading import built_in_profiles, load_profile
from flightsw.config.options import RunOptions
from flightsw.environment.faults import FAULTS
from flightsw.executive.startup import run_file
from flightsw.passfile import PassReader
from flightsw.protocol.packets import Ground
from ground_tools.simulate import simulate
from tests.support.synthetic import Flown

DENIED = (Ground.CLEAR, Ground.NO_FIRE_SEEN)
ROOMY = "budgets.memory_mib=100000"  # the test's own process counts
BAND_FAULTS = ("blank-lines", "repeated-lines", "constant-band", "late-band")
ELEMENT_FAULTS = ("stuck-pixel", "warm-pixel", "noisy-pixel", "flickering-pixel")
QUICK = ("pi3-landsat", "pi3-thermal")


class Trial:
    """A profile, a pass with fire in it, and its undisturbed flight."""

    def __init__(self, name, folder):
        self.name, self.folder, self.profile = name, folder, load_profile(name)
        self.lines = max(192, 2 * self.profile.sensor.block_lines)
        for seed in range(8):
            self.path = simulate(folder / "scene.pass", name, seed, self.lines, 192)
            self.undisturbed = self.fly()
            self.fire = self.undisturbed.ground == Ground.FIRE
            if self.fire.sum() >= 10 and self.undisturbed.summary["pixels"]["scar"] != 0:
                break
        self.scar = self.undisturbed.ground == Ground.SCAR
        with PassReader.open(self.path) as reader:
            self.header, self.counts = reader.header, reader.read_counts()
        self.roles = [role for role in self.header.roles if role in self.profile.sensor.roles]

    def fly(self, *sets, faults=()):
        options = RunOptions(self.name, threads=1, sets=(ROOMY, *sets), faults=faults)
        return Flown(self.folder / "out", run_file(self.path, self.folder / "out", options))

    def near_fire(self, random):
        """A line and a column within three pixels of a fire, or as often of a scar."""
        at = random.choice(
            np.argwhere(self.scar if self.scar.any() and random.integers(2) else self.fire)
        ) + random.integers(-3, 4, 2)
        return np.clip(at, 0, np.array(self.fire.shape) - 1).tolist()

    def check(self, *sets, faults=(), may_lose=False):
        flown = self.fly(*sets, faults=faults)
        lost = self.fire & np.isin(flown.ground, (*DENIED, Ground.SCAR)) | self.scar & np.isin(flown.ground, DENIED)
        allowed = max(0.01 * self.fire.sum(), 1) if may_lose and flown.summary["status"] != "nominal" else 0
        if any("-pixel" in fault for fault in faults):  # an estimate may tip a pixel that is on the gate's threshold
            allowed = max(allowed, 1)
        assert lost.sum() <= allowed, (sets, faults, np.argwhere(lost)[:5].tolist(), int(self.fire.sum()))
        return flown


LINE_PROFILES = [name for name in built_in_profiles() if name != "xavier-frames"]  # which has xavier-mwir's detector


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in LINE_PROFILES],
)
def trial(request, tmp_path_factory):
    trial = Trial(request.param, tmp_path_factory.mktemp("earned"))
    assert trial.fire.any(), "the simulated pass has no fire that this profile finds"
    return trial


@pytest.fixture
def random(request):
    return np.random.default_rng(list(request.node.name.encode()))


def test_an_undisturbed_run_examines_practically_everything(trial):
    summary = trial.undisturbed.summary
    assert summary["status"] == "nominal" and summary["examined_fraction"] > 0.97


def test_every_fault_is_tried():
    lines = {"corrupt-strip", "lost-strip", "dead-band", *BAND_FAULTS, *ELEMENT_FAULTS}
    backend = {"backend-nan", "backend-error", "backend-slow", "backend-hang"}
    others = {"model-bit", "memory-leak", "disk-full", "packet-loss", "packet-repeat", "packet-reorder"}
    assert set(FAULTS) == lines | backend | others


@pytest.mark.parametrize("fault", ["corrupt-strip", "lost-strip"])
def test_lost_lines(trial, random, fault):
    for _ in range(2):
        line = trial.near_fire(random)[0] + random.choice([0, trial.header.strip_lines])
        faults = [f"{fault}:line={min(line, trial.lines - 1)}"]
        flown = trial.check(faults=faults, may_lose=bool(trial.profile.sensor.self_calibrate))
        assert flown.summary["status"] == "degraded" and flown.summary["examined_fraction"] < 1


def test_dead_bands(trial, random):
    sensor = trial.profile.sensor
    for role in trial.roles:
        may_lose = role in sensor.optional_bands or bool(sensor.self_calibrate)
        span = f"line={trial.near_fire(random)[0]},lines={random.choice([1, 5, 999])}"
        trial.check(faults=[f"dead-band:band={role},{span}"], may_lose=may_lose)
    for role in {*sensor.optional_bands, sensor.required_bands[-1]} & {*trial.roles}:
        flown = trial.check(faults=[f"dead-band:band={role},line={trial.lines * 9 // 20}"], may_lose=True)
        assert flown.summary["status"] == "degraded"
        assert role in sensor.optional_bands or flown.summary["examined_fraction"] < 0.8


def test_stuck_detectors(trial, random):
    for role in trial.roles:
        line, column = trial.near_fire(random)
        usual = int(np.median(trial.counts[trial.header.roles.index(role)]))
        count, span = (
            random.choice([0, 1, usual, 65535]),
            random.choice(["line=0", f"line={max(line - 20, 0)},lines=40"]),
        )
        faults = [f"stuck-pixel:band={role},column={column},count={count},{span}"]
        trial.check(faults=faults, may_lose=bool(trial.profile.sensor.self_calibrate))


def test_faults_of_any_kind_width_length_and_band(trial, random):
    """A fault that is found is traced back. One that is too brief or too faint to find is only a change of scene."""
    for kind in (*BAND_FAULTS, *ELEMENT_FAULTS, *ELEMENT_FAULTS):
        (line, column), role = trial.near_fire(random), random.choice(trial.roles)
        if kind == "late-band" and role in ("mwir", "tir"):  # no other band has their detail, so their fires just move
            continue
        columns, lines = random.choice([1, 2, 3, 12, 40]), random.choice([64, 100, 9999])
        counts = trial.counts[trial.header.roles.index(role)]
        values = {
            "band": role,
            "line": max(line - random.integers(lines), 0),
            "lines": lines,
            "column": max(column - random.integers(columns), 0),
            "columns": columns,
            "count": random.choice([1, int(np.median(counts)), 65535]),
            "by": random.choice([2, 3, 20]) if kind == "late-band" else random.choice([-1, 1]) * int(12 * counts.std()),
            "every": random.choice([1, 8]) if kind == "repeated-lines" else 4,
        }
        fault = f"{kind}:" + ",".join(f"{key}={values[key]}" for key in FAULTS[kind][0])
        summary = trial.fly(faults=[fault]).summary
        if summary["status"] == "degraded" and (kind in BAND_FAULTS or len(summary["suspect_elements"]) >= columns):
            trial.check(faults=[fault], may_lose=True)


def test_one_more_bad_column_costs_only_a_few(trial, random):
    faults, examined = [], trial.undisturbed.summary["examined_fraction"]
    for column in random.permutation(trial.header.width)[:6]:
        faults += [f"stuck-pixel:band={role},column={column},count=0" for role in trial.roles]
        before, examined = examined, trial.fly(faults=faults).summary["examined_fraction"]
        assert (before - examined) * trial.header.width < 6


def test_a_stuck_detector_is_not_fire(trial, random):
    column = trial.near_fire(random)[1]
    flown = trial.check(faults=[f"stuck-pixel:column={column}"], may_lose=bool(trial.profile.sensor.self_calibrate))
    assert not (flown.alerted & ~trial.fire)[:, column].any()  # another band may still show a real one


@pytest.mark.parametrize(
    "fault", ["backend-nan:lines=4", "backend-error:lines=1", "backend-slow:ms=900", "backend-hang:"]
)
def test_a_failing_backend(trial, random, fault):
    trial.check(faults=[f"{fault},line={trial.near_fire(random)[0]}"])


def test_real_fire_is_alerted_without_the_network(trial):
    flown = trial.check(faults=["backend-error"])
    assert Ground.FIRE not in flown.ground and flown.alerted[trial.fire].mean() >= 0.8


@pytest.mark.parametrize("fault", ["disk-full", "packet-loss:every=3", "packet-repeat", "packet-reorder"])
def test_a_failing_disk_or_link(trial, fault):
    trial.check(faults=[fault])


def test_a_damaged_model_never_flies(trial):
    with pytest.raises(InputError, match="SHA-256"):
        trial.fly(faults=["model-bit"])


def test_a_run_that_stops(trial, random):
    line = min(trial.near_fire(random)[0], trial.lines - trial.profile.sensor.block_lines - 2)
    assert trial.check(faults=[f"memory-leak:line={line},kib=1e9"]).summary["status"] == "stopped"


def test_broken_budgets(trial, random):
    busy_s = trial.undisturbed.summary["timing"]["processing_s"]
    trial.check(f"budgets.processing_window_s={busy_s * random.uniform(0.3, 0.8)}")
    trial.check("budgets.inference_latency_ms=0.001", "responses.inference_latency.persistence=1")
    trial.check("source.paced=true", "budgets.alert_latency_s=0.001")
    overrun = "source.paced=true", f"source.line_rate_hz={4 * trial.lines / busy_s}", "source.buffer_lines=32"
    trial.check(*overrun, may_lose=bool(trial.profile.sensor.self_calibrate))
