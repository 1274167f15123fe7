"""YAML with comments, in which whatever came from the graph stays text."""

import re
from typing import Any

_RESERVED = ("true", "false", "null", "yes", "no", "on", "off")


def flow(value: Any) -> str:
    """A value on one line."""
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return repr(value).lower().replace("inf", ".inf").replace("nan", ".nan")
    if re.fullmatch(r"[A-Za-z_/][\w/.]*", value, re.ASCII) and value.lower() not in _RESERVED:
        return value
    quoted = value.replace("\\", r"\\").replace('"', r"\"")
    return f'"{_printable(quoted)}"'


def entry(key: str, value: Any, remark: str = "") -> str:
    return f"{flow(key)}: {flow(value)}" + (f"  {comment(remark)}" if remark else "")


def entries(values: dict[str, Any]) -> list[str]:
    return [entry(key, value) for key, value in values.items()]


def comment(text: str) -> str:
    return f"# {_printable(text)}"


def section(key: str, lines: list[str]) -> list[str]:
    return [f"{flow(key)}:", *(f"  {line}" for line in lines)]


def _printable(text: str) -> str:
    """With Python's escapes, which are YAML's too."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
