"""Builds XML elements."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement


def add(parent: Element, path: str, **attributes: object) -> Element:
    """Adds a chain of elements. The last has the attributes, apart from empty ones."""
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    parent.attrib = {name: str(value) for name, value in attributes.items() if value != ""}
    return parent
