"""The flight software from Python."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE
from typing import Any

from flightsw.bands import Band
from flightsw.base import signals
from flightsw.base.errors import EXIT_BAD_INPUT, EXIT_BUDGET, EXIT_NO_VERDICT, EXIT_OK, BudgetError, InputError
from flightsw.camera import Camera
from flightsw.config.options import RunOptions
from flightsw.navigation import Errors
from flightsw.passfile import Frames

__all__ = ["Band", "BudgetError", "Camera", "Errors", "Frames", "InputError", "RunOptions", "run"]

_CHILD = """
import sys
sys.path[:] = [{root!r}, *filter(None, sys.path)]
from flightsw.base import signals
from flightsw.cli.main import main
signals.end_with_parent({parent})
sys.exit(main())
"""


def child_command(*arguments: str) -> list[str]:
    """The command line of a `flightsw` process that ends when this one does."""
    code = _CHILD.format(root=str(Path(__file__).parents[1]), parent=os.getpid())
    return [sys.executable, "-c", code, *arguments]


def run(
    pass_path: Path | str,
    out: Path | str,
    options: RunOptions | None = None,
    radio: str | None = None,
    key_file: Path | str | None = None,
) -> dict[str, Any]:
    """`flightsw run`, in a process of its own so that its memory is its own. Returns the summary.

    A run that broke a budget still returns; its `exit_status` is 3. One that could not start raises.
    SIGTERM and SIGINT are passed on, so the run flushes and returns as stopped.
    """
    arguments = [f"{flag}={value}" for flag, value in (("--radio", radio), ("--key-file", key_file)) if value]
    arguments += [*(options or RunOptions()).arguments(), f"--out={out}", "--json", "--", str(pass_path)]
    with signals.stop_signal() as stop, subprocess.Popen(
        child_command("run", *arguments), stdout=PIPE, stderr=PIPE, encoding="utf-8", errors="replace"
    ) as child:
        while True:
            try:
                output, errors = child.communicate(timeout=0.2)
                break
            except subprocess.TimeoutExpired:
                if stop.is_set():
                    child.terminate()
    if child.returncode in (EXIT_OK, EXIT_BUDGET, EXIT_NO_VERDICT) and output:
        return json.loads(output.splitlines()[-1])
    cause = errors.rpartition("flightsw: ")[2].strip()
    if child.returncode in (EXIT_BAD_INPUT, EXIT_BUDGET):
        raise (BudgetError if child.returncode == EXIT_BUDGET else InputError)(cause)
    raise ChildProcessError(f"the flight process ended with status {child.returncode}\n{errors}".strip())
