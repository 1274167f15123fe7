"""Read a task from a file, a bundled name or a dict."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from rtrl_ros.config.code import anchor, reference_to
from rtrl_ros.config.model import Mistake, TaskConfig
from rtrl_ros.config.source import Keys, Source
from rtrl_ros.errors import ConfigError, did_you_mean

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32

ConfigLike = str | os.PathLike[str] | Mapping[str, Any] | TaskConfig


def bundled_tasks() -> dict[str, Path]:
    """The task files that ship with the package, by name."""
    package = Path(__file__).parents[1]
    folders = [package.parent / "config", *(prefix / "share/rtrl_ros/config" for prefix in package.parents)]
    folder = next(folder for folder in folders if (folder / "double_pendulum.yaml").exists())
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def load_config(config: ConfigLike, **overrides: Any) -> TaskConfig:
    """Validate a task, with `overrides` in place of its top-level keys. Raises `ConfigError`."""
    source, folder = Source(), Path.cwd()
    if isinstance(config, str | os.PathLike):
        path = _find(config)
        source, folder = Source(str(path)), path.absolute().parent
        data = _read(path, source)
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
    return task


def _find(config: str | os.PathLike[str]) -> Path:
    path = Path(config).expanduser()
    if path.exists() and not path.is_dir():
        return path
    bundled = bundled_tasks()
    if str(config) in bundled:
        return bundled[str(config)]
    raise ConfigError(f"'{config}' is no task file and no bundled task." + did_you_mean(str(config), bundled))


def _read(path: Path, source: Source) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise source.error(f"a task file may have at most {MAX_BYTES} bytes", ())
        yaml = YAML(typ="safe", pure=True)
        root = yaml.compose(content)
        if root is None:
            return None
        _note_lines(root, (), source)
        return yaml.constructor.construct_document(root)
    except ConfigError:
        raise
    except OSError as error:
        raise source.error(f"cannot be read: {error.strerror}", ()) from None
    except RecursionError:
        raise source.error(f"nests deeper than {MAX_DEPTH} levels", ()) from None
    except (YAMLError, ValueError, TypeError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or str(error)
        line = f", line {mark.line + 1}" if mark else ""
        hint = " (indent with spaces, not tabs)" if "'\\t'" in problem else ""
        raise ConfigError(f"{path}{line}: not valid YAML in UTF-8 or UTF-16: {problem}{hint}") from None


def _note_lines(node: Node, keys: Keys, source: Source) -> None:
    """Walk the document as aliases expand it, which also bounds what they can expand to."""
    if len(keys) > MAX_DEPTH:
        raise RecursionError
    if len(source.lines) > MAX_VALUES:
        raise source.error(f"a task file may have at most {MAX_VALUES} values", ())
    children: list[tuple[str | int, Node, Node]] = []
    if isinstance(node, MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, SequenceNode):
        children = [(index, value, value) for index, value in enumerate(node.value)]
    for name, start, value in children:
        child = (*keys, name)
        first_line = source.lines.get(child)
        source.lines[child] = start.start_mark.line + 1
        if first_line:
            raise source.error(f"the key is given twice, first on line {first_line}", child)
        _note_lines(value, child, source)


def _plain(value: Any) -> Any:
    """What a caller in Python may hand over, as a file would have said it."""
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_defaults=True)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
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
        elif problem["type"] == "string_pattern_mismatch":
            message = f"'{problem['input']}' is not of the form module:Name or file.py:Name"
        else:
            message = f"{problem['msg']}; got {problem['input']!r:.60}"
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
    for sensor in task.sensors.values():
        for bound in sensor.bounds.values():
            bound.function = anchor(bound.function, folder)
