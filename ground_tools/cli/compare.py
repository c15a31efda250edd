"""Compares two qualifications for regressions, or two runs alert by alert.

  flightsw-ground compare qualified-before qualified-after
  flightsw-ground compare run-tflite run-onnx               two backends, on the same pass

Exit status: 0 no regression, or the same alerts; 2 bad input; 3 a regression, or an alert that differs.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.base.errors import EXIT_BUDGET, EXIT_OK


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", type=Path, metavar="BEFORE", help="a folder, a qualification.json or a downlink")
    parser.add_argument("after", type=Path, metavar="AFTER", help="another of the same kind")
    about = "how much worse a qualification's figure may be (default: 10)"
    parser.add_argument("--tolerance-percent", metavar="N", type=float, default=10.0, help=about)


def main(args: argparse.Namespace) -> int:
    from ground_tools.qualify import compare

    comparison = compare(args.before, args.after, args.tolerance_percent)
    print("\n".join(comparison.lines))
    return EXIT_BUDGET if comparison.differences else EXIT_OK
