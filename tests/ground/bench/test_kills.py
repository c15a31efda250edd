"""A unit that is killed during an upload, an activation or a kept change restarts, and flies the old state or the new.

FLIGHTSW_UNIT_KILLS sets the number of kills. Some strike at a random moment, and the rest at a random file operation.
"""

import collections
import contextlib
import os
import random
import threading
import time

import pytest

from flightsw.bench.link import LinkError
from ground_tools.bench import RemoteUnit, client, fly_on_unit
from tests.support.bench_rig import PATIENT, flags, serving, variant
from tests.support.synthetic import options

KILLS = int(os.environ.get("FLIGHTSW_UNIT_KILLS", "6"))
#: A unit that kills itself at the nth change to its state folder, once the file `fuse` holds n.
FUSED_UNIT = """
import os, pathlib, signal, sys
from flightsw.cli.main import main
fuse, fsync = pathlib.Path({fuse!r}), os.fsync

def burn():
    left = fuse.stat().st_size
    if left == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if left:
        os.truncate(fuse, left - 1)

def audit(event, arguments):
    writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writing or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir"):
        burn()

os.fsync = lambda file: (burn(), fsync(file), burn())
sys.addaudithook(audit)
sys.exit(main())
"""


def state_of(unit):
    settings = unit.get()
    return {name: settings[name].value for name in ("model", "hot", "hot-spots")}


@pytest.mark.slow
def test_a_killed_unit_flies_the_old_state_or_the_new(tmp_path, bundle, brief, monkeypatch):
    monkeypatch.setattr(client, "RECONNECT_S", 0)
    rng, fuse, struck, durations_s = random.Random(18), tmp_path / "fuse", collections.Counter(), {}
    models = [variant(bundle, tmp_path / name, threshold_percent=40 + n) for n, name in enumerate("abc")]
    allowed, interrupted_upload = None, None

    def choose(unit, old):
        """An action's name, the action, what it changes, and about how many file operations it takes."""
        model, hot, rows = (
            rng.choice([m for m in models if m.name != old["model"]]),
            rng.random(),
            rng.randrange(1, 3000),
        )
        (tmp_path / "t.csv").write_text("latitude,longitude\n" + "-40,-40\n" * rows)
        name = rng.choice(["keep", "keep a table", "upload", "upload", "activate", "activate"])
        if name == "activate":
            unit.upload(model)
        return (
            name,
            {
                "keep": (lambda: unit.set("hot", hot, keep=True), {"hot": hot}, 8),
                "keep a table": (lambda: unit.set_hot_spots(tmp_path / "t.csv", keep=True), {"hot-spots": rows}, 8),
                "upload": (lambda: unit.upload(model, loss=0.2), {}, 50),
                "activate": (lambda: unit.activate(model.name), {"model": model.name}, 32),
            }[name],
            model,
        )

    while True:
        fuse.write_bytes(b"")
        with serving(tmp_path / "state", *flags(bundle), program=("-c", FUSED_UNIT.format(fuse=str(fuse)))) as process:
            unit = RemoteUnit(process.address)
            state = state_of(unit)
            assert allowed is None or state in allowed
            summary = fly_on_unit(brief, tmp_path / "run", options(bundle, *PATIENT), process.address)
            assert summary["status"] == "nominal" and summary["model"]["name"] == state["model"]
            assert summary["settings"]["thresholds"].get("hot", {"value": 0.3})["value"] == state["hot"]
            assert unit.status()["notice"] is None
            if interrupted_upload:
                assert f"{unit.upload(interrupted_upload)}.zip" in unit.status()["staged"]
            if struck.total() == KILLS:
                break
            with contextlib.suppress(LinkError):
                while True:
                    name, (action, change, operations), model = choose(unit, state)
                    allowed, interrupted_upload = [state, state | change], model if name == "upload" else None
                    timed = name in durations_s and rng.random() < 0.3
                    timer = threading.Timer(rng.random() * durations_s[name] if timed else 999, process.kill)
                    fuse.write_bytes(bytes(0 if timed else rng.randint(1, operations)))
                    began_s = time.monotonic()
                    timer.start()
                    try:
                        action()
                    finally:
                        timer.cancel()
                    fuse.write_bytes(b"")
                    durations_s[name], state = time.monotonic() - began_s, state | change
                    allowed = [state]
            struck[name] += 1
    print(f"Killed during: {dict(struck)}")
