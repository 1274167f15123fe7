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
        place = self.file
        if keys and keys[0] in self.keywords:
            place = "keyword"
        elif lines := [self.lines[k] for n in range(len(keys)) if (k := tuple(keys[: n + 1])) in self.lines]:
            place += f", line {lines[-1]}"
        return ConfigError(": ".join(filter(None, (place, ".".join(map(str, keys)), message))))
