"""Replays one pass: ingests it, flies it in a process of its own, decodes its downlink, and reports."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from flightsw import api
from flightsw.base.errors import InputError
from flightsw.config.loading import DEFAULT_PROFILE, default_profile, load_profile
from flightsw.config.options import RunOptions
from flightsw.config.profile import Profile
from flightsw.executive.run_folder import DOWNLINK, SUMMARY, CutShortError, held_folder, own_flight_let_in
from flightsw.pipeline.acquisition.ground_lines import open_lines
from ground_tools.decode import decode_passes, read_reception
from ground_tools.decode.passes import decode_pass
from ground_tools.ingest import IngestOptions, Source, is_pass, open_product, write_pass
from ground_tools.products.chart import Chart
from ground_tools.products.folder import ReportInputs, write_each, write_folder
from ground_tools.products.report import PassSurvey

Summary = dict[str, Any]
Say = Callable[[str], object]
#: Flies a pass, and leaves downlink.bin and summary.json in a folder.
Fly = Callable[[Path, Path, RunOptions], Summary]

_SCRATCH_PASS = ".input.pass"


def silent(_: str) -> None:
    pass


@contextlib.contextmanager
def as_pass(
    source: Source | None, scratch: Callable[[], Path], options: RunOptions, ingest_options: IngestOptions, say: Say
) -> Iterator[tuple[Path, Profile]]:
    """Yields any input as a pass, with the profile that flies it.

    `scratch` is asked for a path once the input has opened.
    """
    profile = _profile(options, options.profile) if options.profile else None
    with contextlib.ExitStack() as stack:
        if source is None:
            from ground_tools.simulate import simulate

            say("No INPUT: flying a SIMULATED pass.")
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flightsw-")))
            source = simulate(folder / "demo.pass", profile or _profile(options, DEFAULT_PROFILE))
        with open_product(source, ingest_options.for_profile(profile) if profile else ingest_options) as product:
            if profile is None:
                profile = _profile(options, default_profile(product.header.roles, product.header.labels))
                say(f"Profile: {profile.name}, the default for {' '.join(product.header.roles)}.")
            for note in product.notes:
                say(f"Note: {note}")
            path = scratch()
            stack.callback(path.unlink, missing_ok=True)
            path = (
                source
                if isinstance(source, Path) and source.is_file() and is_pass(source)
                else write_pass(product, path)
            )
        del product  # its buffers
        yield path, profile


@contextlib.contextmanager
def _explaining_a_full_disk(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"the disk filled while writing {error.filename or out}. The pass has flown, and {SUMMARY} is whole; "
            f"for the remaining products, use `flightsw-ground decode {out / DOWNLINK} --out DIR` with another disk"
        ) from None


def _profile(options: RunOptions, name: str | Path) -> Profile:
    return load_profile(name, options.settings, options.backend)


@dataclasses.dataclass(frozen=True)
class Replayer:
    options: RunOptions
    ingest_options: IngestOptions
    report: bool
    say: Say
    fly: Fly

    def replay_pass(self, source: Source | None, out: Path) -> tuple[Summary, Chart]:
        with contextlib.ExitStack() as stack:

            def scratch() -> Path:
                stack.enter_context(held_folder(out))
                return out / _SCRATCH_PASS

            with as_pass(source, scratch, self.options, self.ingest_options, self.say) as (path, profile):
                options = dataclasses.replace(self.options, profile=self.options.profile or profile.name)
                with self._surveying(path, profile) as survey:
                    try:
                        with own_flight_let_in(out):
                            summary = self.fly(path, out, options)
                    except CutShortError as error:
                        self._decode(path, profile, out, error.summary["pass"]["number"], None, survey)
                        raise
                    with _explaining_a_full_disk(out):
                        return summary, self._decode(path, profile, out, summary["pass"]["number"], summary, survey)

    @contextlib.contextmanager
    def _surveying(self, path: Path, profile: Profile) -> Iterator[Callable[[], PassSurvey]]:
        """Draws the report's pictures during the flight, unless that could disturb a flight whose time is real."""
        if not (self.report and self.options.clock != "real" and self.fly is api.run):
            yield lambda: PassSurvey(path, profile)
            return
        ended = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            try:
                yield pool.submit(PassSurvey, path, profile, ended.is_set).result
            finally:
                ended.set()

    def _decode(
        self,
        pass_path: Path,
        profile: Profile,
        out: Path,
        number: int,
        summary: Summary | None,
        survey: Callable[[], PassSurvey],
    ) -> Chart:
        """Writes the run's products, and returns its chart.

        A shared spool may bring down earlier passes too: their alerts are listed, and their maps go in passes/.
        """
        reception, source = read_reception(out / DOWNLINK), str(out / DOWNLINK)
        # A bench unit may have a spacecraft number of its own.
        key = next((key for key in reception.passes if key[1] == number), (profile.link.spacecraft_id, number))
        with open_lines(pass_path, profile) as reader:
            header = reader.header
        own = decode_pass(key, reception.passes.pop(key, {}), source, (header.lines, header.width))
        chart = Chart.of_pass(own)
        if not (chart.crs and chart.transform):  # the description is still on board, or was lost
            chart = dataclasses.replace(chart, name=header.name, crs=header.crs, transform=header.transform)
        others = [Chart.of_pass(decoded) for decoded in decode_passes(reception, source)]
        links, context = write_each(out, others, self.report), None
        if self.report:
            context = ReportInputs(reception, summary, lambda: survey().pictures(chart.places), links)
        write_folder(out, chart, [chart, *others], context)
        return chart
