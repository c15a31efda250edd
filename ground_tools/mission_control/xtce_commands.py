"""The telecommands in XTCE. The sender fills in each packet's length and count, and appends its CRC."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple
from xml.etree.ElementTree import Element

from flightsw import telecommands
from ground_tools.mission_control.xml_elements import add

_MAX_TEXT_BYTES = 4096


class Argument(NamedTuple):
    name: str
    type: str  # one of those that `_add_types` declares
    about: str = ""
    default: object = ""


class Definition(NamedTuple):
    name: str
    kind: tuple[int, int]
    about: str
    arguments: tuple[Argument, ...] = ()


_PARAMETER = (Argument("count", "u16", "always 1", 1), Argument("threshold", "threshold"), Argument("value", "f64"))
_ROW = (
    Argument("row", "u16", "from 0; the rows go up in order, one in each telecommand", 0),
    Argument("rows", "u16", "in the whole table, which takes effect with its last", 1),
)
_CONTACT = (*_ROW, Argument("start", "f64", "POSIX seconds"), Argument("end", "f64", "POSIX seconds"))
_RATED_CONTACT = (*_CONTACT, Argument("rate_bps", "f64", "0 for the profile's", 0))
_HOT_SPOT = (*_ROW, Argument("latitude", "f64"), Argument("longitude", "f64"), Argument("radius_m", "f64"))
_SETTING = (Argument("name", "text", "of a setting; empty for all"),)
_START = (Argument("request", "text", "JSON, with the fields of flightsw.telecommands.Start"),)
_PDU = (Argument("length", "u16", "of the PDU, in bytes"), Argument("pdu", "pdu"))

DEFINITIONS = (
    Definition("ping", telecommands.PING, "Asks whether the unit is alive."),
    Definition("set", telecommands.SET_PARAMETER, "Sets a threshold for one pass.", _PARAMETER),
    Definition("keep", telecommands.KEEP_PARAMETER, "Sets a threshold until it is reset.", _PARAMETER),
    Definition("get", telecommands.GET, "Reads settings back.", _SETTING),
    Definition("reset", telecommands.RESET, "Returns settings to the profile's.", _SETTING),
    Definition("contacts", telecommands.LOAD_CONTACTS, "Loads contacts for one pass.", _CONTACT),
    Definition("rated_contacts", telecommands.LOAD_RATED_CONTACTS, "The same, with rates.", _RATED_CONTACT),
    Definition("keep_contacts", telecommands.KEEP_CONTACTS, "Loads contacts until they are reset.", _RATED_CONTACT),
    Definition("hot_spots", telecommands.LOAD_HOT_SPOTS, "Loads hot spots for one pass.", _HOT_SPOT),
    Definition("keep_hot_spots", telecommands.KEEP_HOT_SPOTS, "Loads hot spots until they are reset.", _HOT_SPOT),
    Definition("cfdp", telecommands.CFDP, "Carries one PDU of an upload.", _PDU),
    Definition("activate", telecommands.ACTIVATE, "Puts an upload in force.", (Argument("name", "text"),)),
    Definition("rollback", telecommands.ROLLBACK, "Returns to the model and profile before."),
    Definition("start", telecommands.START, "Flies the pass that the unit holds.", _START),
    Definition("abort", telecommands.ABORT, "Stops the pass in flight."),
)


def add_commands(root: Element, apid: int, thresholds: Iterable[str]) -> None:
    """`apid` is the default of each command's argument of that name. A threshold is chosen by its name."""
    commanding = add(root, "CommandMetaData")
    _add_types(add(commanding, "ArgumentTypeSet"), thresholds)
    commands = add(commanding, "MetaCommandSet")
    for definition in DEFINITIONS:
        command = add(commands, "MetaCommand", name=definition.name, shortDescription=definition.about)
        listed = add(command, "ArgumentList")
        for name, kind, about, default in (
            Argument("apid", "apid", "the profile's link APID", apid),
            *definition.arguments,
        ):
            add(listed, "Argument", name=name, argumentTypeRef=kind, shortDescription=about, initialValue=default)
        entries = add(add(command, "CommandContainer", name=f"{definition.name}_command"), "EntryList")
        add(entries, "FixedValueEntry", name="version_type_and_secondary_header", binaryValue="03", sizeInBits=5)
        add(entries, "ArgumentRefEntry", argumentRef="apid")
        rest = telecommands.encode_telecommand(telecommands.Telecommand(0, definition.kind, None), 0)[2:-2]
        add(entries, "FixedValueEntry", name="rest_of_the_header", binaryValue=rest.hex(), sizeInBits=8 * len(rest))
        for argument in definition.arguments:
            add(entries, "ArgumentRefEntry", argumentRef=argument.name)


def _add_types(types: Element, thresholds: Iterable[str]) -> None:
    for name, bits in (("apid", 11), ("u16", 16)):
        made = add(types, "IntegerArgumentType", name=name, signed="false")
        add(made, "IntegerDataEncoding", sizeInBits=bits, encoding="unsigned")
    made = add(types, "FloatArgumentType", name="f64", sizeInBits=64)
    add(made, "FloatDataEncoding", sizeInBits=64, encoding="IEEE754_1985")

    made = add(types, "EnumeratedArgumentType", name="threshold")
    add(made, "IntegerDataEncoding", sizeInBits=32, encoding="unsigned")
    labels = add(made, "EnumerationList")
    for name in sorted(set(thresholds)):
        add(labels, "Enumeration", value=telecommands.parameter_id(name), label=name)

    encoding = add(add(types, "StringArgumentType", name="text"), "StringDataEncoding", encoding="UTF-8")
    add(add(encoding, "Variable", maxSizeInBits=8 * _MAX_TEXT_BYTES), "TerminationChar").text = "00"

    size = add(add(types, "BinaryArgumentType", name="pdu"), "BinaryDataEncoding/SizeInBits/DynamicValue")
    add(size, "ArgumentInstanceRef", argumentRef="length")
    add(size, "LinearAdjustment", slope=8, intercept=0)
