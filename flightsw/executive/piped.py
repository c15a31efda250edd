"""Flies a pass that comes through standard input or a FIFO."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator

from flightsw.base.errors import require
from flightsw.config.options import STANDARD_INPUT, RunOptions
from flightsw.config.payload import Payload
from flightsw.environment.feed import PipeFeed
from flightsw.executive.startup import profile_for, run_pass
from flightsw.passfile import PassReader


@contextlib.contextmanager
def opened_pipe(path: Path, timeout_s: float) -> Iterator[tuple[PassReader, PipeFeed]]:
    """Waits for a writer, and for its header."""
    source = "standard input" if path == STANDARD_INPUT else str(path)
    descriptor = os.dup(0) if path == STANDARD_INPUT else os.open(path, os.O_RDONLY | os.O_NOCTTY)
    try:
        require(not os.isatty(descriptor), f"{source} is a terminal; pipe a camera's pass into `flightsw run -`")
        feed = PipeFeed(descriptor, timeout_s)
        require(feed.has_more(), f"{source} ended before a pass began")
        yield feed.open(source), feed
    finally:
        os.close(descriptor)


def run_pipe(path: Path, out: Path, options: RunOptions, timeout_s: float) -> dict[str, Any]:
    """A pipe is flown on the real clock, unless the options say otherwise or name a trace to play."""
    with opened_pipe(path, timeout_s) as (reader, feed):
        if feed.live and not (options.clock or options.trace):
            options = replace(options, clock="real")
        payload = Payload.load(profile_for(reader.header, options), simulated=options.clock != "real")
        summary = run_pass(reader, payload, out, options, feed=feed)
        if not summary["stopped_by"]:
            feed.read_end_mark()
        return summary
