"""How runs relate to each other: the pieces that they form, and how much of each lies in another set."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t

Numbers = cython.typedef(cython.const[cython.int][:])
Edges = cython.typedef(cython.const[cython.int][::1])


def count_overlaps(edges: Edges, others: Edges, pixels: cython.int[::1]) -> None:
    """Sets `pixels` to the number of each run's pixels that lie in the other runs."""
    if edges.shape[0] != 2 * pixels.shape[0]:
        raise ValueError("there must be one count for each run")
    first: Py_ssize_t = 0  # the first of the others that may still reach this run
    for run in range(pixels.shape[0]):
        start, end = edges[2 * run], edges[2 * run + 1]
        while first + 1 < others.shape[0] and others[first + 1] <= start:
            first += 2
        pixels[run] = 0
        other = first
        while other + 1 < others.shape[0] and others[other] < end:
            pixels[run] += min(others[other + 1], end) - max(others[other], start)
            other += 2


def connect(line: Numbers, column: Numbers, length: Numbers, root: cython.int[::1]) -> None:
    """For runs in raster order, sets `root` to the index of the first run of each one's 8-connected piece."""
    count: Py_ssize_t = root.shape[0]
    if line.shape[0] != count or column.shape[0] != count or length.shape[0] != count:
        raise ValueError("the runs' arrays differ in length")
    above: Py_ssize_t = 0  # the first earlier run that can still touch this one from the line above
    other: Py_ssize_t
    with cython.nogil:
        for run in range(count):
            root[run] = run
            if run and line[run - 1] == line[run] and column[run - 1] + length[run - 1] == column[run]:
                _join(root, run - 1, run)
            while above < run and (
                line[above] < line[run] - 1
                or (line[above] == line[run] - 1 and column[above] + length[above] < column[run])
            ):
                above += 1
            other = above
            while other < run and line[other] == line[run] - 1 and column[other] <= column[run] + length[run]:
                _join(root, other, run)
                other += 1
        for run in range(count):
            root[run] = root[root[run]]


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _join(root: cython.int[::1], one: Py_ssize_t, other: Py_ssize_t) -> cython.int:
    """Points the later of two pieces at the earlier. Each run points at an earlier one, or at itself."""
    while root[one] != one:
        root[one] = root[root[one]]
        one = root[one]
    while root[other] != other:
        root[other] = root[root[other]]
        other = root[other]
    root[max(one, other)] = min(one, other)
    return 0
