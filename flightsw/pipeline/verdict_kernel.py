"""The per-pixel loops that put verdicts on a block's map."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t, uchar

Plane = cython.typedef(cython.uchar[:, ::1])
FixedPlane = cython.typedef(cython.const[cython.uchar][:, ::1])


def paint(ground: Plane, where: FixedPlane, value: uchar) -> None:
    _check_shape(ground, where)
    with cython.nogil:
        for line in range(ground.shape[0]):
            for i in range(ground.shape[1]):
                old: uchar = ground[line, i]
                ground[line, i] = value if where[line, i] else old


def decide(
    candidates: FixedPlane, scores: FixedPlane, threshold: uchar, value: uchar, ground: Plane, rejected: Plane
) -> tuple:
    """Paints `value` at each candidate that scores the threshold, and sets the blank `rejected` at each that does not.

    A score over 100 is no verdict. Returns how many candidates were found, were rejected, and had no verdict.
    """
    _check_shape(ground, candidates)
    _check_shape(ground, scores)
    _check_shape(ground, rejected)
    width: Py_ssize_t = ground.shape[1]
    chunk: Py_ssize_t = 240  # so that a byte can count its pixels
    found_count: Py_ssize_t = 0
    rejected_count: Py_ssize_t = 0
    count: Py_ssize_t = 0
    with cython.nogil:
        for line in range(ground.shape[0]):
            for index in range((width + chunk - 1) // chunk):
                left: Py_ssize_t = index * chunk
                right: Py_ssize_t = min(left + chunk, width)
                candidates_here: uchar = 0
                for i in range(left, right):
                    candidates_here += candidates[line, i]
                if not candidates_here:
                    continue
                found_here: uchar = 0
                rejected_here: uchar = 0
                for i in range(left, right):
                    score: uchar = scores[line, i]
                    old: uchar = ground[line, i]
                    found: uchar = candidates[line, i] & (score >= threshold) & (score <= 100)
                    under: uchar = candidates[line, i] & (score < threshold)
                    ground[line, i] = value if found else old
                    rejected[line, i] = under
                    found_here += found
                    rejected_here += under
                count += candidates_here
                found_count += found_here
                rejected_count += rejected_here
    return found_count, rejected_count, count - found_count - rejected_count


@cython.cfunc
@cython.exceptval(-1)
def _check_shape(plane: FixedPlane, other: FixedPlane) -> cython.int:
    if plane.shape[0] != other.shape[0] or plane.shape[1] != other.shape[1]:
        raise ValueError("the planes differ in shape")
    return 0
