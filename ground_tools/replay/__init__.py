"""The main job: one input through the flight loop, and out as the ground's products."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from flightsw import api
from flightsw.config.options import RunOptions
from ground_tools.ingest import IngestOptions, Source, split_products
from ground_tools.replay.airborne import replay_flight
from ground_tools.replay.single import Fly, Replayer, Say, Summary, silent


def replay(
    source: Source | None,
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
    sources: Sequence[Source | None] = [None] if source is None else split_products(source)
    replayer = Replayer(options, ingest_options or IngestOptions(), report, say, fly)
    if len(sources) == 1:
        return replayer.replay_pass(sources[0], out)[0]
    return replay_flight(replayer, [path for path in sources if isinstance(path, Path)], out)
