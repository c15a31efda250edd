"""The seven networks that the DenseMAE paper timed on a Xavier NX at 10 W, as far as its text lets them be rebuilt.

The paper gives no width for the encoder's stages, and no detail of the refinement or of its U-Net++. Here the stages
are as wide as the embedding, since the embedding's 1 x 1 projection alone could not add the 45 ms that doubling it
does. The refinement is one normalised 3 x 3 layer. The U-Net++ keeps its width at every level, and takes the place
of the encoder's stages and the head.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

from cost_networks import OnnxWriter, Planes

INPUT_SHAPE = (8, 224, 224, 1)
WIDTH = 32


def _encoder_layer(net: OnnxWriter, x: Planes, channels: int, stride: int = 1) -> Planes:
    return net.normalise(net.convolve(x, channels, stride=stride))


def _network(body: Callable[[OnnxWriter, Planes], Planes], refined: bool) -> bytes:
    net = OnnxWriter(224, 1)
    stem = _encoder_layer(net, net.input, WIDTH)
    logits = net.upsample(net.convolve(body(net, stem), 1, 1))
    if refined:
        logits = net.convolve(_encoder_layer(net, net.concatenate(stem, logits), WIDTH), 1, 1)
    return net.finish(logits)


def _densemae(embedding: int, depthwise: bool, net: OnnxWriter, stem: Planes) -> Planes:
    x = _encoder_layer(net, stem, embedding, stride=2)
    for _ in range(3):
        x = _encoder_layer(net, x, embedding)
    x = net.convolve(net.convolve(x, embedding, 1), WIDTH, 1)
    for _ in range(3):
        x = net.convolve(net.convolve(x, WIDTH, depthwise=True), WIDTH, 1) if depthwise else net.convolve(x, WIDTH)
    return x


def _nested_unet(depth: int, net: OnnxWriter, stem: Planes) -> Planes:
    def node(x: Planes) -> Planes:
        return net.convolve(net.convolve(x, WIDTH), WIDTH)

    levels = [[node(_encoder_layer(net, stem, WIDTH, stride=2))]]
    for _ in range(depth - 1):
        levels.append([node(net.pool(levels[-1][0]))])
        for upper, lower in reversed(list(itertools.pairwise(levels))):
            upper.append(node(net.concatenate(*upper, net.upsample(lower[-1]))))
    return levels[0][-1]


def paper_networks() -> dict[str, tuple[bytes, float]]:
    """Returns each network as an ONNX file, with the paper's milliseconds for a batch of 8."""
    table = {
        "HR-U-Net++, depth 2": (functools.partial(_nested_unet, 2), True, 94.25),
        "HR-U-Net++, depth 3": (functools.partial(_nested_unet, 3), True, 97.53),
        "HR-U-Net++, depth 4": (functools.partial(_nested_unet, 4), True, 104.34),
        "DenseMAE 32 + TRT-Head": (functools.partial(_densemae, 32, False), False, 65.34),
        "DenseMAE 32 + DW-Res + HR": (functools.partial(_densemae, 32, True), True, 98.01),
        "DenseMAE 64 + TRT-Head": (functools.partial(_densemae, 64, False), False, 110.46),
        "DenseMAE 64 + DW-Res + HR": (functools.partial(_densemae, 64, True), True, 141.00),
    }
    return {name: (_network(body, refined), latency_ms) for name, (body, refined, latency_ms) in table.items()}
