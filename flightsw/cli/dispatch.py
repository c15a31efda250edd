"""What the two programs share: commands that load only when named, and errors as one line and an exit status."""

from __future__ import annotations

import argparse
import atexit
import functools
import gc
import importlib
import os
import sys
from typing import Mapping, NoReturn, Sequence

from flightsw import __version__
from flightsw.base.docstrings import import_numpy_without_docstrings
from flightsw.base.errors import EXIT_BAD_INPUT, EXIT_BUDGET, BudgetError, InputError
from flightsw.base.page_cache import drop_large_folios

EXIT_INTERRUPTED = 130
_FLYING_COMMANDS = ("run", "serve")  # those whose process has a memory budget


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_BAD_INPUT, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def dispatch(program: str, about: str, package: str, commands: Mapping[str, str], argv: Sequence[str] | None) -> int:
    """Runs the module of `package` that is named after the command. Its docstring is the help, examples included."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads cost start-up time and memory
    argv = sys.argv[1:] if argv is None else argv
    if "numpy" not in sys.modules and argv and argv[0] in _FLYING_COMMANDS:
        drop_large_folios()
        import_numpy_without_docstrings()
        atexit.register(gc.freeze)  # or Python's exit would search every object for cycles
    # Left to find the width itself, argparse would import shutil, bz2 and lzma.
    columns = os.get_terminal_size(1).columns if os.isatty(1) else 0
    layout = functools.partial(argparse.RawDescriptionHelpFormatter, width=(columns or 80) - 2)
    parser = _Parser(prog=program, description=about, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"{program} {__version__}")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in commands.items():
        command = choices.add_parser(name, help=summary, formatter_class=layout)
        if name in argv[:1]:
            module = importlib.import_module(f"{package}.{name.replace('-', '_')}")
            command.description = module.__doc__
            module.add_arguments(command)
    args = parser.parse_args(argv)

    from backends import BackendError

    try:
        return module.main(args)
    except (InputError, BackendError, BudgetError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"{program}: {cause}", file=sys.stderr)
        return EXIT_BUDGET if isinstance(error, BudgetError) else EXIT_BAD_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
