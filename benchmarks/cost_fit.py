"""Fits the cost model's prices, payload_profiles/boards.json, and prints its errors on what it was not fitted to.

python benchmarks/cost_fit.py DIR [--bundle IMPORTED]... [--dry-run] [--same-flights]

Networks and the work around a call are fitted to random models alone, so every shipped or imported bundle is a test.
The stages are fitted to short flights, and tested by leaving each out in turn; so are the GPU's seven latencies.
DIR keeps the counts of the networks, so a second run counts only the flights. Run it when the loop's speed changes.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cost_networks import write_random_bundle
from cost_paper import INPUT_SHAPE, paper_networks
from paths import pass_path
from scenes import SCENES, scene_path
from scipy.optimize import nnls

from flightsw.bundle import Bundle
from flightsw.config.loading import built_in_profiles, load_profile
from flightsw.config.payload import Payload
from flightsw.config.profile import BUILT_IN
from flightsw.cost_model import onnx_graph
from flightsw.cost_model.estimate import PRICES, Fit, Prices, head_layers, priced
from flightsw.cost_model.work import NETWORK_WORK, handling_work, stage_work, tensorrt_work
from flightsw.costs import STAGE_UNITS
from ground_tools.simulate import simulate, true_profile_path

HERE = Path(__file__).parent
RANDOM_NETWORKS, RANDOM_FLIGHTS = 40, 14
ONNX_RUNTIME = "onnxruntime==1.32.0"
LAUNCH_NS = 20_000  # assumed, since the paper's networks are too large to show it
#: Our rebuilds of two of the paper's networks, which chose other widths than cost_paper.py does.
NAMESAKES_MS = {"densemae-32-trt": 65.34, "densemae-64-dwres": 141.0}
#: Gates that little ground passes, each rich in one kind of test, since the shipped gates mix them too much alike.
GATES = (
    [["swir2 > 0.9"]],
    [[f"{role} > 0.9"] for role in ("blue", "green", "red", "nir", "swir1", "swir2")],
    [["swir2 - nir > 0.5"], ["swir1 - nir > 0.5"], ["swir2 - red - nir > 0.4"]],
    [["peak(swir2) > 0.3"], ["contrast(swir1) > 0.4"]],
    [["peak(swir2 - swir1) > 0.3"], ["contrast(swir2 - red - nir) > 0.4"]],
    [["tir - 10 * nir > 400"], ["tir + 100 * swir2 > 420"]],
    [["nir > 0.2", "swir2 > red", "swir1 > nir", "swir2 > 0.9"], ["swir1 > 0.3", "red < 0.2", "swir2 > 0.9"]],
)
START, AFTER_THE_GATE = "start", ("tile_loop", "combine", "packetiser", "supervisor")
DETAIL = "detail"
#: The stages whose cost may grow with each kind of `DETAILS`.
DETAIL_STAGES = {
    "distrusted_run": ("conditioning",),
    "valid_run": ("conditioning", "gate", "combine"),
    "speck": ("conditioning",),
    "witness": ("conditioning",),
    "finding": ("conditioning", "supervisor"),
    "search": ("conditioning",),
    "rough_sum": ("gate",),
    "exact_test": ("gate",),
    "gate_run": ("gate", "tile_loop", "combine"),
    "candidate": ("tile_loop", "combine"),
    "verdict_run": ("combine", "packetiser"),
}
HARD_PASSES = ("plain", "night", "all-cloud", "dead-columns", "hot-columns", "speckled-fire", "point-fires")
Work = Mapping[str, float]


def fit(works: Sequence[Work], costs: Sequence[float], scales: Sequence[float] | None = None) -> dict[str, float]:
    """Returns the prices, none negative, with the least squared error relative to `scales`, by default the costs."""
    kinds, scale = sorted({kind for work in works for kind in work}), np.array(scales or costs, float)
    matrix = np.array([[work.get(kind, 0) for kind in kinds] for work in works]) / scale[:, None]
    sizes = np.maximum(matrix.max(0), 1e-30)
    prices = nnls(matrix / sizes, np.array(costs) / scale)[0] / sizes
    return {kind: float(f"{price:.3g}") for kind, price in zip(kinds, prices, strict=True) if price}


def others(items: Sequence[Any], index: int) -> list[Any]:
    return [*items[:index], *items[index + 1 :]]


def report(title: str, rows: Sequence[tuple[str, float, float]], unit: float = 1e6) -> float:
    """Prints each estimate beside its truth, and returns the worst error in percent."""
    print(f"\n| {title} | found | estimated | error |\n|---|---|---|---|")
    for name, truth, estimate in rows:
        print(f"| {name} | {truth / unit:.3g} | {estimate / unit:.3g} | {estimate / truth - 1:+.0%} |")
    return float(np.ceil(100 * max(abs(estimate / truth - 1) for _, truth, estimate in rows)))


def count(jobs: list[dict[str, Any]], folder: Path) -> list[Any]:
    """Runs jobs of cost_counter.py on the emulator."""
    packages = folder / "onnxruntime-aarch64"
    if not packages.exists():
        target = ["--only-binary=:all:", "--python-version=3.11", "--platform=manylinux_2_28_aarch64"]
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", *target, "--target", packages]
        subprocess.run([*pip, ONNX_RUNTIME], check=True)
    (folder / "jobs.json").write_text(json.dumps(jobs, default=str))
    command = [HERE.parent / "deploy/emulator/a53", "--count", HERE / "cost_counter.py", folder / "jobs.json"]
    environment = {**os.environ, "FLIGHTSW_A53_PATH": str(packages), "PYTHON": sys.executable}
    return list(map(json.loads, subprocess.check_output(command, env=environment).splitlines())) if jobs else []


def network_counts(cases: Sequence[tuple[Bundle, int, str]], folder: Path) -> list[int]:
    """Returns the instructions of each bundle's head on a backend, counting only those that are not in the folder."""
    path, keys = folder / "networks.json", [f"{bundle.digest} {head} {backend}" for bundle, head, backend in cases]
    known = json.loads(path.read_text()) if path.exists() else {}
    jobs = {
        key: {"bundle": bundle.folder, "head": head, "backend": backend}
        for key, (bundle, head, backend) in zip(keys, cases, strict=True)
        if key not in known
    }
    known.update(zip(jobs, count(list(jobs.values()), folder), strict=True))
    path.write_text(json.dumps(known))
    return [known[key] for key in keys]


