"""Installed interface types, and the fields of their messages."""

import importlib
import importlib.util
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rosidl_parser import definition as idl

from rtrl_ros.errors import ConfigError, did_you_mean

DEVICE_TYPE = "std_msgs/msg/Float64MultiArray"
STRING, WSTRING, MESSAGE = "string", "wstring", "message"
_CODES = {
    "boolean": "?",
    "octet": "B",
    "char": "B",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float": "f",
    "double": "d",
}


class Field(NamedTuple):
    name: str
    code: str  # of `struct` for a number, or else STRING, WSTRING or MESSAGE
    element: Any  # the class of a message, or else rosidl's description of the type
    is_array: bool
    length: int | None  # None if each message says it; 1 for a single value
    most: int | None  # of a bounded array

    @property
    def is_text(self) -> bool:
        return self.code in (STRING, WSTRING)

    @property
    def is_one_message(self) -> bool:
        return self.code == MESSAGE and not self.is_array


def interface_class(type_name: str) -> Any:
    """The rclpy class of `package/msg/Name`, `package/srv/Name` or `package/action/Name`."""
    parts = re.fullmatch(r"([A-Za-z]\w*)/(msg|srv|action)/([A-Za-z]\w*)", type_name, re.ASCII)
    if not parts:
        raise ConfigError(f"'{type_name}' is no type name of the form package/msg/Name")
    package, kind, name = parts.groups()
    spec = importlib.util.find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    if not any(_has_interfaces(Path(folder)) for folder in folders):
        installed = {module.parent.name for folder in sys.path for module in Path(folder).glob(f"*/{kind}")}
        raise ConfigError(
            f"the interface package '{package}' is not installed, or its workspace is not sourced."
            + did_you_mean(package, sorted(installed))
            + " With ROS from pip, `rtrl messages FOLDER` builds it."
        )
    module_name = f"{package}.{kind}"
    members = vars(importlib.import_module(module_name)) if importlib.util.find_spec(module_name) else {}
    known = {
        f"{package}/{kind}/{key}": value
        for key, value in members.items()
        if isinstance(value, type) and "_" not in key  # as SetBool_Request, which is only a part
    }
    if type_name not in known:
        raise ConfigError(f"{package} has no {kind} '{name}'." + did_you_mean(type_name, known))
    return known[type_name]


def _has_interfaces(folder: Path) -> bool:
    # Judged by its files: a bag may name any package, and importing one runs its code.
    return any(folder.glob(f"{folder.name}_s__rosidl_typesupport_c*"))


def message_class(type_name: str) -> Any:
    """The class of what is sent: a message, a service's request or an action's goal."""
    cls, kind = interface_class(type_name), type_name.split("/")[1]
    if kind == "msg":
        return cls
    return cls.Request if kind == "srv" else cls.Goal


@cache
def fields_of(cls: Any) -> dict[str, Field]:
    """The fields of a message class, in their order on the wire."""
    slots = zip(cls.get_fields_and_field_types(), cls.SLOT_TYPES, strict=True)
    return {name: _field(name, slot) for name, slot in slots}


def _field(name: str, slot: Any) -> Field:
    is_array = isinstance(slot, idl.AbstractNestedType)
    element = slot.value_type if is_array else slot
    if isinstance(element, idl.NamespacedType):
        code, element = MESSAGE, getattr(importlib.import_module(".".join(element.namespaces)), element.name)
    elif isinstance(element, idl.AbstractGenericString):
        code = STRING if isinstance(element, idl.AbstractString) else WSTRING
    elif element.typename in _CODES:
        code = _CODES[element.typename]
    else:
        raise ConfigError(f"the field '{name}' is a {element.typename}, which cannot be read")
    if not is_array:
        return Field(name, code, element, False, 1, None)
    return Field(name, code, element, True, getattr(slot, "size", None), getattr(slot, "maximum_size", None))


def begins_with_stamp(cls: Any) -> bool:
    first = next(iter(cls.get_fields_and_field_types().items()), None)
    return first in (("header", "std_msgs/Header"), ("stamp", "builtin_interfaces/Time"))


@cache
def has_fixed_size(cls: Any) -> bool:
    return all(
        field.length and not field.is_text and (field.code != MESSAGE or has_fixed_size(field.element))
        for field in fields_of(cls).values()
    )
