"""Builds frozen dataclasses from parsed YAML or JSON, checking every key and type.

The annotations of those dataclasses are evaluated on Python 3.8, so they use `typing.Tuple` and its kin.
"""

from __future__ import annotations

import binascii
import collections
import contextlib
import dataclasses
import enum
import functools
import json
import math
import reprlib
from pathlib import Path
from typing import Any, Dict, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from flightsw.base.errors import InputError, require, unknown

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 1 << 20
_KIND_NAMES = {int: "a whole number", float: "a finite number", str: "text", bool: "true or false", bytes: "base64"}
_hints = functools.lru_cache(maxsize=None)(get_type_hints)


def build(kind: type[T], data: Any, source: str) -> T:
    """An instance of the dataclass `kind`. Errors start with `source`, usually a file name."""
    try:
        return _convert(kind, data, "")
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def added(default: T) -> T:
    """Declares a field that the first release lacked. At its default it changes no hash, so old traces play."""
    return dataclasses.field(default=default, metadata={"added": True})


def hashed_form(value: Any) -> Any:
    """As `dataclasses.asdict`, but without each `added` field that is at its default."""
    if isinstance(value, (str, int, float)) or value is None:
        return value
    if isinstance(value, dict):
        return {name: hashed_form(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [hashed_form(item) for item in value]
    parts = ((field, getattr(value, field.name)) for field in _fields(value.__class__).values())
    return {field.name: hashed_form(part) for field, part in parts if not (field.metadata and part == field.default)}


@functools.lru_cache(maxsize=None)
def _fields(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(kind)}


def read_document(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_DOCUMENT_BYTES + 1)
    require(len(data) <= MAX_DOCUMENT_BYTES, f"{path} is over the limit of 1 MiB")
    return data


def parse_json(data: bytes, source: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON: {error}") from None


def check_version(found: object, known: int, source: str) -> None:
    """Refuses a stored thing from a later release."""
    require(type(found) is int and found >= 1, f"{source} has no valid format version")
    require(found in range(known + 1), f"{source} has format version {found}; this release reads up to {known}")


def load_json(kind: type[T], path: Path, version: int) -> T:
    """A stored JSON file with a `format_version` key."""
    data = parse_json(read_document(path), str(path))
    require(isinstance(data, dict), f"{path} must hold a JSON object")
    check_version(data.get("format_version"), version, str(path))
    return build(kind, data, str(path))


def _convert(kind: Any, value: Any, key: str) -> Any:
    if kind is Any or (type(value) is kind and kind in (str, bool, int) and (kind is not int or abs(value) < 1 << 53)):
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Union:
        return None if value is None else _convert(arguments[0], value, key)
    if origin is Literal:
        if value not in arguments:
            raise unknown(key, reprlib.repr(value).strip("'"), map(str, arguments))
        return value
    if origin is tuple:
        _expect(isinstance(value, (list, tuple)), key, "a list", value)
        kinds = arguments[:1] * len(value) if arguments[-1] is Ellipsis else arguments
        _expect(len(kinds) == len(value), key, f"a list of {len(kinds)}", value)
        return tuple(_convert(kinds[index], item, f"{key}[{index}]") for index, item in enumerate(value))
    if origin is collections.Counter:
        return collections.Counter(_convert(Dict[arguments[0], int], value, key))  # type: ignore[valid-type]
    if origin is dict:
        _expect(isinstance(value, dict), key, "a mapping", value)
        return {
            _convert(arguments[0], name, f"{key} key"): _convert(arguments[1], item, f"{key}.{name}")
            for name, item in value.items()
        }
    if hasattr(kind, "from_stored"):
        return kind.from_stored(value, key)
    if dataclasses.is_dataclass(kind):
        return _instance(kind, value, key)
    if issubclass(kind, enum.IntEnum):
        number = _scalar(int, value, key)
        _expect(number in list(kind), key, f"the number of a {kind.__name__}", value)
        return kind(number)
    return _scalar(kind, value, key)


def _instance(kind: Any, value: Any, key: str) -> Any:
    _expect(isinstance(value, dict), key or "the document", "a mapping", value)
    prefix = f"{key}." if key else ""
    fields = _fields(kind)
    for name in value:
        if name not in fields:
            raise unknown("key", f"{prefix}{name}", (prefix + known for known in fields))
    for name, field in fields.items():
        optional = field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
        require(optional or name in value, f"{prefix}{name} is missing")
    values = {name: _convert(_hints(kind)[name], item, prefix + name) for name, item in value.items()}
    try:
        return kind(**values)
    except InputError as error:
        raise InputError(f"{key}: {error}" if key else str(error)) from None


def _scalar(kind: type, value: Any, key: str) -> Any:
    if kind is bytes and isinstance(value, str):
        with contextlib.suppress(ValueError):
            return binascii.a2b_base64(value)
    if kind in (int, float) and type(value) in (int, float, str):
        try:
            number = float(value)  # YAML 1.1 reads 1e6 as text
        except (ValueError, OverflowError):
            number = math.nan
        _expect(math.isfinite(number) and (kind is float or number.is_integer()), key, _KIND_NAMES[kind], value)
        return value if type(value) is kind else kind(number)
    _expect(type(value) is kind, key, _KIND_NAMES[kind], value)
    return value


def _expect(condition: bool, key: str, wanted: str, value: Any) -> None:
    if not condition:
        raise InputError(f"{key} must be {wanted}, not {reprlib.repr(value)}")