def random_bundle(folder: Path, seed: int, form: str) -> Bundle:
    place = folder / f"random-{form}-{seed}"
    return Bundle.load(place if place.exists() else write_random_bundle(place, seed, form))


def fit_runtime(backend: str, tests: Sequence[Bundle], folder: Path) -> Fit:
    forms, model_format = (("int8", "float"), "tflite") if backend == "tflite" else (("onnx",), "onnx")
    fitted = [(random_bundle(folder, seed, form), 0, backend) for form in forms for seed in range(RANDOM_NETWORKS)]
    cases = fitted + [
        (bundle, index, backend)
        for bundle in tests
        for index, head in enumerate(bundle.heads)
        if model_format in head.models and bundle.manifest.name not in NAMESAKES_MS  # too slow to emulate
    ]
    heads = [bundle.heads[index] for bundle, index, _ in cases]
    works = [
        NETWORK_WORK[backend](head_layers(bundle, head, backend), head.batch)
        for (bundle, _, _), head in zip(cases, heads, strict=True)
    ]
    counts, size = network_counts(cases, folder), len(fitted)
    prices = fit(works[:size], counts[:size])
    left_out = [
        abs(priced(works[index], fit(others(works[:size], index), others(counts[:size], index))) / counts[index] - 1)
        for index in range(size)
    ]
    rows = [
        (f"{cases[index][0].manifest.name}, {heads[index].name}", counts[index], priced(works[index], prices))
        for index in range(size, len(cases))
    ]
    error_percent = report(f"{backend}: a batch, in M instructions", rows)
    median, ninth_decile, worst = np.percentile(left_out, [50, 90, 100])
    print(f"{size} random networks, each left out: median {median:.0%}, p90 {ninth_decile:.0%}, worst {worst:.0%}")
    return Fit(prices, error_percent)


def fit_gpu() -> Fit:
    def work_of(content: bytes) -> Work:
        return tensorrt_work(onnx_graph.read_layers(content, INPUT_SHAPE), INPUT_SHAPE[0])

    def prices_of(cases: Sequence[tuple[str, Work, float]]) -> dict[str, float]:
        works = [{kind: amount for kind, amount in work.items() if kind != "launch"} for _, work, _ in cases]
        rest_ns = [latency_ns - LAUNCH_NS * work["launch"] for _, work, latency_ns in cases]
        return {**fit(works, rest_ns), "launch": LAUNCH_NS}

    cases = [(name, work_of(content), 1e6 * latency_ms) for name, (content, latency_ms) in paper_networks().items()]
    rows = [(name, ns, priced(work, prices_of(others(cases, index)))) for index, (name, work, ns) in enumerate(cases)]
    prices = prices_of(cases)
    for name, latency_ms in NAMESAKES_MS.items():
        work = work_of((BUILT_IN / "models" / name / "fire.onnx").read_bytes())
        rows.append((f"our {name}", 1e6 * latency_ms, priced(work, prices)))
    return Fit(prices, report("tensorrt: a batch of 8, in the paper's ms", rows))


