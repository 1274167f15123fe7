"""ROS parameters on this process's command line, which override the keys of a task file.

They are read here and not by a node, since they may change the spaces, and no node exists before a reset.
"""

import difflib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from rtrl_ros.config.document import read_document, read_yaml
from rtrl_ros.config.load import load_config
from rtrl_ros.config.model import TaskConfig
from rtrl_ros.config.source import Source
from rtrl_ros.errors import ConfigError, did_you_mean

_NODE = "rtrl_environment"
_OUR_NAMES = (_NODE, "rtrl", "rtrl_ros", "rtrl_env", "rtrl_communicators")
_OF_EVERY_NODE = ("qos_overrides", "start_type_description_service")

_FREE_FORM = ("params",)  # a parameter file also holds other nodes' values, which a task's rules do not fit

_Parameter = tuple[str, str, Callable[[], Any]]  # the node that it is for, its name, and what reads its value


def ros_arguments() -> list[str]:
    """Remappings and parameters, as `ros2 run` and `ros2 launch` hand them to this process."""
    return sys.argv[sys.argv.index("--ros-args") :] if "--ros-args" in sys.argv else []


def with_ros_parameters(config: TaskConfig, arguments: Sequence[str]) -> TaskConfig:
    """Raises `ConfigError` for a parameter that is meant for us and fits no key."""
    remaps = dict(
        rule.removeprefix(f"{_NODE}:").partition(":=")[::2] for rule in _values(arguments, "-r", "--remap")
    )
    node = remaps.get("__node") or remaps.get("__name") or _NODE
    parameters = list(_parameters(arguments))
    namespace = remaps.get("__ns")
    if namespace is None:  # it says which of the others are ours
        moves = [parameter for parameter in parameters if parameter[1] == "namespace"]
        namespace = _overridden(config, moves, config.namespace, node).namespace
    return _overridden(config, parameters, namespace, node)


def _overridden(config: TaskConfig, parameters: list[_Parameter], namespace: str, node: str) -> TaskConfig:
    plain, names = config.as_plain(), []
    for pattern, name, read in parameters:
        by_name = bool(difflib.get_close_matches(pattern.rpartition("/")[2], [node, *_OUR_NAMES], cutoff=0.8))
        if _is_addressed(pattern, namespace.rstrip("/"), node) and _is_key(name, by_name):
            if (value := read()) is None:
                raise ConfigError(f"the ROS parameter '{name}' has no value: give one, or delete it")
            _assign(plain, name, value, name)
            names.append(name)
    if not names:
        return config
    try:
        return load_config(config, **{key: plain[key] for key in {name.split(".")[0] for name in names}})
    except ConfigError as error:
        raise ConfigError(f"with the ROS parameters {', '.join(names)}: {error}") from None


def _values(arguments: Sequence[str], *flags: str) -> Iterator[str]:
    return (value for flag, value in pairwise(arguments) if flag in flags)


def _parameters(arguments: Sequence[str]) -> Iterator[_Parameter]:
    """In the order given, so that a later one wins, as in ROS."""
    for flag, text in pairwise(arguments):
        if flag == "--params-file":
            yield from _in_file(read_document(Path(text), Source(text), _FREE_FORM), "", text)
        elif flag in ("-p", "--param"):
            target, _, value = text.partition(":=")
            node, _, name = target.rpartition(":")
            read = partial(read_yaml, os.fsencode(value), Source(f"-p {name}"), (*name.split("."),))
            yield node or "/**", name, read


def _in_file(section: Any, pattern: str, file: str) -> Iterator[_Parameter]:
    if not isinstance(section, dict):
        raise ConfigError(
            f"{file}: a parameter file has the form `{_NODE}: {{ros__parameters: {{dt: 0.1}}}}`"
        )
    for key, inner in section.items():
        if key == "ros__parameters" and pattern:
            yield from ((pattern, *parameter) for parameter in _flattened(inner or {}, ""))
        else:
            yield from _in_file(inner, f"{pattern}/{key}" if pattern else str(key), file)


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Callable[[], Any]]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{name}.{key}" if name else str(key))
    else:
        yield name, lambda: value


def _is_addressed(pattern: str, namespace: str, node: str) -> bool:
    """ROS would pass over a limit whose node lacks its namespace, or is called `rtrl_ros`. We do not."""
    *folders, last = pattern.strip("/").split("/")
    if last == "**":
        folders.append(last)
    elif last not in ("*", node) and not last.startswith("rtrl"):
        return False
    wildcards = {"**": r"(/\w+)*", "*": r"/\w+"}
    expression = "".join(wildcards.get(folder, f"/{re.escape(folder)}") for folder in folders)
    return not folders or bool(re.fullmatch(expression, namespace))


def _is_key(name: str, by_name: bool) -> bool:
    """A parameter for all nodes may be another's, unless it looks like one of our keys."""
    key, keys = name.split(".")[0], list(TaskConfig.model_fields)
    if key in keys or key in _OF_EVERY_NODE:
        return key in keys
    if by_name or difflib.get_close_matches(key, keys, cutoff=0.9):
        raise ConfigError(f"the ROS parameter '{name}' is no key of a task file." + did_you_mean(key, keys))
    return False


def _assign(section: Any, path: str, value: Any, name: str) -> None:
    """A key may hold dots itself, as the name of a bound or a constant does."""
    known = map(str, section if isinstance(section, dict) else range(len(section)))
    key = max((key for key in known if f"{path}.".startswith(f"{key}.")), key=len, default="")
    if not key and isinstance(section, list):
        raise ConfigError(f"the ROS parameter '{name}' needs an index below {len(section)} at '{path}'")
    key = key or path.split(".")[0]
    index, rest = int(key) if isinstance(section, list) else key, path[len(key) + 1 :]
    if not rest:
        section[index] = value
        return
    if isinstance(section, dict) and not isinstance(section.get(key), dict | list):
        section[key] = {}
    if not isinstance(section[index], dict | list):
        raise ConfigError(f"the ROS parameter '{name}' has no part '{rest}'")
    _assign(section[index], rest, value, name)
