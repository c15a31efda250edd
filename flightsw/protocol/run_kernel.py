"""The per-pixel loops of run coding."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t

Bytes = cython.typedef(cython.const[cython.uchar][:, ::1])
Numbers = cython.typedef(cython.const[cython.int][:])


def code_runs(plane: Bytes, top: Py_ssize_t, width: Py_ssize_t, longest: Py_ssize_t, runs: cython.int[:, ::1]) -> tuple:
    """Fills the four rows of `runs` with lines, columns, lengths and values, for whole lines from `top` on.

    Returns the number of runs, and the line at which the plane or the room for another whole line ended.
    """
    if top < 0 or not 0 <= width <= plane.shape[1] or longest < 1 or runs.shape[0] != 4:
        raise ValueError("the plane and the table of runs do not fit")
    count: Py_ssize_t = 0
    line: Py_ssize_t = top
    column: Py_ssize_t
    with cython.nogil:
        while line < plane.shape[0] and count + width <= runs.shape[1]:
            column = 0
            while column < width:
                end = _run_end(plane, line, column, min((column // longest + 1) * longest, width))
                runs[0, count] = line
                runs[1, count] = column
                runs[2, count] = end - column
                runs[3, count] = plane[line, column]
                count += 1
                column = end
            line += 1
    return count, line


@cython.cfunc
@cython.nogil
@cython.inline
@cython.exceptval(-1, check=False)
def _run_end(plane: Bytes, line: Py_ssize_t, column: Py_ssize_t, limit: Py_ssize_t) -> Py_ssize_t:
    """Steps a chunk at a time, which the compiler vectorises, and then a pixel at a time."""
    value: cython.uchar = plane[line, column]
    differs: cython.uchar = 0
    while column + 32 <= limit:
        for offset in range(32):
            differs |= plane[line, column + offset] ^ value
        if differs:
            break
        column += 32
    while column < limit and plane[line, column] == value:
        column += 1
    return column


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