def flight_jobs(folder: Path) -> dict[str, dict[str, Any]]:
    """Real and simulated ground, every built-in profile that has a TFLite model, random heads and plain gates."""

    def job(profile: str, lines: int, width: int, *sets: str) -> dict[str, Any]:
        scene = folder / f"{profile}-{lines}-{width}.pass"
        if not scene.exists():
            simulate(scene, profile, seed=width, lines=lines, width=width)
        return {"scene": scene, "profile": profile, "sets": sets, "backend": "tflite"}

    small = job("pi3-landsat", 96, 128)
    jobs = {"warm-up": small}
    jobs |= {f"pi3-landsat, {kind}": {**small, "scene": scene_path(kind, folder, 256)} for kind in SCENES}
    jobs |= {f"pi3-landsat, {name}": {**small, "scene": pass_path(name, folder, 128)} for name in HARD_PASSES}
    for name in ("dead-columns", "hot-columns"):  # finding a fault costs once, and living with it on every line
        jobs[f"pi3-landsat, {name}, longer"] = {**small, "scene": pass_path(name, folder, 384)}
    for width in (1024, 4096):
        raw = folder / f"raw-{width}.pass"
        if not raw.exists():
            simulate(raw, "pi3-landsat", seed=width, lines=256, width=width, raw=True)
        jobs[f"raw, {width} wide"] = {**small, "scene": raw, "profile": str(true_profile_path(raw))}
        whole = json.dumps({role: [number, 0] for number, role in enumerate(("nir", "swir1", "swir2"))})
        offsets = job("pi3-landsat", 192, width, f"sensor.band_offsets={whole}")
        jobs[f"whole offsets, {width} wide"] = offsets
    for name in built_in_profiles():
        profile = load_profile(name)
        heads, lines = Bundle.load(profile.bundle_folder()).heads, max(3 * profile.sensor.block_lines, 192)
        if all("tflite" in head.models for head in heads):
            slow = any(head.combiner == "window" for head in heads)  # so its gates are tried on a quicker model
            for width in (128, 512, 1024, 2048) if profile.sensor.self_calibrate else (512, 2048):
                jobs[f"{name}, {width} wide"] = job(name, lines, width, *["model=embernet"] * slow)
            if slow and not name.endswith("published"):
                jobs[f"{name}, 96 wide"] = job(name, 96, 96)
    for seed in range(RANDOM_FLIGHTS):
        model = random_bundle(folder, seed, "float" if seed % 4 == 1 else "int8").folder
        jobs[f"random {seed}"] = {**small, "sets": [f"model={model}", "gates.fire=null"]}
    for number, clauses in enumerate(GATES):
        gate = json.dumps({"steps": [{"name": "test", "action": "require", "any": clauses}]})
        sets = f"model={random_bundle(folder, 0, 'int8').folder}", "gates.cloud=null", f"gates.fire={gate}"
        for width in (2048, 7601):  # which tells what a gate costs for each pixel from what it costs for each block
            jobs[f"gate {number}, {width} wide"] = job("pi3-landsat", 192, width, *sets)
    return jobs


def fit_handling(flights: Sequence[dict[str, Any]], tflite: Fit) -> tuple[dict[str, float], float]:
    """Returns the prices of the work around a call, and the worst error of a whole call of a shipped head."""
    works, costs, scales, tests = [], [], [], []
    for flight in flights:
        bundle = flight["payload"].bundle
        for head in bundle.heads:
            if not flight["calls"].get(head.name):
                continue
            layers, (whole, network, tiles) = (
                head_layers(bundle, head, "tflite"),
                np.transpose(flight["calls"][head.name]),
            )
            work, charged = handling_work(head, layers[-1].quantised), flight["payload"].costs.charged_tiles
            share = np.mean([charged(head.name, count, head.batch) for count in tiles]) / head.batch
            if flight["name"].startswith("random"):
                works.append({kind: amount * share for kind, amount in work.items()})
                costs.append(np.mean(whole - network))
                scales.append(whole.mean())
            elif len(tiles) >= 8 and not bundle.folder.name.startswith("random"):
                in_runtime = priced(NETWORK_WORK["tflite"](layers, head.batch), tflite.prices)
                tests.append((f"{flight['name']}: {head.name}", whole.mean(), share, work, in_runtime))
    prices = fit(works, costs, scales)
    rows = [
        (name, whole, share * (in_runtime + priced(work, prices))) for name, whole, share, work, in_runtime in tests
    ]
    return prices, report("a whole call in flight, in M instructions", rows)


