"""The per-pixel loops of an image chip: its range of values, and its palette."""

# mypy: ignore-errors
import cython
from cython import Py_ssize_t

Values = cython.typedef(cython.const[cython.float][:, :, ::1])


def value_range(values: Values) -> tuple:
    """Returns the least value, the greatest of the bands' means, and the greatest value. NaN is passed over."""
    least: cython.double = 1e30
    typical: cython.double = -1e30
    greatest: cython.double = -1e30
    total: cython.double
    count: Py_ssize_t
    for band in range(values.shape[0]):
        total, count = 0, 0
        for line in range(values.shape[1]):
            for column in range(values.shape[2]):
                value = values[band, line, column]
                if value == value:
                    least, greatest, total, count = min(least, value), max(greatest, value), total + value, count + 1
        if count:
            typical = max(typical, total / count)
    return least, typical, greatest


def index_colours(
    values: Values,
    black: cython.double,
    span: cython.double,
    levels: cython.int,
    indices: cython.uchar[:, :],
    palette: cython.uchar[:, ::1],
) -> int:
    """Gives each pixel a colour of `levels` steps in red, green and blue, from `black` to `black + span`.

    Fills `indices` and `palette`, and returns the number of colours, or 0 if there are over 256. NaN is black.
    """
    if values.shape[0] != 3 or indices.shape[0] != values.shape[1] or indices.shape[1] != values.shape[2]:
        raise ValueError("the values and the indices differ in shape")
    if not 2 <= levels <= 16 or palette.shape[0] != 256 or palette.shape[1] != 3:
        raise ValueError("a palette has 256 colours of up to 16 levels")
    index_of = cython.declare(cython.short[4096])
    steps = cython.declare(cython.int[3])
    colours: cython.int = 0
    code: cython.int
    brightness: cython.double
    for code in range(4096):
        index_of[code] = -1
    for line in range(values.shape[1]):
        for column in range(values.shape[2]):
            for band in range(3):
                brightness = (values[band, line, column] - black) / span
                steps[band] = cython.cast(cython.int, min(brightness, 1) * (levels - 1) + 0.5) if brightness > 0 else 0
            code = (steps[0] * 16 + steps[1]) * 16 + steps[2]
            if index_of[code] < 0:
                if colours == 256:
                    return 0
                for band in range(3):
                    palette[colours, band] = steps[band] * 255 // (levels - 1)
                index_of[code] = colours
                colours += 1
            indices[line, column] = index_of[code]
    return colours
