"""A robot's description: its links and joints. Meshes, masses and all else are ignored."""

import math
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

from rtrl_ros.errors import ConfigError, did_you_mean

MAX_BYTES = 4 << 20
MAX_JOINTS = 4096
_KINDS = ("revolute", "continuous", "prismatic", "fixed", "floating", "planar")


@dataclass(frozen=True)
class Joint:
    name: str
    kind: str
    parent: str
    child: str
    xyz: tuple[float, ...]
    rpy: tuple[float, ...]
    axis: tuple[float, ...]
    low: float
    high: float
    max_speed: float
    leader: str
    """The joint whose position, times `multiplier` plus `offset`, is this one's. Itself, unless it mimics."""
    multiplier: float
    offset: float


@dataclass(frozen=True)
class Urdf:
    links: tuple[str, ...]
    joints: dict[str, Joint]

    def path_to(self, link: str) -> list[Joint]:
        """The joints from the root to `link`."""
        if link not in self.links:
            raise ConfigError(f"the URDF has no link '{link}'." + did_you_mean(link, self.links))
        above = {joint.child: joint for joint in self.joints.values()}
        path: list[Joint] = []
        while link in above:
            path.append(above[link])
            link = above[link].parent
            if len(path) > len(above):
                raise ConfigError(f"the URDF's joints form a loop through '{link}'")
        return path[::-1]


def read_urdf(path: Path) -> str:
    """The text of a file, however it was saved."""
    if "package:" in path.parts:
        raise ConfigError("package:// is not looked up: copy the file here, or let `rtrl init` save it")
    if not os.path.isfile(path):
        neighbours = (file.name for file in path.parent.glob("*.urdf")) if os.path.isdir(path.parent) else ()
        raise ConfigError(f"there is no file {path}." + did_you_mean(path.name, neighbours))
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"a URDF may have at most {MAX_BYTES} bytes")
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return content.decode(encoding, errors="replace")


@lru_cache(maxsize=4)
def parse_urdf(text: str) -> Urdf:
    """Raises `ConfigError` if it is broken."""
    if len(text) > MAX_BYTES or "<!ENTITY" in text:
        raise ConfigError(f"a URDF may have no entities, and at most {MAX_BYTES} characters")
    try:
        robot = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise ConfigError(f"the URDF is no well-formed XML: {error}") from None
    if any("xacro}" in element.tag for element in robot.iter()):
        raise ConfigError("this is a xacro file: expand it first, with `xacro FILE > robot.urdf`")
    links = tuple(link.get("name", "") for link in robot.findall("link"))
    if robot.tag != "robot" or not links:
        raise ConfigError("a URDF needs a <robot> with at least one <link>")
    if len(elements := robot.findall("joint")) > MAX_JOINTS:
        raise ConfigError(f"a URDF may have at most {MAX_JOINTS} joints")
    joints: dict[str, Joint] = {}
    roots, known = set(links), set(links)
    for element in elements:
        try:
            joint = _joint(element)
            for link in (joint.parent, joint.child):
                if link not in known:
                    raise ValueError(f"'{link}' is no link." + did_you_mean(link, links))
            if joint.name in joints or joint.child not in roots:
                raise ValueError("another joint has the same name or the same child")
        except ValueError as error:
            raise ConfigError(f"joint '{element.get('name')}' of the URDF: {error}") from None
        joints[joint.name] = joint
        roots.remove(joint.child)
    if len(roots) != 1:
        raise ConfigError(f"a URDF needs one root link, and this has {sorted(roots)[:5] or 'none'}")
    return Urdf(links, joints)


def _joint(element: ElementTree.Element) -> Joint:
    def text(tag: str, key: str, default: str = "") -> str:
        child = element.find(tag)
        return default if child is None else child.get(key, default)

    def numbers(tag: str, key: str, default: str) -> tuple[float, ...]:
        words, count = text(tag, key, default), len(default.split())
        try:
            values = tuple(map(float, words.split()))
        except ValueError:
            values = ()
        if len(values) != count or not (tag == "limit" or all(map(math.isfinite, values))):
            raise ValueError(f'<{tag} {key}="{words:.60}"> needs {count} number{"s" * (count > 1)}')
        return values

    name, kind = element.get("name", ""), element.get("type", "")
    if kind not in _KINDS:
        raise ValueError(f"'{kind}' is no type of joint." + did_you_mean(kind, _KINDS))
    axis = (1.0, 0.0, 0.0) if kind in _KINDS[3:] else numbers("axis", "xyz", "1 0 0")
    if not (length := math.hypot(*axis)):
        raise ValueError("its axis is zero")
    low, high, speed = (numbers("limit", key, "0")[0] for key in ("lower", "upper", "velocity"))
    if kind == "continuous" or not low < high:  # exporters write 0 or -1 where they do not know
        low, high = -math.inf, math.inf
    return Joint(
        name,
        kind,
        text("parent", "link"),
        text("child", "link"),
        numbers("origin", "xyz", "0 0 0"),
        numbers("origin", "rpy", "0 0 0"),
        tuple(value / length for value in axis),
        low,
        high,
        speed if speed > 0 else math.inf,
        text("mimic", "joint", name),
        *numbers("mimic", "multiplier", "1"),
        *numbers("mimic", "offset", "0"),
    )
