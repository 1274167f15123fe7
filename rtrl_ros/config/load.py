"""Read a task from a file, a bundled name or a dict."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rtrl_ros.config.code import anchor, reference_to
from rtrl_ros.config.document import MAX_DEPTH, TOO_DEEP, read_document
from rtrl_ros.config.model import TaskConfig
from rtrl_ros.config.source import Keys, Source
from rtrl_ros.config.urdf import parse_urdf, read_urdf
from rtrl_ros.config.values import Mistake
from rtrl_ros.errors import ConfigError, did_you_mean

ConfigLike = str | os.PathLike[str] | Mapping[str, Any] | TaskConfig

# Where pydantic's own words would not help someone who is writing YAML.
_WORDING = {
    "dict_type": "needs `key: value` entries below it",
    "model_type": "needs `key: value` entries below it",
    "list_type": "needs a list, in brackets or with `- ` before each entry",
    "float_parsing": "needs a number with a decimal point and no unit, such as 0.5",
    "int_parsing": "needs a whole number, in digits alone",
    "string_pattern_mismatch": "needs the form module:Name or file.py:Name",
}


def bundled_tasks() -> dict[str, Path]:
    """The task files that ship with the package, by name."""
    package = Path(__file__).parents[1]
    folders = [package.parent / "config", *(prefix / "share/rtrl_ros/config" for prefix in package.parents)]
    folder = next(folder for folder in folders if (folder / "double_pendulum.yaml").exists())
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def load_config(config: ConfigLike, /, **overrides: Any) -> TaskConfig:
    """Validate a task, with `overrides` in place of its top-level keys. Raises `ConfigError`."""
    source, folder = Source(), Path.cwd()
    if isinstance(config, str | os.PathLike):
        path = _find(config)
        source, folder = Source(str(path)), path.absolute().parent
        data = read_document(path, source)
    else:
        data = _plain(config)
    if not isinstance(data, dict):
        raise source.error("a task needs the keys dt, sensors and actuators", ())
    if isinstance(config, TaskConfig):
        source = config._source
    source = Source(source.file, source.lines, source.keywords | set(overrides))
    data = {**data, **_plain(overrides)}
    try:
        task = TaskConfig.model_validate(data)
    except ValidationError as error:
        raise ConfigError("\n".join(_explain(error, source, data))) from None
    task._source = source
    _anchor_code(task, folder, source)
    _read_urdf(task, Path.cwd() if "urdf" in source.keywords else folder)
    _anchor_detectors(task, Path.cwd() if "signals" in source.keywords else folder)
    return task


def _anchor_detectors(task: TaskConfig, folder: Path) -> None:
    for signal in task.signals.values():
        if signal.detector:
            signal.detector = str(folder / os.path.expanduser(signal.detector))


def _read_urdf(task: TaskConfig, folder: Path) -> None:
    """The text takes the place of the path, so other processes, runs and bags need no file."""
    if task.urdf is not None:
        with task.blame("urdf"):
            if not task.urdf.lstrip().startswith("<"):
                task.urdf = read_urdf(folder / os.path.expanduser(task.urdf))
            parse_urdf(task.urdf)


def _find(config: str | os.PathLike[str]) -> Path:
    path = Path(config).expanduser()
    if path.exists() and not path.is_dir():
        return path
    bundled = bundled_tasks()
    if str(config) in bundled:
        return bundled[str(config)]
    raise ConfigError(f"'{config}' is no task file and no bundled task." + did_you_mean(str(config), bundled))


def _plain(value: Any, depth: int = 0) -> Any:
    """What a caller in Python may hand over, as a file would have said it."""
    if depth > MAX_DEPTH:
        raise ConfigError(f"the task {TOO_DEEP}")
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_defaults=True, by_alias=True)
    if isinstance(value, Mapping):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value):
        return reference_to(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _explain(error: ValidationError, source: Source, data: Any) -> list[str]:
    messages: dict[Keys, str] = {}
    for problem in error.errors()[:20]:
        keys = _keys_in(data, problem["loc"])
        cause = problem.get("ctx", {}).get("error")
        if isinstance(cause, Mistake):
            keys, message = (*keys, *cause.keys), str(cause)
        elif problem["type"] == "missing":
            keys, message = (*keys, problem["loc"][-1]), "this key is required"
        else:
            message = f"{_WORDING.get(problem['type'], problem['msg'])}; got {problem['input']!r:.60}"
        messages.setdefault(keys, str(source.error(message, keys)))
    return list(messages.values())


def _keys_in(data: Any, location: Keys) -> Keys:
    """Pydantic's location, without the branches of unions that it mixes in."""
    keys: Keys = ()
    for key in location:
        if (isinstance(data, dict) and key in data) or (isinstance(data, list) and isinstance(key, int)):
            keys, data = (*keys, key), data[key]  # type: ignore[index]
    return keys


def _anchor_code(task: TaskConfig, folder: Path, source: Source) -> None:
    for key in ("task", "simulator", "agent"):
        setattr(task, key, anchor(getattr(task, key), Path.cwd() if key in source.keywords else folder))
    for part in (*task.sensors.values(), *task.actuators.values()):
        part.communicator = anchor(part.communicator, folder)  # type: ignore[attr-defined]
    for actuator in task.actuators.values():
        actuator.finish = anchor(actuator.finish, folder)
    for term in task.terms:
        term.code = anchor(term.code, folder)
    for sensor in task.sensors.values():
        for bound in sensor.bounds.values():
            bound.function = anchor(bound.function, folder)
