"""The packetiser's loop over runs: it gathers them into the pieces that alerts carry, and describes each.

A table of runs has a row for each of RUN_ROWS and then one for each fact, and a column for each run. A table of
pieces has the rows of PIECE_ROWS, then the greatest of each fact in the piece, and then in its whole event.
"""

# mypy: ignore-errors
import cython
import numpy as np
from cython import Py_ssize_t

Table = cython.typedef(cython.int[:, ::1])
FixedTable = cython.typedef(cython.const[cython.int][:, ::1])

RUN_ROWS = ("line", "column", "length", "heat", "weight")
PIECE_ROWS = ("first", "count", "event", "line", "column", "pixels", "top", "left", "height", "width", "event_weight")
LINE = cython.declare(Py_ssize_t, 0)
COLUMN = cython.declare(Py_ssize_t, 1)
LENGTH = cython.declare(Py_ssize_t, 2)
HEAT = cython.declare(Py_ssize_t, 3)
WEIGHT = cython.declare(Py_ssize_t, 4)
FIRST_FACT = cython.declare(Py_ssize_t, 5)
EVENT_WEIGHT = cython.declare(Py_ssize_t, 10)


def gather_pieces(runs: FixedTable, root: cython.const[cython.int][::1], capacity: Py_ssize_t) -> tuple:
    """Returns the order of the runs piece by piece, and the table of pieces. `root` is the first run of each's event.

    An event of more than `capacity` runs becomes several pieces. A piece lies mid-way along its hottest run.
    """
    count, facts = runs.shape[1], runs.shape[0] - FIRST_FACT
    if root.shape[0] != count or facts < 0 or capacity < 1:
        raise ValueError("the runs, their events and the capacity do not fit")
    following: cython.int[::1] = np.full(count, -1, np.intc)  # the next run of the same event
    last: cython.int[::1] = np.arange(count, dtype=np.intc)
    sizes: cython.int[::1] = np.zeros(count, np.intc)
    piece: Py_ssize_t = 0
    for run in range(count):
        event = root[run]
        if not (0 <= event <= run and root[event] == event):
            raise ValueError("an event must start at its first run")
        following[last[event]], last[event] = run if event != run else -1, run
        piece += sizes[event] % capacity == 0
        sizes[event] += 1

    order_array, pieces_array = np.empty(count, np.intc), np.zeros((EVENT_WEIGHT + 1 + 2 * facts, piece), np.intc)
    order: cython.int[::1] = order_array
    pieces: Table = pieces_array
    done: Py_ssize_t = 0
    piece = 0
    for event in range(count):
        if sizes[event]:
            first_piece, end, run = piece, done + sizes[event], event
            for place in range(done, end):
                order[place], run = run, following[run]
            while done < end:
                size = min(capacity, end - done)
                pieces[0, piece], pieces[1, piece], pieces[2, piece] = done, size, event
                _describe(runs, cython.address(order[done]), size, pieces, piece)
                piece, done = piece + 1, done + size
            _share_facts(pieces, first_piece, piece, facts)
    return order_array, pieces_array


@cython.cfunc
def _describe(runs: FixedTable, own: cython.p_int, size: Py_ssize_t, pieces: Table, piece: Py_ssize_t) -> cython.void:
    hottest, top, left = own[0], runs[LINE, own[0]], runs[COLUMN, own[0]]
    right: cython.int = 0
    pixels: cython.int = 0
    for index in range(size):
        run = own[index]
        hottest = run if runs[HEAT, run] > runs[HEAT, hottest] else hottest
        left, right = min(left, runs[COLUMN, run]), max(right, runs[COLUMN, run] + runs[LENGTH, run])
        pixels += runs[LENGTH, run]
        pieces[EVENT_WEIGHT, piece] += runs[WEIGHT, run]
        for fact in range(runs.shape[0] - FIRST_FACT):
            row = EVENT_WEIGHT + 1 + fact
            pieces[row, piece] = max(pieces[row, piece], runs[FIRST_FACT + fact, run])
    pieces[3, piece], pieces[4, piece] = runs[LINE, hottest], runs[COLUMN, hottest] + runs[LENGTH, hottest] // 2
    pieces[5, piece], pieces[6, piece], pieces[7, piece] = pixels, top, left
    pieces[8, piece], pieces[9, piece] = runs[LINE, own[size - 1]] + 1 - top, right - left


@cython.cfunc
def _share_facts(pieces: Table, first: Py_ssize_t, end: Py_ssize_t, facts: Py_ssize_t) -> cython.void:
    """Gives each piece of an event the whole event's weight, and its greatest of each fact."""
    weight: cython.int = 0
    for piece in range(first, end):
        weight += pieces[EVENT_WEIGHT, piece]
    for piece in range(first, end):
        pieces[EVENT_WEIGHT, piece] = weight
    for row in range(EVENT_WEIGHT + 1, EVENT_WEIGHT + 1 + facts):
        greatest: cython.int = 0
        for piece in range(first, end):
            greatest = max(greatest, pieces[row, piece])
        for piece in range(first, end):
            pieces[row + facts, piece] = greatest
