"""XTCE 1.2 for mission control systems, generated from the packet table."""

from __future__ import annotations

import enum
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from flightsw.config.loading import DEFAULT_PROFILE, built_in_profiles, load_profile
from flightsw.config.profile import DECISION_THRESHOLDS
from flightsw.protocol import packets, reports
from flightsw.protocol.packets import Field, Kind
from ground_tools.decode.records import members
from ground_tools.mission_control.xml_elements import add
from ground_tools.mission_control.xtce_commands import add_commands

NAMESPACE = "http://www.omg.org/spec/XTCE/20180204"
EVERY_KIND = (*packets.KINDS, *reports.REPORTS)
ROOT_CONTAINER = "CCSDSPacket"
#: Each field of `flightsw.ccsds`'s header: its name, its bits and what it holds.
HEADER = (
    ("ccsds_version", 3, "0"),
    ("packet_type", 1, "0, telemetry"),
    ("secondary_header", 1, "1"),
    ("apid", 11, "one for each priority, from the profile's link.apids"),
    ("sequence_flags", 2, "3, unsegmented"),
    ("sequence_count", 14, "for each APID; it wraps"),
    ("data_length", 16, "the bytes that follow, less one"),
    ("pus_version", 4, "2, PUS-C"),
    ("time_status", 4, "0"),
    ("service", 8, "with the subtype, the kind of packet"),
    ("subtype", 8, ""),
    ("message_count", 16, "for each kind; it wraps"),
    ("destination", 16, "0"),
    ("time_preamble", 8, "0x2E, the CUC P-field"),
    ("time_seconds", 32, "when the packet was made, after the profile's link.epoch_posix_s"),
    ("time_fraction", 16, "in 1/65536 s"),
)


def xtce(arrays: bool = False, profile: str | Path | None = None) -> str:
    """Returns the XTCE document. A field is the parameter KIND_FIELD, and a packet's items are KIND_items.

    The items are one binary value, which every XTCE reader takes. With `arrays` they are an array of aggregates.
    The telecommands name the thresholds of `profile`, or else of every built-in one.
    """
    root = Element("SpaceSystem", xmlns=NAMESPACE, name="flightsw")
    add(root, "Header", version=packets.FORMAT_VERSION, validationStatus="Released")
    telemetry = add(root, "TelemetryMetaData")
    types, parameters, containers = (
        add(telemetry, name) for name in ("ParameterTypeSet", "ParameterSet", "ContainerSet")
    )

    def enter(entries: Element, name: str, about: str = "") -> None:
        add(parameters, "Parameter", name=name, parameterTypeRef=f"{name}_type", shortDescription=about)
        add(entries, "ParameterRefEntry", parameterRef=name)

    entries = add(containers, "SequenceContainer", name=ROOT_CONTAINER, abstract="true")
    entries = add(entries, "EntryList")
    for name, bits, about in HEADER:
        _integer_type(types, name, bits)
        enter(entries, name, about)
    for kind in EVERY_KIND:
        container = add(containers, "SequenceContainer", name=kind.name, shortDescription=kind.about)
        entries = add(container, "EntryList")
        for field in kind.fields:
            _field_type(types, f"{kind.name}_{field.name}", field)
            enter(entries, f"{kind.name}_{field.name}", field.about)
        if kind.items:
            (_array_type if arrays else _binary_type)(types, kind)
            enter(
                entries, f"{kind.name}_items", "each: " + ", ".join(f"{f.name} {np.dtype(f.type)}" for f in kind.items)
            )
        _integer_type(types, f"{kind.name}_crc", 16)
        enter(entries, f"{kind.name}_crc")
        criteria = add(
            add(container, "BaseContainer", containerRef=ROOT_CONTAINER), "RestrictionCriteria/ComparisonList"
        )
        for name in ("service", "subtype"):
            add(criteria, "Comparison", parameterRef=name, value=getattr(kind, name))
    profiles = [load_profile(name) for name in ([profile] if profile else [DEFAULT_PROFILE, *built_in_profiles()])]
    settable = [name for each in profiles for name, threshold in each.thresholds.items() if threshold.range]
    add_commands(root, profiles[0].link.apids["link"], [*DECISION_THRESHOLDS, *settable])
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _type(types: Element, tag: str, name: str, unit: str = "", **attributes: object) -> Element:
    made = add(types, tag, name=f"{name}_type", **attributes)
    if unit:
        add(made, "UnitSet/Unit").text = unit
    return made


def _integer_type(types: Element, name: str, bits: int, signed: bool = False, unit: str = "") -> None:
    made = _type(types, "IntegerParameterType", name, unit, signed=str(signed).lower(), sizeInBits=max(bits, 32))
    add(made, "IntegerDataEncoding", sizeInBits=bits, encoding="twosComplement" if signed else "unsigned")


def _field_type(types: Element, name: str, field: Field) -> None:
    dtype = np.dtype(field.type)
    bits = 8 * dtype.itemsize
    if dtype.kind == "f":
        made = _type(types, "FloatParameterType", name, field.unit, sizeInBits=bits)
        add(made, "FloatDataEncoding", sizeInBits=bits, encoding="IEEE754_1985")
    elif field.names and not issubclass(field.names, enum.Flag):
        made = _type(types, "EnumeratedParameterType", name)
        add(made, "IntegerDataEncoding", sizeInBits=bits, encoding="unsigned")
        labels = add(made, "EnumerationList")
        for label, value in members(field).items():
            add(labels, "Enumeration", value=value, label=label)
    else:
        _integer_type(types, name, bits, dtype.kind == "i", field.unit)


def _binary_type(types: Element, kind: Kind) -> None:
    made = _type(types, "BinaryParameterType", f"{kind.name}_items")
    _count(add(made, "BinaryDataEncoding/SizeInBits"), kind, slope=8 * kind.item_dtype.itemsize, intercept=0)


def _array_type(types: Element, kind: Kind) -> None:
    for field in kind.items:
        _field_type(types, f"{kind.name}_item_{field.name}", field)
    member_list = add(_type(types, "AggregateParameterType", f"{kind.name}_item"), "MemberList")
    for field in kind.items:
        add(member_list, "Member", name=field.name, typeRef=f"{kind.name}_item_{field.name}_type")
    array = _type(types, "ArrayParameterType", f"{kind.name}_items", arrayTypeRef=f"{kind.name}_item_type")
    dimension = add(array, "DimensionList/Dimension")
    add(dimension, "StartingIndex/FixedValue").text = "0"
    _count(add(dimension, "EndingIndex"), kind, slope=1, intercept=-1)


def _count(parent: Element, kind: Kind, slope: int, intercept: int) -> None:
    value = add(parent, "DynamicValue")
    add(value, "ParameterInstanceRef", parameterRef=f"{kind.name}_count")
    add(value, "LinearAdjustment", slope=slope, intercept=intercept)
