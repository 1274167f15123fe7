"""The emergency stop's memory: files, so that it outlives every process."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote


class Latches:
    """The stops that are latched in one ROS domain on this host.

    Each has a scope, which is a ROS name and covers all the names below it: `/` is every robot. Its file
    lists the names that have since been released on their own, one on each line.
    """

    def __init__(self, domain_id: int) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self.folder = state / "rtrl_ros" / "emergency_stops" / str(domain_id)

    def why_unwritable(self) -> str:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            return (
                f"an emergency stop could not be kept in {self.folder}: {error.strerror}. "
                "Set XDG_STATE_HOME to a folder that can be written"
            )
        return ""

    def scopes(self) -> list[str]:
        return [unquote(name) for name in os.listdir(self.folder)] if os.access(self.folder, os.F_OK) else []

    def covering(self, names: Iterable[str]) -> list[str]:
        return [scope for scope in self.scopes() if any(self._holds(scope, name) for name in names)]

    def engage(self, scopes: Iterable[str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for scope in scopes:
            self._file(scope).write_text("")

    def release(self, scopes: Iterable[str]) -> None:
        for scope in scopes:
            self._file(scope).unlink(missing_ok=True)

    def release_only(self, own: list[str], names: list[str]) -> None:
        """Release the scopes of one robot. A wider stop over its `names` stays latched for all others."""
        self.release(own)
        for scope in self.covering(names):
            with self._file(scope).open("a") as file:
                file.writelines(f"{quote(name)}\n" for name in names)

    def _holds(self, scope: str, name: str) -> bool:
        with suppress(FileNotFoundError):  # released meanwhile
            return covers(scope, name) and quote(name) not in self._file(scope).read_text().split()
        return False

    def _file(self, scope: str) -> Path:
        return self.folder / quote(scope, safe="")


def covers(scope: str, name: str) -> bool:
    return scope == "/" or f"{name}/".startswith(scope.rstrip("/") + "/")
