"""Turn a product, a GeoTIFF or your own recording into a pass.

flightsw-ground ingest LC08_L1TP_227074_20190825.tar --out corumba.pass
flightsw-ground ingest patch.tif --bands -,blue,green,red,nir,swir1,swir2,-,tir,- --sun-elevation 54 --out patch.pass
flightsw-ground ingest goes-folder --profile xavier-mwir --out goes.pass
flightsw-ground ingest recording.yaml --out recording.pass
flightsw-ground ingest master-flight --out passes      a flight gives a folder, with a pass for each line
"""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from flightsw.cli.arguments import add_profile_option

if TYPE_CHECKING:
    from ground_tools.ingest import IngestOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="a folder, an archive, or any one of a product's files"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="PASS", help="the pass to write")
    add_profile_option(parser, default="none; with one, take the bands that it reads")
    add_input_options(parser)


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options of every command that takes an INPUT."""
    # argparse would take the value in `--bands -,blue` for an option; it lets through what looks like a number
    parser._negative_number_matcher = re.compile(r"-(,|\.?\d)")
    group = parser.add_argument_group("what the input does not say")
    group.add_argument("--bands", metavar="A,B,C", help="the role of each band of a GeoTIFF; - skips one")
    group.add_argument("--sun-elevation", type=float, metavar="DEG", help="for Landsat counts with no MTL, or at night")
    group.add_argument("--scale", type=float, help="reflectance = SCALE * stored + OFFSET, such as 0.0001")
    group.add_argument("--offset", type=float, help="see --scale; -0.1 if 1000 was added, as in Sentinel-2 since 2022")
    group.add_argument("--reader", metavar="NAME", help="read the input with this satpy reader, such as ahi_hsd")
    group.add_argument("--unchecked", action="store_true", help="take a scene whose scale or band order looks wrong")


def input_options(args: argparse.Namespace) -> IngestOptions:
    """Returns the input options that the user gave. If a profile was named too, apply `for_profile` to them."""
    from ground_tools.ingest import IngestOptions

    bands = tuple(name.strip().lower() for name in args.bands.split(",")) if args.bands else ()
    return IngestOptions(
        bands, args.sun_elevation, args.scale, args.offset, reader=args.reader, unchecked=args.unchecked
    )


def main(args: argparse.Namespace) -> int:
    from flightsw.config.loading import load_profile
    from ground_tools.ingest import check_destination, open_product, split_products, write_pass

    options = input_options(args)
    if args.profile:
        options = options.for_profile(load_profile(args.profile))
    sources = split_products(args.input)
    outs = [args.out] if len(sources) == 1 else [args.out / f"{source.stem}.pass" for source in sources]
    for source, out in zip(sources, outs, strict=True):
        check_destination(source, out)
    for source, out in zip(sources, outs, strict=True):
        with open_product(source, options) as product:
            write_pass(product, out)
        header = product.header
        facts = {"position": product.ties, "time": header.start_time_s}
        unknown = "".join(f"; {name} unknown" for name, fact in facts.items() if fact is None)
        print(f"{out}: {header.name}, {header.width:,} x {header.lines:,}, {' '.join(header.roles)}{unknown}")
        for note in product.notes:
            print(f"note: {note}", file=sys.stderr)
    return 0
