"""The kinds of value in a task file, and the base of its sections."""

import json
import re
from collections import Counter
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from rtrl_ros.errors import did_you_mean

MAY_BE_EMPTY = ("bounds", "constants", "ends", "options", "params", "require", "reset", "reward", "signals")
"""Sections whose entries can all be commented out."""


class Mistake(ValueError):
    """Raised by a validator, to blame a key below the section that it checks."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise Mistake("needs a number, not true or false")
    return value


def _names(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        raise Mistake(f"a list needs brackets: [{value}]")
    return listed(value)


def _plain_data(value: Any) -> Any:
    """Other processes and the bag get the task as JSON, and must see the same values."""
    try:
        if repr(json.loads(json.dumps(value))) == repr(value):
            return value
    except TypeError:
        pass
    raise Mistake(f"may hold numbers, text, lists and mappings with text keys, not {value!r:.60}")


def _distinct(names: list[str]) -> list[str]:
    for name, count in Counter(names).items():
        if count > 1:
            raise Mistake(f"names '{name}' twice")
    return names


def _ros_name(name: str) -> str:
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
        raise Mistake(f"'{name}' is no ROS name: use letters, digits and _ between single slashes")
    return name


def absolute_namespace(name: str) -> str:
    return "/" + _ros_name(name.strip("/")) if name.strip("/") else ""


def full_type(name: str, kind: str) -> str:
    parts = re.split(r"/|::|\.", name.strip())
    if len(parts) < 2 or parts[1:-1] not in ([], [kind]):
        raise Mistake(f"'{name}' is no type name of the form package/{kind}/Name", "type")
    return f"{parts[0]}/{kind}/{parts[-1]}"


def check_range(lows: list[float], highs: list[float]) -> None:
    """For a section's keys `low` and `high`."""
    if len(highs) != len(lows):
        raise Mistake(f"has {len(highs)} values, but low has {len(lows)}", "high")
    for index, (low, high) in enumerate(zip(lows, highs, strict=True)):
        if low > high:
            raise Mistake(f"{low} is above high, {high}", "low", index)


def _no_instance(value: Any) -> Any:
    if not isinstance(value, str) and type(value).__module__ != "builtins":
        raise Mistake(f"give the class {type(value).__name__} itself, not an instance of it")
    return value


Number = Annotated[float, BeforeValidator(_no_boolean)]
Whole = Annotated[int, BeforeValidator(_no_boolean), Field(ge=0)]
Seconds = Annotated[Number, Field(gt=0, le=86400)]
Count = Annotated[Whole, Field(ge=1)]
Numbers = Annotated[list[Number], BeforeValidator(listed), Field(min_length=1)]
States = Annotated[list[float], BeforeValidator(listed), Field(min_length=1)]
"""Numbers, or true and false."""
Names = Annotated[list[str], BeforeValidator(_names), AfterValidator(_distinct), Field(max_length=4096)]
RosName = Annotated[str, Field(max_length=200), AfterValidator(_ros_name)]
Namespace = Annotated[str, AfterValidator(absolute_namespace)]
Code = Annotated[str, Field(pattern=r"^.+:[\w.]+$"), BeforeValidator(_no_instance)]
Settings = dict[str, Annotated[Any, AfterValidator(_plain_data)]]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        ser_json_inf_nan="constants",
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [cls._key(name) for name in cls.model_fields]
        for key in data:
            if key not in known:
                raise Mistake("unknown key." + did_you_mean(str(key), known), key)
        return {key: value for key, value in data.items() if value is not None or key not in MAY_BE_EMPTY}

    @classmethod
    def _key(cls, name: str) -> str:
        """How a file spells a field. Some, such as `for`, cannot be names in Python."""
        return cls.model_fields[name].alias or name

    def _one_of(self, *keys: str) -> str:
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) != 1:
            raise Mistake(
                f"needs exactly one of: {', '.join(map(self._key, keys))}", *map(self._key, given[1:2])
            )
        return given[0]
