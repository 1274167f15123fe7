"""Where each key of a task came from, for error messages."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rtrl_ros.errors import ConfigError

Keys = tuple[str | int, ...]


@dataclass
class Source:
    file: str = "task"
    lines: dict[Keys, int] = field(default_factory=dict)
    keywords: frozenset[str] = frozenset()

    def error(self, message: str, keys: Sequence[str | int]) -> ConfigError:
        parts = self._place(tuple(keys)), ".".join(map(str, keys)), message
        return ConfigError(": ".join(filter(None, parts)))

    def _place(self, keys: Keys) -> str:
        if keys and keys[0] in self.keywords:
            return "override"
        while keys and keys not in self.lines:  # a key that is missing is blamed on its section
            keys = keys[:-1]
        return f"{self.file}, line {self.lines[keys]}" if keys else self.file
