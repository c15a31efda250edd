"""Lays sets of runs over each other, and codes what shows."""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t

Edges = cython.typedef(cython.const[cython.int][::1])
#: A layer's next edge and its last, its value, and whether the walk is inside one of its runs.
Layer = cython.struct(
    edge=cython.pointer(cython.const[cython.int]),
    end=cython.pointer(cython.const[cython.int]),
    value=cython.int,
    inside=cython.bint,
)

MOST_LAYERS = 16


def paint(
    layers: list,
    background: cython.int,
    lines: cython.int,
    width: cython.int,
    length_bits: cython.int,
    pixels: cython.longlong[::1],
) -> np.ndarray:
    """Returns the runs that cover some lines, each as its value and then its length less one, in 16 bits.

    Each layer is a value and the edges of its runs, and hides those after it. `pixels` gains the count of each value.
    """
    if len(layers) > MOST_LAYERS or pixels.shape[0] != 1 << 16 - length_bits or not 0 <= background < pixels.shape[0]:
        raise ValueError("there are too many layers, or a value has no count")
    walks = cython.declare(Layer[16])
    count: Py_ssize_t = 0
    longest: cython.int = 1 << length_bits
    room: Py_ssize_t = lines * (width // longest + 1)
    for value, buffer in layers:
        edges: Edges = buffer
        if not (edges.shape[0] and 0 <= value < pixels.shape[0]):
            raise ValueError("a layer is empty, or its value has no count")
        walks[count] = Layer(cython.address(edges[0]), cython.address(edges[0]) + edges.shape[0], value, False)
        count, room = count + 1, room + edges.shape[0]
    result = np.empty(room, np.uint16)
    coded: cython.ushort[::1] = result
    size: Py_ssize_t = 0
    for line in range(lines):
        place, line_end = line << 16, (line << 16) + width
        showing: cython.int = -1
        while place < line_end:
            shown: cython.int = background
            end: cython.int = min(line_end, (place // longest + 1) * longest)
            for index in range(count - 1, -1, -1):
                end = min(end, _walk_to(walks + index, place))
                shown = walks[index].value if walks[index].inside else shown
            if shown == showing and place % longest:
                coded[size - 1] += end - place
            else:
                coded[size] = (shown << length_bits) + end - place - 1
                size += 1
            pixels[shown] += end - place
            place, showing = end, shown
    return result[:size]


@cython.cfunc
@cython.inline
def _walk_to(layer: cython.pointer(Layer), place: cython.int) -> cython.int:
    """Passes a layer's edges up to a place, and returns the next one."""
    while layer.edge != layer.end and layer.edge[0] <= place:
        layer.edge += 1
        layer.inside = not layer.inside
    return layer.edge[0] if layer.edge != layer.end else (1 << 31) - 1
