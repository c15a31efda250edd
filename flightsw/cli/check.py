"""Preflight on this unit: hashes, runtime, known answers, the memory plan and the board's state.

  flightsw check
  flightsw check --profile xavier-mwir
  flightsw check --set model=my-bundle --set design_load.width=4096

Exit status: 0 ready, perhaps with warnings; 2 the software cannot fly; 3 it would not fit its budgets;
4 the board is throttled or in the wrong power mode. Being another machine than the profile's is only a warning.
"""

from __future__ import annotations

import argparse
import json
import sys

from flightsw.cli.arguments import add_profile_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_profile_options(parser)
    parser.add_argument("--json", action="store_true", help="print the findings as one line of JSON")


def main(args: argparse.Namespace) -> int:
    from flightsw.base.errors import EXIT_OK
    from flightsw.config.loading import DEFAULT_PROFILE, load_profile
    from flightsw.maintenance.check import check_unit

    profile = load_profile(args.profile or DEFAULT_PROFILE, args.sets, args.backend)
    findings = check_unit(profile)
    if args.json:
        print(json.dumps([{"level": each.level, "subject": each.subject, "text": each.text} for each in findings]))
    else:
        print(*(f"{each.level:8}{each.subject}: {each.text}" for each in findings), sep="\n", flush=True)
    failures = [finding for finding in findings if finding.exit_status]
    if not failures:
        return EXIT_OK
    gravest = min(failures, key=lambda finding: finding.exit_status)
    print(f"flightsw: {profile.name} is not ready: {gravest.text}", file=sys.stderr)
    return gravest.exit_status
