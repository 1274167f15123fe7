"""The joint limits in a robot's description."""

import math
from typing import Any
from xml.etree import ElementTree

from rtrl_ros.config.document import FILL_IN

MAX_CHARACTERS = 20_000_000

Ranges = dict[str, tuple[float, float]]
"""By joint: the least and the greatest value."""
Limits = dict[str, Ranges]
"""By `position`, `velocity` or `effort`."""


def read_limits(urdf: str) -> Limits:
    """Only those that it states, and the narrowest of several. Raises `ValueError` if it is no URDF."""
    if len(urdf) > MAX_CHARACTERS or "<!ENTITY" in urdf:
        raise ValueError(f"it has entities, or more than {MAX_CHARACTERS} characters")
    try:
        robot = ElementTree.fromstring(urdf.strip())
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from None
    limits: Limits = {"position": {}, "velocity": {}, "effort": {}}
    for joint in robot.findall("joint"):
        if (limit := joint.find("limit")) is None:
            continue
        lower, upper, velocity, effort = (
            _number(limit.get(key, "0"))  # as URDF has it
            for key in ("lower", "upper", "velocity", "effort")
        )
        ranges = {"velocity": (-velocity, velocity), "effort": (-effort, effort)}
        if joint.get("type") != "continuous":
            ranges["position"] = lower, upper
        for kind, (low, high) in ranges.items():
            _narrow(limits[kind], joint, low, high)
        for soft in joint.findall("safety_controller") if "position" in ranges else ():
            low, high = (_number(soft.get(f"soft_{end}_limit", "")) for end in ("lower", "upper"))
            _narrow(limits["position"], joint, low, high)
    for joint in robot.findall("ros2_control/joint"):
        for interface in joint.findall("command_interface"):
            low, high = (_number(interface.findtext(f"param[@name='{end}']", "")) for end in ("min", "max"))
            _narrow(limits.get(interface.get("name", ""), {}), joint, low, high)
    return limits


def _narrow(ranges: Ranges, joint: ElementTree.Element, low: float, high: float) -> None:
    """NaN leaves that end as it is."""
    name = joint.get("name", "")
    known_low, known_high = ranges.get(name, (-math.inf, math.inf))
    low, high = max(known_low, low), min(known_high, high)
    if -math.inf < low < high < math.inf:  # exporters write 0 or -1 where they do not know
        ranges[name] = low, high


def lows_and_highs(ranges: Ranges, joints: list[str]) -> dict[str, list[Any]]:
    """As a task file has them, with a gap to fill in for each joint that has no range."""
    pairs = [ranges.get(joint, (FILL_IN, FILL_IN)) for joint in joints]
    return {"low": [low for low, _ in pairs], "high": [high for _, high in pairs]}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
