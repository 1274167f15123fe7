"""Dotted paths into a message type, checked with no message at hand."""

import re
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from rtrl_ros.errors import ConfigError, did_you_mean
from rtrl_ros.ros.codec.schema import MESSAGE, STRING, Field, fields_of

MAX_VALUES = 1 << 20
_MAX_MESSAGES = 10_000  # of an array, that an index may reach
_NAME_LISTS = ("name", "joint_names", "names")
_ELEMENT_NAMES = ("name", "child_frame_id")


class PathPart(NamedTuple):
    field: Field
    item: int | None  # of an array; None for all of them


class FieldPath(NamedTuple):
    text: str  # as the user wrote it
    steps: tuple[PathPart, ...]
    size: int  # how many numbers it holds, if each array of no fixed length has one element
    is_open: bool  # it takes in a whole array of no fixed length

    @property
    def leaf(self) -> Field:
        return self.steps[-1].field


def resolve(cls: Any, text: str) -> FieldPath:
    """The path `text`, such as `points[0].x` or `points.0.x`, in the message class `cls`."""
    if not re.fullmatch(r"[A-Za-z]\w*(\.[A-Za-z]\w*|\.\d{1,7}|\[\d{1,7}\])*", text, re.ASCII):
        raise ConfigError(f"'{text}' is no field path such as pose.position.x or points[0].x")
    words = list(re.finditer(r"\w+", text))
    steps = _implied_steps(cls, words[0].group())
    for match in words:
        word = match.group()
        if word.isdigit():
            steps[-1] = _indexed(steps[-1], int(word), text)
            continue
        if steps and steps[-1].field.code != MESSAGE:
            raise ConfigError(f"'{text}' goes too far: '{steps[-1].field.name}' has no fields")
        owner = steps[-1].field.element if steps else cls
        if word not in fields_of(owner):
            known = [text[: match.start()] + path for path in _paths_in(owner)]
            raise ConfigError(f"{owner.__name__} has no field '{word}'." + did_you_mean(text, known))
        steps.append(PathPart(fields_of(owner)[word], None))
    size, is_open = _contents(steps[-1].field)
    for field, item in steps:
        if item is None:
            size, is_open = size * (field.length or 1), is_open or field.length is None
    return FieldPath(text, tuple(steps), size, is_open)


def _paths_in(cls: Any) -> list[str]:
    fields = fields_of(cls).values()
    inner = [f"{f.name}.{path}" for f in fields if f.code == MESSAGE for path in _paths_in(f.element)]
    return [*fields_of(cls), *inner]


def _implied_steps(cls: Any, first: str) -> list[PathPart]:
    """What may be left out at the start: the one field beside a header, or a trajectory's first point."""
    fields = fields_of(cls)
    if first in fields:
        return []
    body = [field for name, field in fields.items() if name != "header"]
    if len(body) == 1 and body[0].is_one_message and first in fields_of(body[0].element):
        return [PathPart(body[0], None)]
    point = trajectory_point(cls)
    return point if point and first in fields_of(point[-1].field.element) else []


def trajectory_point(cls: Any) -> list[PathPart]:
    """The way to the first point of the joint trajectory that `cls` is or holds, if any."""
    fields = fields_of(cls)
    if "joint_names" in fields and "points" in fields and fields["points"].code == MESSAGE:
        return [PathPart(fields["points"], 0)]
    inner = fields.get("trajectory")
    point = trajectory_point(inner.element) if inner and inner.is_one_message else []
    return [PathPart(fields["trajectory"], None), *point] if point else []


def _indexed(step: PathPart, item: int, text: str) -> PathPart:
    field = step.field
    if not field.is_array or step.item is not None:
        raise ConfigError(f"'{text}' has an index where there is no array")
    most = field.length or field.most or (_MAX_MESSAGES if field.code == MESSAGE else MAX_VALUES)
    if item >= most:
        raise ConfigError(f"'{text}' is past the end: '{field.name}' has at most {most} elements")
    return PathPart(field, item)


