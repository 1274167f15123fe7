"""Reads the YAML in a bag, which may come from a stranger."""

from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import Composer
from ruamel.yaml.events import AliasEvent

from rtrl_ros.record.bag.storage import BagError

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 4 << 20, 200_000, 32


class _TooLarge(Exception):
    pass


class _BoundedComposer(Composer):
    """Counts an alias as all that it stands for: forty nested ones stand for a trillion values."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self._values = self._nesting = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._nesting > MAX_DEPTH:
            raise _TooLarge(f"nests deeper than {MAX_DEPTH} levels")
        is_alias, before = self.parser.check_event(AliasEvent), self._values
        self._nesting += 1
        node = super().compose_node(parent, index)
        self._nesting -= 1
        # An alias of a node with no size yet lies inside that node, and so has no end.
        self._values += self._sizes.get(id(node), MAX_VALUES) if is_alias else 1
        self._sizes.setdefault(id(node), self._values - before)
        if self._values > MAX_VALUES:
            raise _TooLarge(f"has more than {MAX_VALUES} values, once its aliases are expanded")
        return node


def load_yaml(content: bytes, what: str, advice: str = "") -> Any:
    """None if it is no YAML. Raises `BagError`, which names `what`, if it is beyond the limits."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    try:
        if len(content) > MAX_BYTES:
            raise _TooLarge(f"has more than {MAX_BYTES} bytes")
        return yaml.load(content)
    except _TooLarge as error:
        raise BagError(f"{what} {error}{advice}") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, RecursionError):
        return None