def fit_stages(flights: Sequence[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """A stage's cost may also grow with blocks, pixels or calls, whatever its own unit. The stage that counts those
    pays for that part. What a pass costs only once is fitted too, under START, so that it inflates no other price."""
    prices: dict[str, Any] = collections.defaultdict(collections.Counter)
    totals = [sum(flight["instructions"].values()) for flight in flights]
    for stage in STAGE_UNITS:
        payers = {stage, "supervisor", START, *(("conditioning", "tile_loop") if stage in AFTER_THE_GATE else ())}
        works = [
            {
                (payer, kind): amount * flight["units"][payer]
                for payer in payers
                for kind, amount in flight["work"][payer].items()
                if kind != "self_calibrated_band" or stage == "conditioning"
            }
            | {(DETAIL, kind): amount for kind, amount in flight["details"].items() if stage in DETAIL_STAGES[kind]}
            for flight in flights
        ]
        for (payer, kind), price in fit(works, [flight["instructions"][stage] for flight in flights], totals).items():
            prices[payer][kind] += price
    return {
        name: {kind: float(f"{price:.3g}") for kind, price in prices[name].items()}
        for name in (*STAGE_UNITS, START, DETAIL)
    }


def stage_row(flight: dict[str, Any], prices: Mapping[str, Work]) -> tuple[str, float, float]:
    parts = (units * priced(flight["work"][name], prices[name]) for name, units in flight["units"].items())
    return flight["name"], sum(flight["instructions"].values()), sum(parts)


def stage_error_percent(flights: Sequence[dict[str, Any]]) -> float:
    rows = [
        stage_row(flight, fit_stages(others(flights, index)))
        for index, flight in enumerate(flights)
        if not flight["name"].startswith(("random", "gate"))
    ]
    return report("the loop's stages, in M instructions", rows)


def longer_jobs(folder: Path) -> dict[str, dict[str, Any]]:
    """Full swaths that take no part in the fit, though they start on the same ground as its shorter ones."""
    scenes = {kind: scene_path(kind, folder, 1024) for kind in SCENES}
    scenes |= {name: pass_path(name, folder) for name in HARD_PASSES if name != "speckled-fire"}
    job = {"profile": "pi3-landsat", "sets": [], "backend": "tflite"}
    return {name: {**job, "scene": scene} for name, scene in {"warm-up": scenes["plain"], **scenes}.items()}


def fly(jobs: Mapping[str, dict[str, Any]], path: Path, count_again: bool) -> list[dict[str, Any]]:
    """`path` keeps the counts."""
    flights = {} if count_again else json.loads(path.read_text())
    due = [name for name in jobs if name not in flights and name != "warm-up"]
    if due:
        flights.update(zip(due, count([jobs[name] for name in ("warm-up", *due)], path.parent)[1:], strict=True))
    flights = {name: flights[name] for name in jobs if name != "warm-up"}  # that one pays for the imports
    path.write_text(json.dumps(flights))
    for name, flight in flights.items():
        job = jobs[name]
        profile = load_profile(job["profile"], [*job["sets"], "budgets.model_mib=100"], "tflite")
        payload = Payload.load(profile, simulated=False)
        flight.update(name=name, payload=payload, work=stage_work(payload.workload, payload.bundle.heads))
        flight["units"][DETAIL], flight["work"][DETAIL] = 1, flight["details"]
        flight["units"][START], flight["work"][START] = (
            1,
            {"pass": 1, "self_calibrated": payload.workload.self_calibrated},
        )
    return list(flights.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--bundle", type=Path, action="append", default=[], help="a further bundle to test on")
    parser.add_argument("--dry-run", action="store_true", help="print the errors, but keep the shipped prices")
    parser.add_argument("--same-flights", action="store_true", help="count only the flights that the last run lacked")
    args = parser.parse_args()
    folder = args.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)

    tests = [Bundle.load(path.absolute()) for path in (*sorted((BUILT_IN / "models").iterdir()), *args.bundle)]
    runtimes = {backend: fit_runtime(backend, tests, folder) for backend in ("tflite", "onnx_runtime")}
    flights = fly(flight_jobs(folder), folder / "flights.json", count_again=not args.same_flights)
    handling, call_error_percent = fit_handling(flights, runtimes["tflite"])
    runtimes["tflite"] = Fit(runtimes["tflite"].prices, max(runtimes["tflite"].error_percent, call_error_percent))
    stages = fit_stages(flights)
    longer = fly(longer_jobs(folder), folder / "longer.json", count_again=True)
    report("the stages of longer passes, in M instructions", [stage_row(flight, stages) for flight in longer])
    print(f"\nOnce in a pass, and not charged: {stages.pop(START)} instructions")
    details, runtimes["tensorrt"] = stages.pop(DETAIL), fit_gpu()
    prices = Prices(stages, details, stage_error_percent(flights), handling, runtimes)
    if not args.dry_run:
        PRICES.write_text(json.dumps(dataclasses.asdict(prices), indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
