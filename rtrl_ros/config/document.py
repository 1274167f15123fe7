"""A task file's YAML as plain data, with the line of every key."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from rtrl_ros.config.commas import split_item, split_key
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
_HINTS = {
    "'\\t'": "Indent with spaces, not tabs",
    "mapping values are not allowed": "Look for wrong indentation, or a colon with no plain space after it",
    "but got '['": 'Inside braces or brackets, a value with an index needs quotes: "arm.position[0]"',
    "unacceptable character": "Save the file as UTF-8",
}


def read_document(path: Path, source: Source, keys: Keys = ()) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise source.error(f"cannot be read: {error.strerror}", ()) from None
    return read_yaml(content, source, keys)


def read_yaml(content: bytes, source: Source, keys: Keys = ()) -> Any:
    """A value, read as at `keys` in a task file. Notes the lines in `source`. Raises `ConfigError`."""
    if len(content) > MAX_BYTES:
        raise source.error(f"a task file may have at most {MAX_BYTES} bytes", ())
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    try:
        if (root := yaml.compose(content)) is None:
            return None
        walk = _Walk(source)
        walk.visit(root, keys)
        if walk.gaps:
            raise ConfigError("\n".join(map(str, walk.gaps[:20])))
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


class _Walk:
    """Goes through the document as aliases expand it, which also bounds what they can expand to."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.gaps: list[ConfigError] = []
        """Values that are left to fill in. They are reported together."""

    def visit(self, node: Node, keys: Keys, parent: Node | None = None) -> None:
        source = self._source
        if len(keys) > MAX_DEPTH or len(source.lines) > MAX_VALUES:
            raise source.error(TOO_DEEP if len(keys) > MAX_DEPTH else _TOO_MANY, keys[:3])
        if isinstance(node, MappingNode):
            self._refuse_comma(split_key(node), keys)
            for key, value in node.value:
                if not isinstance(key, ScalarNode):
                    raise source.error("a key must be plain text", keys)
                if key.tag != _TAG + "merge":
                    key.tag = _TAG + "str"
                self._note_line(key, (*keys, key.value))
                self.visit(value, (*keys, key.value), node)
        elif isinstance(node, SequenceNode):
            if node.tag == _TAG + "python/tuple":  # as launch_ros writes a list of parameters
                node.tag = _TAG + "seq"
            if not _is_free_form(keys):
                self._refuse_comma(split_item(node, keys, parent), keys)
            for index, item in enumerate(node.value):
                self._note_line(item, (*keys, index))
                self.visit(item, (*keys, index), node)
        elif isinstance(node, ScalarNode) and node.style is None:
            self._unquoted(node, keys)

    def _unquoted(self, node: ScalarNode, keys: Keys) -> None:
        is_ours = not _is_free_form(keys)
        if node.value == FILL_IN:
            self.gaps.append(self._source.error(f"replace {FILL_IN}, or delete what you do not use", keys))
        elif not node.value and is_ours and keys and keys[-1] not in MAY_BE_EMPTY:
            advice = "put a space after the colon" if ":" in str(keys[-1]) else "give one, or delete the key"
            self.gaps.append(self._source.error(f"has no value: {advice}", keys))
        _retag(node, is_name=is_ours and keys[2:3] == ("joints",))

    def _note_line(self, node: Node, keys: Keys) -> None:
        first_line = self._source.lines.get(keys)
        self._source.lines[keys] = node.start_mark.line + 1
        if first_line:
            raise self._source.error(f"the key is given twice, first on line {first_line}", keys)

    def _refuse_comma(self, number: str, keys: Keys) -> None:
        if number:
            one, two = number.replace(",", "."), number.replace(",", ", ")
            raise self._source.error(
                f"'{number}' is ambiguous: write {one} for one number, or {two} for two", keys
            )


def _is_free_form(keys: Keys) -> bool:
    """Below these keys, the user decides what is valid."""
    return keys[:1] == ("params",) or keys[2:3] in (("options",), ("constants",))


def _retag(node: Node, is_name: bool) -> None:
    """A joint called `01` keeps its zero, and `off` is false, as in ROS's parameter files."""
    if is_name or node.tag == _TAG + "timestamp":
        node.tag = _TAG + "str"
    elif node.value.lower() in ("yes", "no", "on", "off"):
        node.tag = _TAG + "bool"
