"""Turn your own ONNX or TFLite file into a checked bundle. ONNX is also converted to INT8 TFLite.

flightsw-ground import-model mine.onnx --contract mine.yaml --calibrate day1.pass day2.pass --out mine
flightsw-ground import-model mine.tflite --contract mine.yaml --out mine
flightsw-ground import-model mine.onnx --contract mine.yaml --onnx-only --out mine

A contract (docs/tutorial.md has every key):

  combiner: segment        # or window, or pixel
  tile: 32
  stride: 32
  channels: [nir, swir1, {band: swir2, mean: 0.1, std: 0.2}]
  targets: [fire]
  activation: sigmoid      # or softmax, or none if the model gives probabilities
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flightsw.cli.arguments import add_profile_option
from ground_tools.cli.ingest import add_input_options, input_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an .onnx or .tflite file, NCHW or NHWC")
    parser.add_argument("--contract", type=Path, metavar="YAML", help="default: MODEL with the suffix .yaml")
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="the bundle's folder")
    parser.add_argument(
        "--calibrate", type=Path, nargs="+", default=[], metavar="INPUT", help="passes or products, some with fire"
    )
    add_profile_option(parser, default="the one for the model's bands; it gates the --calibrate inputs")
    parser.add_argument("--onnx-only", action="store_true", help="make no TFLite file; this needs no torch or passes")
    add_input_options(parser)


def main(args: argparse.Namespace) -> int:
    from flightsw.config.loading import load_profile
    from ground_tools.models.importer.importer import import_model

    imported = import_model(
        args.model,
        args.contract or args.model.with_suffix(".yaml"),
        args.out,
        args.calibrate,
        profile=load_profile(args.profile) if args.profile else None,
        options=input_options(args),
        onnx_only=args.onnx_only,
    )
    for note in imported.notes:
        print(note)
    print(f"Wrote {args.out} ({imported.bundle.digest[:12]}). Fly it with --set model={args.out.resolve()}")
    return 0
