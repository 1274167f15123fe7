"""Writes episodes as a dataset. A format is one module here, with `write(pieces, request)`.

`pieces` are the episodes, of which there is at least one, all with the same spaces. A long one comes in
several pieces, and only its last has a `cause`. `write` returns lines for the user that say where the dataset
is. If it fails, it leaves nothing behind.
"""

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from rtrl_ros.record.bag.storage import BagError

if TYPE_CHECKING:
    from rtrl_ros.record import Catalog, Episode

PIECE_BYTES = 32 << 20
"""Of observations. A longer episode is written in pieces, so that it need not fit in memory."""


@dataclass
class Request:
    """What the user has asked for."""

    name: str
    """Of the bag."""
    out: Path | None = None
    id: str | None = None
    instruction: str | None = None


def formats() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def export(catalog: "Catalog", format_name: str, request: Request) -> list[str]:
    """Write all that is not dropped, and say what was written."""
    from rtrl_ros.record import episodes
    from rtrl_ros.system.progress import counted

    try:
        writer = import_module(f"{__name__}.{format_name}")
    except ModuleNotFoundError as error:
        extra = {"minari": "export"}.get(format_name, format_name)
        raise ValueError(f"this format needs {error.name}: pip install 'rtrl_ros[{extra}]'") from None
    catalog.require_episodes()
    pieces = episodes(catalog, known_only=True, max_bytes=PIECE_BYTES)
    if not (first := next(pieces, None)):
        raise BagError(f"{catalog.path} has no step whose action is known")
    count = steps = 0

    def checked() -> Iterator["Episode"]:
        nonlocal count, steps
        for piece in counted(chain([first], pieces), "episodes"):
            if _kind(piece) != _kind(first):
                raise BagError(
                    "these runs differ in their spaces or their dt, and a dataset has one: give --task"
                )
            count, steps = count + bool(piece.cause), steps + len(piece)
            yield piece

    where, *more = writer.write(checked(), request)
    dropped = len(catalog.summaries) - len(catalog.select())
    return [
        f"{count} episodes, {steps} steps in {where}",
        *([f"{dropped} dropped episodes are left out"] * bool(dropped)),
        *more,
    ]


def _kind(piece: "Episode") -> tuple[object, ...]:
    return piece.observation_space, piece.action_space, piece.dt
