"""The texts that make a bag readable where its message types are not installed."""

import json
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from rtrl_ros.ros.codec.schema import MESSAGE, fields_of, interface_class

_RULE = "=" * 80


@cache
def definition(type_name: str) -> tuple[str, bytes]:
    """The schema's encoding and text, with every type that it uses, laid out as rosbag2 does."""
    names = list(dict.fromkeys(_with_parts(interface_class(type_name))))
    if all(texts := [_installed(name, ".msg") for name in names]):
        heads = ["", *(f"\n{_RULE}\nMSG: {name.replace('/msg/', '/')}\n" for name in names[1:])]
        return "ros2msg", b"".join(head.encode() + text for head, text in zip(heads, texts, strict=True))
    if all(texts := [_installed(name, ".idl") for name in names]):
        heads = [f"{_RULE}\nIDL: {name}\n" for name in names]
        return "ros2idl", b"\n".join(head.encode() + text for head, text in zip(heads, texts, strict=True))
    return "unknown", b""


def type_hash(type_name: str) -> str:
    hashes = json.loads(_installed(type_name, ".json") or "{}").get("type_hashes", [])
    return next((entry["hash_string"] for entry in hashes if entry["type_name"] == type_name), "")


def _with_parts(cls: Any) -> Iterator[str]:
    yield "/".join([*cls.__module__.split(".")[:2], cls.__name__])
    for field in fields_of(cls).values():
        if field.code == MESSAGE:
            yield from _with_parts(field.element)


def _installed(type_name: str, suffix: str) -> bytes:
    """An interface's file, from the prefix that its Python package came from."""
    module = Path(import_module(f"{type_name.split('/')[0]}.msg").__path__[0])
    prefixes = [
        *map(str, module.parents),
        *os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep),
        sys.prefix,
    ]
    files = (Path(prefix, "share", type_name + suffix) for prefix in prefixes if prefix)
    return next((file.read_bytes() or b"\n" for file in files if file.is_file()), b"")
