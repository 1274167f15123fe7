"""Each file here is a choice of `--algo`, and names its subclass of `learn.algorithm.Algorithm` ALGORITHM."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from rtrl_ros.errors import did_you_mean

if TYPE_CHECKING:
    from rtrl_ros.learn.algorithm import Algorithm


def algorithm_names() -> list[str]:
    """Found without importing them, since torch takes seconds."""
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def algorithm_named(name: str) -> "type[Algorithm]":
    if name not in algorithm_names():
        raise ValueError(f"{name!r:.40} is no algorithm." + did_you_mean(str(name), algorithm_names()))
    return import_module(f"{__name__}.{name}").ALGORITHM
