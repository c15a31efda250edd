"""Fits a Pi 3's instructions a cycle to the times that XNNPACK publishes for it, for INT8 and float apart.

  python benchmarks/cost_board.py

It rebuilds the two MobileNets with random weights, as XNNPACK's own benchmark does, and counts their instructions on
the emulated Cortex-A53. The results are the figures of `PROCESSORS` in flightsw/cost_model/estimate.py.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cost_networks import Planes, TfliteWriter

from flightsw.cost_model.estimate import priced, shipped_prices
from flightsw.cost_model.tflite_graph import read_layers
from flightsw.cost_model.work import xnnpack_work

#: From XNNPACK's README, benchmarked on 8 February 2022: a Pi 3+ on all its cores, with a 32-bit system.
PUBLISHED_MS = {"int8": {"v1": 46, "v2": 30}, "float": {"v1": 114, "v2": 79}}
CYCLES_PER_S = 4 * 1.4e9
SIDE = 224
_COUNT = """
import pathlib, sys, numpy
sys.path.insert(0, sys.argv[1])
from cost_counter import instructions, open_backend
model = open_backend("tflite", pathlib.Path(sys.argv[2]), 1)
picture = numpy.ones((1, *model.input.shape), model.input.dtype)
model.run(picture)
began = instructions()
model.run(picture)
print(instructions() - began)
"""


def _version_1(net: TfliteWriter, x: Planes) -> Planes:
    for channels, stride, repeats in ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 2, 6), (1024, 2, 2)):
        for repeat in range(repeats):
            x = net.convolve(net.convolve(x, x.channels, 3, 1 if repeat else stride, depthwise=True), channels, 1)
    return x


def _version_2(net: TfliteWriter, x: Planes) -> Planes:
    x = net.convolve(net.convolve(x, x.channels, depthwise=True), 16, 1)
    for channels, stride, repeats in ((24, 2, 2), (32, 2, 3), (64, 2, 4), (96, 1, 3), (160, 2, 3), (320, 1, 1)):
        for repeat in range(repeats):
            wide = net.convolve(x, 6 * x.channels, 1)
            narrow = net.convolve(net.convolve(wide, wide.channels, 3, 1 if repeat else stride, True), channels, 1)
            x = net.add(x, narrow) if repeat else narrow
    return net.convolve(x, 1280, 1)


def mobilenet(version: str, form: str) -> bytes:
    net = TfliteWriter(SIDE, 3, form == "int8")
    features = {"v1": _version_1, "v2": _version_2}[version](net, net.convolve(net.input, 32, stride=2))
    return net.finish(net.dense(net.mean(features), 1001))


def counted(model: bytes) -> int:
    here = Path(__file__).resolve().parent
    with tempfile.NamedTemporaryFile(suffix=".tflite") as file:
        Path(file.name).write_bytes(model)
        command = [here.parent / "deploy/emulator/a53", "--count", "-c", _COUNT, here, file.name]
        return int(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def main() -> int:
    prices = shipped_prices().runtimes["tflite"].prices
    for form, published in PUBLISHED_MS.items():
        models = {version: mobilenet(version, form) for version in published}
        counts = {version: counted(model) for version, model in models.items()}
        each = {version: counts[version] / (CYCLES_PER_S * published[version] / 1000) for version in published}
        fitted = statistics.geometric_mean(each.values())
        print(f"{form}: {fitted:.2f} instructions a cycle")
        for version, model in models.items():
            modelled = priced(xnnpack_work(read_layers(model, (1, SIDE, SIDE, 3)), 1), prices)
            error = modelled / fitted / CYCLES_PER_S * 1000 / published[version] - 1
            print(
                f"  MobileNet {version}: {counts[version] / 1e6:.0f} M instructions, {each[version]:.2f} a cycle; "
                f"the cost model's time is {error:+.0%} from the published one"
            )
    return 0


if __name__ == "__main__":
    sys.exit(main())
