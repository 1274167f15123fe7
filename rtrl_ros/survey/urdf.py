"""The joint limits in a robot's description."""

import math
from xml.etree import ElementTree

MAX_CHARACTERS = 20_000_000

Limits = dict[str, dict[str, tuple[float, float]]]
"""By `position`, `velocity` or `effort`, then by joint: the least and the greatest value."""


def read_limits(urdf: str) -> Limits:
    """Only those that it states. Raises `ValueError` if it is no URDF."""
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
            _number(limit.get(key, "")) for key in ("lower", "upper", "velocity", "effort")
        )
        ranges = {"velocity": (-velocity, velocity), "effort": (-effort, effort)}
        if joint.get("type") != "continuous":
            ranges["position"] = lower, upper
        for kind, (low, high) in ranges.items():
            if -math.inf < low < high < math.inf:  # exporters write 0 or -1 where they do not know
                limits[kind][joint.get("name", "")] = low, high
    return limits


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
