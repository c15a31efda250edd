"""The main job: ingest an input, fly it in a process of its own, decode its downlink, and report."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import json
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from flightsw import api
from flightsw.base.errors import InputError, require
from flightsw.base.files import write_durably
from flightsw.config.loading import DEFAULT_PROFILE, default_profile, load_profile
from flightsw.config.options import RunOptions
from flightsw.config.profile import Profile
from flightsw.executive.run_folder import DOWNLINK, MARKER, SUMMARY, claim_folder
from flightsw.passfile import PassReader
from flightsw.protocol.packets import Status
from ground_tools.decode import decode_passes, read_reception
from ground_tools.decode.chart import Chart
from ground_tools.decode.passes import decode_pass
from ground_tools.decode.products import (
    PASSES,
    REPORT,
    Context,
    remove_passes,
    remove_run,
    write_each,
    write_products,
)
from ground_tools.ingest import IngestOptions, is_pass, open_product, split_products, write_pass
from ground_tools.mosaic import mosaic
from ground_tools.report import Survey

Summary = dict[str, Any]
Say = Callable[[str], object]
#: Flies a pass, and leaves downlink.bin and summary.json in a folder.
Fly = Callable[[Path, Path, RunOptions], Summary]

_SCRATCH_PASS = ".input.pass"


def silent(_: str) -> None:
    pass


def replay(
    source: Path | str | None,
    out: Path | str,
    options: RunOptions | None = None,
    ingest_options: IngestOptions | None = None,
    *,
    report: bool = True,
    say: Say = silent,
    fly: Fly = api.run,
) -> Summary:
    """Writes a run's six files to `out` and returns its summary. With no `source` it flies a simulated pass.

    A run that broke a budget still writes them all; its `exit_status` is 3. `say` is told what was chosen.
    """
    out, options = Path(out), options or RunOptions()
    sources: Sequence[Path | None] = [None] if source is None else split_products(source)
    job = _Job(options, ingest_options or IngestOptions(), report, say, fly)
    if len(sources) == 1:
        return job.replay_pass(sources[0], out)[0]
    return job.replay_flight([path for path in sources if path], out)


@contextlib.contextmanager
def as_pass(
    source: Path | None, scratch: Callable[[], Path], options: RunOptions, ingest_options: IngestOptions, say: Say
) -> Iterator[tuple[Path, Profile]]:
    """Any input as a pass, with the profile that flies it. `scratch` is asked for a path once the input has opened."""
    profile = _profile(options, options.profile) if options.profile else None
    with contextlib.ExitStack() as stack:
        if source is None:
            from ground_tools.simulate import simulate

            say("No INPUT: flying a SIMULATED pass.")
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flightsw-")))
            source = simulate(folder / "demo.pass", options.profile or DEFAULT_PROFILE)
        with open_product(source, ingest_options.for_profile(profile) if profile else ingest_options) as product:
            if profile is None:
                profile = _profile(options, default_profile(product.header.roles))
                say(f"Profile: {profile.name}, the default for {' '.join(product.header.roles)}.")
            for note in product.notes:
                say(f"Note: {note}")
            path = scratch()
            stack.callback(path.unlink, missing_ok=True)
            path = source if source.is_file() and is_pass(source) else write_pass(product, path)
        del product  # its buffers
        yield path, profile


def _profile(options: RunOptions, name: str | Path) -> Profile:
    return load_profile(name, options.settings, options.backend)


@dataclasses.dataclass(frozen=True)
class _Job:
    options: RunOptions
    ingest_options: IngestOptions
    report: bool
    say: Say
    fly: Fly

    def replay_pass(self, source: Path | None, out: Path) -> tuple[Summary, Chart]:
        with contextlib.ExitStack() as stack:

            def scratch() -> Path:
                stack.enter_context(_claimed(out))
                return out / _SCRATCH_PASS

            with as_pass(source, scratch, self.options, self.ingest_options, self.say) as (path, profile):
                options = dataclasses.replace(self.options, profile=self.options.profile or profile.name)
                with self._surveying(path, profile) as survey:
                    summary = self.fly(path, out, options)
                    return summary, self._decode(path, profile, out, summary, survey)

    @contextlib.contextmanager
    def _surveying(self, path: Path, profile: Profile) -> Iterator[Callable[[], Survey]]:
        """Draws the report's pictures during the flight, unless that could disturb a flight whose time is real."""
        if not (self.report and self.options.clock == "simulated" and self.fly is api.run):
            yield lambda: Survey(path, profile)
            return
        ended = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            try:
                yield pool.submit(Survey, path, profile, ended.is_set).result
            finally:
                ended.set()

    def _decode(
        self, pass_path: Path, profile: Profile, out: Path, summary: Summary, survey: Callable[[], Survey]
    ) -> Chart:
        """A shared spool may bring down earlier passes too: their alerts are listed, and their maps go in passes/."""
        reception, source = read_reception(out / DOWNLINK), str(out / DOWNLINK)
        number = summary["pass"]["number"]  # a bench unit may have a spacecraft number of its own
        key = next((key for key in reception.passes if key[1] == number), (profile.link.spacecraft_id, number))
        with PassReader.open(pass_path) as reader:
            header = reader.header
        own = decode_pass(key, reception.passes.pop(key, {}), source, (header.lines, header.width))
        chart = Chart.of_pass(own)
        if not (chart.crs and chart.transform):  # the description is still on board, or was lost
            chart = dataclasses.replace(chart, name=header.name, crs=header.crs, transform=header.transform)
        others = [Chart.of_pass(decoded) for decoded in decode_passes(reception, source)]
        links, context = write_each(out, others, self.report), None
        if self.report:
            context = Context(reception, summary, survey().pictures(chart.places), links)
        write_products(out, chart, [alert for each in (chart, *others) for alert in each.alerts], context)
        return chart

    def replay_flight(self, sources: Sequence[Path], out: Path) -> Summary:
        """Each line is a run of its own, under passes/. Their downlinks, end to end, are the flight's."""
        require(not self.options.trace, "--trace belongs to one pass; replay the flight's lines one at a time")
        folders = [out / PASSES / f"{number:02}-{source.stem}" for number, source in enumerate(sources, 1)]
        for source in sources:
            open_product(source, self.ingest_options).close()
        with _claimed(out):
            summaries: list[Summary] = []
            charts: list[Chart] = []
            for source, folder in zip(sources, folders, strict=True):
                self.say(f"Line {len(summaries) + 1} of {len(sources)}: {source.name}")
                summary, chart = self.replay_pass(source, folder)
                if not summaries:  # the flight has begun, so the earlier run goes
                    remove_run(out)
                    remove_passes(out, keep=folders)
                summaries.append(summary)
                charts.append(chart)
                if summary["stopped_by"] == "operator":
                    break
            remove_passes(out, keep=folders[: len(charts)])
            write_durably(
                out / DOWNLINK, b"".join((folder / DOWNLINK).read_bytes() for folder in folders[: len(charts)])
            )
            reception = read_reception(out / DOWNLINK)
            flight = mosaic(decode_passes(reception, str(out / DOWNLINK)))
            summary = _flight_summary(summaries, len(sources), placed=flight is not None)
            write_durably(out / SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
            links = [
                (chart.name, f"{PASSES}/{folder.name}/{REPORT}") for chart, folder in zip(charts, folders, strict=False)
            ]
            alerts = flight.alerts if flight else [alert for chart in charts for alert in chart.alerts]
            write_products(
                out, flight or charts[-1], alerts, Context(reception, summary, None, links) if self.report else None
            )
        return summary


@contextlib.contextmanager
def _claimed(out: Path) -> Iterator[None]:
    claim_folder(out)
    with (out / MARKER).open("ab") as marker:  # the flight process locks the folder itself
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{out} is in use by another run") from None
        yield


def _flight_summary(lines: Sequence[Summary], planned: int, placed: bool) -> Summary:
    pixels = {name: sum(line["pixels"][name] for line in lines) for name in lines[0]["pixels"]}
    examined, valid = pixels["clear"] + pixels["fire"] + pixels["scar"], sum(pixels.values()) - pixels["fill"]
    notes = [note for line in lines for note in line["notes"]]
    notes += [f"The flight stopped after {len(lines)} of {planned} lines."] * (len(lines) < planned)
    notes += ["No line's position came down, so there is no mosaic: the map is that of the last line."] * (not placed)
    return {
        **{name: lines[0][name] for name in ("format_version", "flightsw_version", "profile", "model", "backend")},
        "status": max((line["status"] for line in lines), key=lambda name: Status[name.upper()]),
        "exit_status": max(line["exit_status"] for line in lines),
        "examined_fraction": examined / max(valid - pixels["cloud"], 1),
        "cloud_fraction": pixels["cloud"] / max(valid, 1),
        "peak_memory_mib": max(line["peak_memory_mib"] for line in lines),
        "budgets_broken": sorted({name for line in lines for name in line["budgets_broken"]}),
        "notes": list(dict.fromkeys(notes)),
        "pixels": pixels,
        "lines": list(lines),
    }