def _contents(field: Field) -> tuple[int, bool]:
    """The numbers in one element of `field`, and whether an array of no fixed length holds any."""
    if field.code != MESSAGE:
        return int(not field.is_text), False
    size, is_open = 0, False
    for inner in fields_of(field.element).values():
        inner_size, inner_open = _contents(inner)
        size += inner_size * (inner.length or 1)
        is_open = is_open or inner_open or (inner_size > 0 and inner.length is None)
    return size, is_open


def number_labels(field: Field) -> list[str]:
    """The path of each number in one element of `field`, if that is a message of a fixed size."""
    size, is_open = _contents(field)
    if field.code != MESSAGE or is_open or size > _MAX_MESSAGES:
        return []
    labels = []
    for name, inner in fields_of(field.element).items():
        if _contents(inner)[0]:
            items = [f"{name}[{index}]" for index in range(inner.length or 0)] if inner.is_array else [name]
            below = [f".{label}" for label in number_labels(inner)] or [""]
            labels += [item + label for item in items for label in below]
    return labels


def resolve_numbers(cls: Any, texts: Sequence[str]) -> list[FieldPath]:
    paths = [resolve(cls, text) for text in texts]
    for path in paths:
        if not path.size:
            raise ConfigError(f"'{path.text}' holds no numbers")
    return paths


def default_fields(cls: Any) -> list[str]:
    point = trajectory_point(cls)
    fields = fields_of(point[-1].field.element if point else cls)
    for name in ("position", "positions") if joint_names(cls) else ("data",):
        if name in fields:
            return [name]
    numeric = [name for name, field in fields.items() if name != "header" and _contents(field)[0]]
    raise ConfigError(f"needs fields. The numbers of {cls.__name__} are in: {', '.join(numeric) or 'none'}")


def joint_names(cls: Any) -> FieldPath | None:
    """The list of names that the arrays of `cls` are parallel to, if it has one."""
    if point := trajectory_point(cls):
        return resolve(cls, ".".join([step.field.name for step in point[:-1]] + ["joint_names"]))
    for field in fields_of(cls).values():
        if field.name in _NAME_LISTS and field.code == STRING and field.is_array:
            return resolve(cls, field.name)
    return None


def element_names(cls: Any, paths: Sequence[FieldPath]) -> FieldPath | None:
    """The names that the elements have, if all `paths` go into one array of messages, as a TFMessage's."""
    array, item = first = paths[0].steps[0]
    if array.code != MESSAGE or not array.is_array or item is not None:
        return None
    if any(path.steps[0] != first for path in paths):
        return None
    for field in fields_of(array.element).values():
        if field.name in _ELEMENT_NAMES and field.code == STRING and not field.is_array:
            return resolve(cls, f"{array.name}.{field.name}")
    return None


def joint_widths(names: FieldPath, paths: Sequence[FieldPath]) -> list[int]:
    """How many numbers each path has for one joint."""
    count = prod(field.length or 1 for field, item in names.steps if item is None)
    for path in paths:
        if path.is_open != names.is_open or path.size % count:
            raise ConfigError(f"'{path.text}' is no array with an element for each joint")
    return [path.size // count for path in paths]


def share_out(paths: Sequence[FieldPath], total: int) -> list[int]:
    """The size of each path, if together they hold `total` numbers. Open arrays get equal lengths."""
    fixed = sum(path.size for path in paths if not path.is_open)
    unit = sum(path.size for path in paths if path.is_open)
    length, rest = divmod(total - fixed, unit) if unit else (1, total - fixed)
    if rest or length < 1:
        held = f"{fixed + unit}, {fixed + 2 * unit}, {fixed + 3 * unit}, …" if unit else fixed
        names = ", ".join(path.text for path in paths)
        raise ConfigError(f"gives {total} values, but the fields [{names}] hold {held}")
    if total > MAX_VALUES:
        raise ConfigError(f"gives {total} values, and the limit is {MAX_VALUES}")
    return [path.size * length if path.is_open else path.size for path in paths]
