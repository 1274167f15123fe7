"""Decimal commas. Inside brackets, YAML would silently take `1,5` for two values."""

import re
from itertools import pairwise

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from rtrl_ros.config.source import Keys

_ONE_FOR_ALL = ("max_rate", "to", "above", "below", "offset", "scale")


def split_key(mapping: MappingNode) -> str:
    """A number such as that in `{gain: 1,5}`, whose second half has become a key."""
    for (_, value), (next_key, next_value) in pairwise(mapping.value):
        if (number := _number(value, next_key)) and not next_value.value:
            return number
    return ""


def split_item(items: SequenceNode, keys: Keys, section: Node | None) -> str:
    """A number such as that in `[1,5]`, unless something shows that the comma parts two values."""
    numbers = _numbers(items)
    if not numbers or _is_json(section) or _repeats_one_value(items):
        return ""
    pairs = list(pairwise(items.value))
    commas_differ = not all(_touch(*pair) for pair in pairs)
    for number in numbers:
        whole, digits = number.split(",")
        if digits.strip("0") and (commas_differ or whole.startswith("-") or digits.startswith("0")):
            return number
    # Under other keys a value too many is an error in itself.
    if not keys or keys[-1] not in ("low", "high", *_ONE_FOR_ALL):
        return ""
    if keys[-1] in ("low", "high") and len(items.value) in _plain_lengths(section):
        return ""
    if keys[-1] in _ONE_FOR_ALL or "bounds" in (keys[0], *keys[2:3]):  # one value may stand for all
        return numbers[0] if len(items.value) == 2 else ""
    return numbers[0]


def _is_json(section: Node | None) -> bool:
    """A program wrote it, and programs leave out spaces but write decimal points."""
    return isinstance(section, MappingNode) and all(
        getattr(key, "style", None) == '"' for key, _ in section.value
    )


def _repeats_one_value(items: SequenceNode) -> bool:
    return all(item.value == items.value[0].value for item in items.value)


def _plain_lengths(section: Node | None) -> set[int]:
    """How many values an actuator or a bound has, by those of its lists that can be read in one way only."""
    return {
        len(value.value)
        for key, value in (section.value if isinstance(section, MappingNode) else [])
        if key.value in ("low", "high", "fields", "joints")
        and isinstance(value, SequenceNode)
        and not _numbers(value)
    }


def _numbers(items: SequenceNode) -> list[str]:
    return [number for left, right in pairwise(items.value) if (number := _number(left, right))]


def _number(left: Node, right: Node) -> str:
    if not (_is_plain(left) and _is_plain(right) and _touch(left, right)):
        return ""
    text = f"{left.value},{right.value}"
    return text if re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?", text) else ""


def _is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.style is None


def _touch(left: Node, right: Node) -> bool:
    """Nothing but the comma stands between them."""
    return bool(right.start_mark.index == left.end_mark.index + 1)
