"""The flight software from Python."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from flightsw.errors import EXIT_BAD_INPUT, EXIT_BUDGET, EXIT_OK, BudgetError, InputError
from flightsw.options import RunOptions

__all__ = ["BudgetError", "InputError", "RunOptions", "run"]


def run(pass_path: Path | str, out: Path | str, options: RunOptions | None = None) -> dict[str, Any]:
    """`flightsw run`, in a process of its own so that its memory is its own. Returns the summary.

    A run that broke a budget still returns; its `exit_status` is 3. One that could not start raises.
    """
    arguments = [*(options or RunOptions()).arguments(), f"--out={out}", "--json", "--", str(pass_path)]
    code = (
        f"import sys; sys.path[0] = {str(Path(__file__).parents[1])!r}; from flightsw.cli import main; sys.exit(main())"
    )
    result = subprocess.run(
        [sys.executable, "-c", code, "run", *arguments], capture_output=True, encoding="utf-8", errors="replace"
    )
    if result.returncode in (EXIT_OK, EXIT_BUDGET) and result.stdout:
        return json.loads(result.stdout.splitlines()[-1])
    cause = result.stderr.rpartition("flightsw: ")[2].strip()
    if result.returncode in (EXIT_BAD_INPUT, EXIT_BUDGET):
        raise (BudgetError if result.returncode == EXIT_BUDGET else InputError)(cause)
    raise ChildProcessError(
        f"the flight process ended with status {result.returncode}{os.linesep}{result.stderr}".strip()
    )
