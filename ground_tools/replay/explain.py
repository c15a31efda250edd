"""Why one pixel was or was not detected. Every figure comes from the flight's own stages."""

from __future__ import annotations

import dataclasses
import itertools
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightsw import api
from flightsw.bands import FILL
from flightsw.base.errors import require
from flightsw.base.runs import Runs
from flightsw.config.options import RunOptions
from flightsw.config.payload import Payload
from flightsw.executive.run_folder import DOWNLINK
from flightsw.gate.engine import Finding
from flightsw.geolocation import EARTH_RADIUS_M, Geolocation, unit_vectors
from flightsw.inference.model import NO_VERDICT, HeadModel
from flightsw.inference.workers import Tiles
from flightsw.passfile import PassHeader, PassReader
from flightsw.pipeline.acquisition.ground_lines import open_lines
from flightsw.pipeline.classify.verdicts import Reason, decide, threshold_percent
from flightsw.pipeline.gating import Screened, cloud_planes
from flightsw.pipeline.tiles.lattice import Lattice
from flightsw.pipeline.tiles.stage import window_step
from flightsw.pipeline.wiring import screening_steps
from flightsw.state.ring import Geometry, Ring
from ground_tools.decode import GROUND_NAMES, Alert, read_reception
from ground_tools.decode.passes import decode_pass
from ground_tools.ingest import IngestOptions
from ground_tools.replay.single import Say, as_pass, silent

_UNEXAMINED = {
    "cloud": "it is under opaque cloud, and showed no fire through it",
    "fill": "a required band has no reading",
    "lost": "its line was corrupt, never came, or overran the input buffer",
    "shed": "its work was dropped to hold a budget",
    "failed": "the network gave no verdict",
    "no_context": "a test that it needed lacked a band or a neighbour, which was lost, dead, stuck or never read",
    "not_received": "its part of the map did not come down",
}


@dataclass(frozen=True)
class Reading:
    role: str
    count: int
    value: float  # NaN at fill
    unit: str
    saturated: bool


@dataclass(frozen=True)
class Judgement:
    """For fire or for scar. The network is asked even where the gate would have spared it."""

    candidate: bool
    score_percent: int | None
    threshold_percent: float
    reason: str  # the name of a `flightsw.pipeline.classify.verdicts.Reason`, in lower case


@dataclass(frozen=True)
class Explanation:
    line: int
    column: int
    latitude: float | None
    longitude: float | None
    readings: list[Reading]  # after conditioning
    folded: bool
    gates: dict[str, list[Finding]]
    judgements: dict[str, Judgement]
    ground: str = ""  # what the downlink says of the pixel: one of `ground_tools.decode.GROUND_NAMES`
    reason: str = ""
    nearest_alert: Alert | None = None
    distance_pixels: float | None = None  # to that alert's nearest pixel


def explain(
    source: Path | str | None,
    *,
    pixel: tuple[int, int] | None = None,
    position: tuple[float, float] | None = None,
    options: RunOptions | None = None,
    ingest_options: IngestOptions | None = None,
    say: Say = silent,
) -> Explanation:
    """Of a `pixel` (line, column, from 0) or a `position` (latitude, longitude). It flies the pass for the verdict."""
    require((pixel is None) != (position is None), "give either a pixel or a position")
    options, path = options or RunOptions(), None if source is None else Path(source)
    require(not options.spool, "explain would send what is in a shared spool to nobody; leave out --spool")
    with tempfile.TemporaryDirectory(prefix="flightsw-") as scratch:
        folder = Path(scratch)
        with as_pass(path, lambda: folder / "input.pass", options, ingest_options or IngestOptions(), say) as (
            path,
            profile,
        ):
            with open_lines(path, profile) as reader:
                header = reader.header
                line, column = find_pixel(header, reader.ties, *position) if position else pixel or (0, 0)
                inside = 0 <= line < header.lines and 0 <= column < header.width
                require(inside, f"the pass has lines 0 to {header.lines - 1} and columns 0 to {header.width - 1}")
                payload = Payload.load(profile, simulated=options.clock != "real")
                found = _inspect(reader, payload, line, column)
            summary = api.run(
                path, folder / "run", dataclasses.replace(options, profile=options.profile or profile.name)
            )
        key = profile.link.spacecraft_id, summary["pass"]["number"]
        products = read_reception(folder / "run" / DOWNLINK).passes.get(key, {})
    decoded = decode_pass(key, products, header.name, (header.lines, header.width))
    ground = GROUND_NAMES[decoded.map.at(np.array(line * header.width + column))]
    distances = [(_distance(alert, line, column), alert) for alert in decoded.alerts if alert.label == "fire"]
    distance, alert = min(distances, key=lambda pair: pair[0], default=(None, None))
    return dataclasses.replace(
        found, ground=ground, reason=_reason(found, ground), nearest_alert=alert, distance_pixels=distance
    )


