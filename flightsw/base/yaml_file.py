"""Reads the YAML that people write: profiles and sidecars. Nothing in a file is run or expanded."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from flightsw.base.errors import InputError, require
from flightsw.base.schema import read_document

MAX_DEPTH = 16
_BASE: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_BASE):
    """Keeps dates as text, and refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            require(key.value not in seen, f"line {key.start_mark.line + 1} repeats the key {key.value!r}")
            seen.add(key.value)
        return mapping


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def parse_yaml(text: bytes | str, source: str) -> Any:
    try:
        _check_shape(text)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, InputError, ValueError) as error:
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    data = parse_yaml(read_document(path), str(path))
    require(isinstance(data, dict), f"{path} must hold a YAML mapping of keys to values")
    return data


def _check_shape(text: bytes | str) -> None:
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        require(depth <= MAX_DEPTH, f"it is nested deeper than the limit of {MAX_DEPTH}")
        require(not isinstance(event, yaml.AliasEvent), "aliases (*name) are not supported")
        require(not getattr(event, "tag", None), "tags (!name) are not supported")
