"""The FIFO through which a camera on the unit itself gives it pass after pass."""

from __future__ import annotations

import os
import stat
import threading
import time
from pathlib import Path

from flightsw.base.errors import InputError, require
from flightsw.bench.unit import Unit, log
from flightsw.environment.feed import PipeFeed

_RETRY_S = 1.0


def take_passes(unit: Unit, path: Path, timeout_s: float) -> None:
    """Makes the FIFO, and starts the thread that waits on it. The unit's user and group may write to it."""
    require(not path.exists() or path.is_fifo(), f"{path} is in the way of the camera's FIFO; move it")
    if not path.exists():
        _make_fifo(path)
    threading.Thread(target=_serve_writers, args=(unit, path, timeout_s), name="camera", daemon=True).start()


def _make_fifo(path: Path) -> None:
    """Puts a new FIFO under the name, with the old one's permissions."""
    fresh, earlier = path.with_name(f".{path.name}.partial"), path.stat() if path.exists() else None
    try:
        fresh.unlink(missing_ok=True)
        os.mkfifo(fresh, 0o600)
        if earlier and earlier.st_gid != fresh.stat().st_gid:
            os.chown(fresh, -1, earlier.st_gid)
        fresh.chmod(stat.S_IMODE(earlier.st_mode) if earlier else 0o660)
        fresh.replace(path)
    except OSError as error:
        raise InputError(f"cannot make the camera's FIFO {path}: {error.strerror}") from None


def _serve_writers(unit: Unit, path: Path, timeout_s: float) -> None:
    """Each writer gets a FIFO to itself, so that the next one's bytes can never run on from one that has died."""
    while not unit.stopping:
        try:
            if not path.is_fifo():
                _make_fifo(path)
            descriptor = os.open(path, os.O_RDONLY)
            try:
                _make_fifo(path)
                while _fly_next(unit, PipeFeed(descriptor, timeout_s)):
                    pass
            finally:
                os.close(descriptor)
        except (InputError, OSError) as error:
            log(f"the camera's pass was not flown: {error}")
            if not path.is_fifo():
                time.sleep(_RETRY_S)


def _fly_next(unit: Unit, feed: PipeFeed) -> bool:
    """Returns whether the writer may go on to another pass. If not, its next write fails."""
    if not feed.has_more():
        return False
    summary = unit.fly_from_camera(feed.open("the camera's pass"), feed)
    if summary is None or summary["stopped_by"]:
        return False
    feed.read_end_mark()
    return not feed.failure
