"""The gate as a profile states it, and the small language of its tests.

    swir2 > ratio * nir + bias           any linear comparison of bands; other names are thresholds
    index(nir, swir2) < nbr_max          a normalised difference, (a - b) / (a + b)
    contrast(swir2 - k * swir1) > rise   the excess over the lower of the two pairs of opposite neighbours
    peak(mwir) > rise                    the excess over the higher pair: points respond, lines and edges do not
    missing(swir1), saturated(swir2)

Tests are parsed, never run as code.
"""

from __future__ import annotations

import ast
import functools
import math
from dataclasses import dataclass
from typing import Dict, Literal, Mapping, Tuple

from flightsw.bands import UNITS
from flightsw.base.errors import InputError, require, unknown
from flightsw.base.schema import added

MAX_TEST_CHARACTERS = 200
MAX_REACH = 8
_NEGLIGIBLE_WEIGHT = 1e-9  # taken as zero, since a telecommand may set a threshold anywhere in its range
_CONSTANT = ""
_Sum = Dict[str, float]


@dataclass(frozen=True)
class Step:
    name: str
    action: Literal["require", "veto", "admit"]
    any: Tuple[Tuple[str, ...], ...] = ()  # clauses, each a list of tests that must all hold
    evidence: bool = False  # also the clauses of the profile's evidence gate
    when: Literal["always", "day", "night"] = added("always")  # at other times the step is left out

    def __post_init__(self) -> None:
        require((self.any or self.evidence) and all(self.any), "a step needs clauses, and a clause needs tests")


@dataclass(frozen=True)
class GateSpec:
    """With `cell`, the steps test every `sample`-th pixel, and a cell with `min_pixels` hits passes whole."""

    steps: Tuple[Step, ...]
    reach: int = 2  # pixels to the neighbours of a contextual test
    cell: int = 0
    sample: int = 1
    min_pixels: int = 1
    window_step: int = added(1)  # a window head runs only every so-many-th row and column for these candidates

    def __post_init__(self) -> None:
        require(1 <= self.reach <= MAX_REACH, f"reach must be 1 to {MAX_REACH}")
        require(1 <= self.window_step <= 1024, "window_step must be 1 to 1024")
        require(0 <= self.cell <= 128 and self.min_pixels >= 1, "cell must be 0 to 128, and min_pixels at least 1")
        require(
            self.sample == 1 or (1 < self.sample <= self.cell and not self.cell % self.sample),
            "sample must divide cell",
        )


@dataclass(frozen=True)
class Test:
    """Holds where `kind` of the weighted sum of bands is over `limit`."""

    __test__ = False

    text: str
    kind: str  # level, contrast, peak, missing or saturated
    weights: Tuple[Tuple[str, float], ...]
    limit: float = 0.0

    @property
    def contextual(self) -> bool:
        return self.kind in ("contrast", "peak")


def parse_test(text: str, thresholds: Mapping[str, float]) -> Test:
    try:
        require(len(text) <= MAX_TEST_CHARACTERS, f"it is over the limit of {MAX_TEST_CHARACTERS} characters")
        return _test(text, _parsed(text), thresholds)
    except (SyntaxError, ValueError, MemoryError, RecursionError):  # how ast.parse refuses
        raise InputError(f"gate test {text!r} is not a comparison such as 'swir2 > ratio * nir'") from None
    except InputError as error:
        raise InputError(f"gate test {text[:MAX_TEST_CHARACTERS]!r}: {error}") from None


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


def _test(text: str, node: ast.expr, thresholds: Mapping[str, float]) -> Test:
    function, arguments = _call(node)
    if function in ("missing", "saturated") and len(arguments) == 1:
        role = getattr(arguments[0], "id", "")
        if role not in UNITS:
            raise unknown("band role", role, UNITS)
        return Test(text, function, ((role, 1.0),))
    if not (isinstance(node, ast.Compare) and len(node.ops) == 1 and isinstance(node.ops[0], (ast.Gt, ast.Lt))):
        raise InputError("it needs one > or <")
    sign = 1.0 if isinstance(node.ops[0], ast.Gt) else -1.0
    right = _linear(node.comparators[0], thresholds)
    function, arguments = _call(node.left)
    sums = [_linear(argument, thresholds) for argument in arguments]
    kind = "level"
    if not function:
        total = _add(_linear(node.left, thresholds), right, -1)
    elif function == "index" and len(sums) == 2 and set(right) == {_CONSTANT}:
        total = _add(_add({}, sums[0], 1 - right[_CONSTANT]), sums[1], -1 - right[_CONSTANT])
    elif function in ("contrast", "peak") and len(sums) == 1 and set(right) == {_CONSTANT} and sign > 0:
        kind, total = function, {**sums[0], _CONSTANT: -right[_CONSTANT]}
    else:
        raise InputError("use index(a, b) > or < a threshold, or contrast(x) or peak(x) > a threshold")
    require(all(abs(weight) < 1e9 for role, weight in total.items() if role), "a band's weight must be under 1e9")
    weights = tuple(
        (role, sign * weight) for role, weight in total.items() if role and abs(weight) > _NEGLIGIBLE_WEIGHT
    )
    require(weights, "it reads no band")
    require(math.isfinite(total.get(_CONSTANT, 0)), "its limit is not finite")
    return Test(text, kind, weights, -sign * total.get(_CONSTANT, 0))


def _call(node: ast.expr) -> tuple[str, list[ast.expr]]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
        return node.func.id, node.args
    return "", []


def _linear(node: ast.expr, thresholds: Mapping[str, float]) -> _Sum:
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        return {_CONSTANT: float(node.value)}
    if isinstance(node, ast.Name):
        if node.id in UNITS:
            return {node.id: 1.0}
        if node.id not in thresholds:
            raise unknown("band or threshold", node.id, [*UNITS, *thresholds])
        return {_CONSTANT: thresholds[node.id]}
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return _add({}, _linear(node.operand, thresholds), -1)
    if isinstance(node, ast.BinOp):
        left, right = _linear(node.left, thresholds), _linear(node.right, thresholds)
        if isinstance(node.op, (ast.Add, ast.Sub)):
            return _add(left, right, 1 if isinstance(node.op, ast.Add) else -1)
        for factor, other in ((left, right), (right, left)):
            if isinstance(node.op, ast.Mult) and set(factor) == {_CONSTANT}:
                return _add({}, other, factor[_CONSTANT])
    raise InputError("bands may only be added, subtracted, and multiplied by thresholds")


def _add(left: _Sum, right: _Sum, factor: float) -> _Sum:
    return {name: left.get(name, 0) + factor * right.get(name, 0) for name in {**left, **right}}
