"""References to code: `module:Name` and `file.py:Name`."""

import importlib
import importlib.util
import sys
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from rtrl_ros.errors import ConfigError, did_you_mean

# Objects that were handed over directly and that no import can reach: this process alone has them.
_LOCAL = "<local>"
_local_objects: dict[str, Any] = {}


def reference_to(code: Any) -> str:
    module, name = code.__module__, getattr(code, "__qualname__", "<object>")
    if module != "__main__" and "<" not in name:
        return f"{module}:{name}"
    reference = f"{_LOCAL}{id(code)}:{getattr(code, '__name__', 'object').strip('<>')}"
    _local_objects[reference] = code
    return reference


def anchor(reference: str | None, folder: Path) -> str | None:
    """Make a reference to a file absolute."""
    place, _, name = (reference or "").rpartition(":")
    return f"{folder / Path(place).expanduser()}:{name}" if place.endswith(".py") else reference


def load_code(reference: str) -> Any:
    """Import what `reference` names. Raises `ConfigError` if it is not there."""
    place, _, name = reference.rpartition(":")
    if not place or (place.startswith(".") and not place.endswith(".py")):
        raise ConfigError(f"'{reference}' is not of the form module:Name or file.py:Name")
    if place.startswith(_LOCAL):
        if reference not in _local_objects:
            raise ConfigError(
                f"{name} has to be imported by another process: define it at the top level of a module "
                "other than the main script"
            )
        return _local_objects[reference]
    try:
        module = (
            _load_file(Path(place).absolute()) if place.endswith(".py") else importlib.import_module(place)
        )
    except (ImportError, FileNotFoundError) as error:
        raise ConfigError(f"cannot import '{place}': {error}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        public = (known for known in vars(module) if not known.startswith("_"))
        raise ConfigError(f"'{place}' has no '{name}'." + did_you_mean(name, public)) from None


def _load_file(path: Path) -> ModuleType:
    # Named by its path, so that a class from it is found again by `reference_to`.
    if module := sys.modules.get(str(path)):
        return module
    spec = importlib.util.spec_from_file_location(str(path), path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # it may import its neighbours
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise
    return module
