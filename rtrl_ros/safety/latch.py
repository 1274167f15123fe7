"""The emergency stop's memory: files, so that it outlives every process."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote


class Latches:
    """The stops that are latched in one ROS domain on this host.

    Each has a scope, which is a ROS name and covers all the names below it: `/` is every robot.
    """

    def __init__(self, domain_id: int) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self.folder = state / "rtrl_ros" / "emergency_stops" / str(domain_id)

    def scopes(self) -> list[str]:
        return [unquote(name) for name in os.listdir(self.folder)] if os.access(self.folder, os.F_OK) else []

    def covering(self, names: Iterable[str]) -> list[str]:
        return [scope for scope in self.scopes() if any(covers(scope, name) for name in names)]

    def engage(self, scopes: Iterable[str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for scope in scopes:
            (self.folder / quote(scope, safe="")).touch()

    def release(self, scopes: Iterable[str]) -> None:
        for scope in scopes:
            (self.folder / quote(scope, safe="")).unlink(missing_ok=True)


def covers(scope: str, name: str) -> bool:
    return scope == "/" or f"{name}/".startswith(scope.rstrip("/") + "/")
