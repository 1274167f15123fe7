"""A task file's YAML as plain data, with the line of every key."""

from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from rtrl_ros.config.source import Keys, Source
from rtrl_ros.config.values import MAY_BE_EMPTY
from rtrl_ros.errors import ConfigError

MAX_BYTES = 1 << 20
MAX_VALUES = 10_000
MAX_DEPTH = 32
TOO_DEEP = f"nests deeper than {MAX_DEPTH} levels"
_TOO_MANY = f"a task file may have at most {MAX_VALUES} values"

FILL_IN = "FILL_IN"
"""What `rtrl init` writes where only a person can know the value."""

_TAG = "tag:yaml.org,2002:"
_FREE_FORM = {"params", "options", "constants"}
_HINTS = {
    "'\\t'": "Indent with spaces, not tabs",
    "mapping values are not allowed": "Look for wrong indentation, or a colon with no plain space after it",
    "unacceptable character": "Save the file as UTF-8",
}


def read_document(path: Path, source: Source) -> Any:
    """Notes the lines in `source`. Raises `ConfigError`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise source.error(f"cannot be read: {error.strerror}", ()) from None
    if len(content) > MAX_BYTES:
        raise source.error(f"a task file may have at most {MAX_BYTES} bytes", ())
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    try:
        if (root := yaml.compose(content)) is None:
            return None
        gaps: list[ConfigError] = []
        _visit(root, (), source, gaps)
        if gaps:
            raise ConfigError("\n".join(map(str, gaps[:20])))
        return yaml.constructor.construct_document(root)
    except ConfigError:
        raise
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:  # the last from odd tags
        raise ConfigError(f"{source.file}{_syntax_error(error)}") from None


def _syntax_error(error: Exception) -> str:
    mark = getattr(error, "problem_mark", None)
    parts = (
        getattr(error, "context", None),
        getattr(error, "problem", None) or str(error).partition("\n")[0],
    )
    problem = ", ".join(filter(None, parts))
    if (start := getattr(error, "context_mark", None)) and mark and start.line != mark.line:
        problem += f" (it began on line {start.line + 1})"
    hints = "".join(f". {hint}" for sign, hint in _HINTS.items() if sign in problem)
    return (f", line {mark.line + 1}" if mark else "") + f": cannot be read as YAML: {problem}{hints}"


class _BoundedComposer(Composer):
    """Gives up early: the parser takes many seconds over a megabyte of small values."""

    _values = _nesting = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._values += index is not None  # keys have none
        if self._values > MAX_VALUES or self._nesting > MAX_DEPTH:
            problem = TOO_DEEP if self._nesting > MAX_DEPTH else _TOO_MANY
            raise ComposerError(None, None, problem, self.parser.peek_event().start_mark)
        self._nesting += 1
        node = super().compose_node(parent, index)
        self._nesting -= 1
        return node


def _visit(node: Node, keys: Keys, source: Source, gaps: list[ConfigError]) -> None:
    """Walk the document as aliases expand it, which also bounds what they can expand to."""
    if len(keys) > MAX_DEPTH or len(source.lines) > MAX_VALUES:
        raise source.error(TOO_DEEP if len(keys) > MAX_DEPTH else _TOO_MANY, keys[:3])
    is_ours = not _FREE_FORM.intersection(keys[:1] + keys[2:3])
    children: list[tuple[str | int, Node, Node]] = []
    if isinstance(node, MappingNode):
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise source.error("a key must be plain text", keys)
            if key.tag != _TAG + "merge":
                key.tag = _TAG + "str"
            children.append((key.value, key, value))
    elif isinstance(node, SequenceNode):
        if is_ours and (number := _decimal_comma(node)):
            advice = (
                f"write {number.replace(',', '.')} for one number, or {number.replace(',', ', ')} for two"
            )
            raise source.error(f"'{number}' is ambiguous: {advice}", keys)
        children = [(index, value, value) for index, value in enumerate(node.value)]
    elif isinstance(node, ScalarNode) and node.style is None:
        if node.value == FILL_IN:
            gaps.append(source.error(f"replace {FILL_IN}, or delete what you do not use", keys))
        elif not node.value and is_ours and keys and keys[-1] not in MAY_BE_EMPTY:
            gaps.append(source.error("has no value: give one, or delete the key", keys))
        _retag(node, is_name=is_ours and "joints" in keys[2:3])

    for name, start, value in children:
        child = (*keys, name)
        first_line = source.lines.get(child)
        source.lines[child] = start.start_mark.line + 1
        if first_line:
            raise source.error(f"the key is given twice, first on line {first_line}", child)
        _visit(value, child, source, gaps)


def _retag(node: Node, is_name: bool) -> None:
    """A joint called `01` keeps its zero, and `off` is false, as in ROS's parameter files."""
    if is_name or node.tag == _TAG + "timestamp":
        node.tag = _TAG + "str"
    elif node.value.lower() in ("yes", "no", "on", "off"):
        node.tag = _TAG + "bool"


def _decimal_comma(node: SequenceNode) -> str:
    """A pair such as `-1,5`, which YAML would silently take for two numbers. `[84,84,3]` is none."""
    pairs = [pair for pair in pairwise(node.value) if all(isinstance(item, ScalarNode) for item in pair)]
    tight = [
        (left.value, right.value)
        for left, right in pairs
        if right.start_mark.index == left.end_mark.index + 1
    ]
    for whole, digits in tight:
        could_be = whole.lstrip("+-").isdigit() and digits.isdigit() and digits.strip("0")
        if could_be and (len(tight) < len(pairs) or whole.startswith("-") or digits.startswith("0")):
            return f"{whole},{digits}"
    return ""