def find_pixel(header: PassHeader, ties: Geolocation | None, latitude: float, longitude: float) -> tuple[int, int]:
    """The pixel that holds a position, by searching ever finer grids."""
    require(abs(latitude) <= 90 and -180 <= longitude <= 360, "a position is a latitude within 90, then a longitude")
    require(ties is not None, "the input has no position; give a pixel instead")
    assert ties is not None
    target, sizes = unit_vectors(np.array(latitude), np.array(longitude)), (header.lines, header.width)
    best, reach = [size // 2 for size in sizes], float(max(sizes))
    while reach >= 8:
        marks = [
            np.unique(np.linspace(max(at - reach, -1), min(at + reach, size), 129).round())
            for at, size in zip(best, sizes, strict=True)
        ]
        lines, columns = (grid.ravel() for grid in np.meshgrid(*marks))
        metres = (
            np.nan_to_num(np.linalg.norm(unit_vectors(*ties.locate(lines, columns)) - target, axis=-1), nan=2)
            * EARTH_RADIUS_M
        )
        best, reach = [int(lines[metres.argmin()]), int(columns[metres.argmin()])], reach / 8 if reach > 64 else 0
    inside = all(0 <= at < size for at, size in zip(best, sizes, strict=True))
    near = metres.min() < 20 * (header.pixel_size_m or 1e4)
    require(
        inside and near,
        f"{latitude}, {longitude} lies {metres.min() / 1000:,.1f} km outside the pass; latitude comes first",
    )
    return best[0], best[1]


def _inspect(reader: PassReader, payload: Payload, line: int, column: int) -> Explanation:
    header, profile, heads = reader.header, payload.profile, payload.bundle.heads
    step, labels = profile.sensor.block_lines, payload.labels(header)
    ring = Ring(Geometry.of(header.width, step, heads), payload.roles(header))
    lattices = [Lattice(head, header.width) for head in heads]
    networks = [HeadModel(payload.bundle, head, payload.backend, head.batch) for head in heads]
    pixel = Runs.box(line % step, line % step + 1, column, column + 1)
    try:
        blocks = screening_steps(reader, profile, ring, labels)
        own = next(itertools.islice(blocks, line // step, None))
        assert own
        found, block = _read_pixel(own, ring, reader.ties, line % step, column), own.conditioned.block
        for lattice in lattices if pixel & own.conditioned.valid else ():
            for target in lattice.head.targets:
                lattice.want(block, pixel, window_step(own, target.label))
        for later in range(ring.geometry.lag - ring.geometry.call_depth):
            if later:
                next(blocks)
            for lattice, network in zip(lattices, networks, strict=True):
                _run_ready_tiles(lattice, network, ring, block.first_line + (later + 1) * step)
        return dataclasses.replace(found, judgements=dict(_judgements(lattices, own, ring, labels, pixel)))
    finally:
        for network in networks:
            network.backend.close()


def _read_pixel(screened: Screened, ring: Ring, ties: Geolocation | None, row: int, column: int) -> Explanation:
    block, readings = screened.conditioned.block, []
    planes, rules = ring.planes(block), screened.rules
    for role, count in zip(ring.roles, planes.own_counts[row, :, column], strict=True):
        band = block.bands[role]
        readings.append(Reading(role, int(count), float(band.values(count)), band.unit, bool(count >= band.saturation)))
    applied = {"cloud": cloud_planes(planes), "fire": planes, "certain": planes} | (
        {} if block.night else {"scar": planes}
    )
    gates = {
        name: rules.gates[name].explain(read, row, column) for name, read in applied.items() if name in rules.gates
    }
    line = block.first_line + row
    place = [float(angle) for angle in ties.locate(np.array(line), np.array(column))] if ties else [math.nan] * 2
    latitude, longitude = (None if math.isnan(angle) else round(angle, 6) for angle in place)
    folded = bool(screened.conditioned.folded & Runs.box(row, row + 1, column, column + 1))
    return Explanation(line, column, latitude, longitude, readings, folded, gates, {})


def _run_ready_tiles(lattice: Lattice, network: HeadModel, ring: Ring, end_line: int) -> None:
    for places, bands in lattice.take_ready(end_line, thin=False):
        tiles = Tiles(lattice.head, places, bands)
        for call in tiles.calls(network.batch):
            network.score(network.backend.run(network.encode(ring, call.places, bands)), call.scores)
        lattice.store(places, tiles.scores)


def _judgements(
    lattices: list[Lattice], screened: Screened, ring: Ring, labels: list[str], pixel: Runs
) -> Iterator[tuple[str, Judgement]]:
    block, rules = screened.conditioned.block, screened.rules
    for lattice in lattices:
        for index, target in enumerate(lattice.head.targets):
            if (label := target.label) in labels:
                scores = lattice.scores(block, index, pixel, window_step(screened, label))
                score = None if scores.percent[0] == NO_VERDICT else int(scores.percent[0])
                candidate = bool(pixel & screened.candidates[label])
                reason = (
                    decide(pixel, scores, ring.planes(block), rules, target).reason(pixel)
                    if candidate
                    else Reason.GATED_OUT
                )
                yield label, Judgement(candidate, score, threshold_percent(rules, target), reason.name.lower())


def steps(findings: list[Finding]) -> dict[tuple[str, str], bool]:
    """Whether each step, by name and action, holds."""
    clauses: dict[tuple[str, str], dict[int, bool]] = {}
    for finding in findings:
        step = clauses.setdefault((finding.step, finding.action), {})
        step[finding.clause] = step.get(finding.clause, True) and finding.holds
    return {key: any(step.values()) for key, step in clauses.items()}


def _reason(found: Explanation, ground: str) -> str:
    if ground in _UNEXAMINED:
        absent = [reading.role for reading in found.readings if reading.count == FILL and ground == "fill"]
        return f"not examined: {_UNEXAMINED[ground]}" + (f" (missing: {', '.join(absent)})" if absent else "")
    if ground in found.judgements:
        return f"{ground}: {Reason[found.judgements[ground].reason.upper()].value}"
    verdict = "clear" if ground == "clear" else "no fire seen, and no band could tell whether cloud hid the ground"
    return f"{verdict}: " + "; ".join(_why_not(label, each, found) for label, each in found.judgements.items())


def _why_not(label: str, judgement: Judgement, found: Explanation) -> str:
    reason = Reason[judgement.reason.upper()]
    if reason is Reason.GATED_OUT:
        removed_by = None
        for (name, action), holds in steps(found.gates.get(label, [])).items():
            if action == "admit":
                removed_by = None if holds else removed_by
            elif holds == (action == "veto"):
                removed_by = removed_by or name
        cause = f"its step {removed_by!r}" if removed_by else "too few pixels of its cell passing"
        return f"the {label} gate removed it, by {cause}"
    if reason is Reason.REJECTED:
        return f"its {label} score is under {judgement.threshold_percent:g}%"
    if label == "scar":
        return "its scar was too small or too weak to map (alerts.scar_min_pixels and scar_peak_percent)"
    return "a fault or a step of the ladder changed its fire score in flight"


def _distance(alert: Alert, line: int, column: int) -> float:
    lines, first, length = alert.runs.T
    across = np.maximum(np.maximum(first - column, column - first - length + 1), 0)
    return float(np.hypot(lines - line, across).min(initial=math.inf))
