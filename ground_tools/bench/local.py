"""A unit on this machine, in a process of its own."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator

from flightsw.api import child_command
from flightsw.base.errors import EXIT_BUDGET, BudgetError, InputError
from flightsw.cli.serve import ANNOUNCEMENT
from flightsw.config.options import RunOptions

_STOP_TIMEOUT_S = 30


@contextlib.contextmanager
def local_unit(options: RunOptions) -> Iterator[str]:
    """Starts a unit with the profile, backend and settings of `options`, and yields its address."""
    with tempfile.TemporaryDirectory(prefix="flightsw-unit-") as state, tempfile.TemporaryFile("w+") as errors:
        command = child_command("serve", "--listen=127.0.0.1:0", f"--state-dir={state}")
        command += [flag for flag in options.arguments() if flag.startswith(("--profile=", "--backend=", "--set="))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as unit:
            try:
                line = unit.stdout.readline() if unit.stdout else ""
                if not line.startswith(ANNOUNCEMENT):
                    failure = BudgetError if unit.wait() == EXIT_BUDGET else InputError
                    errors.seek(0)
                    raise failure(errors.read().strip().removeprefix("flightsw: ") or "the local unit did not start")
                yield line.removeprefix(ANNOUNCEMENT).strip()
            finally:
                unit.terminate()
                try:
                    unit.wait(_STOP_TIMEOUT_S)
                except subprocess.TimeoutExpired:
                    unit.kill()
