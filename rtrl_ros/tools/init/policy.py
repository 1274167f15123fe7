"""The parts of a task file that an ONNX file's metadata gives: `dt`, the observation and the action."""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML

from rtrl_ros.config.document import FILL_IN
from rtrl_ros.policies.onnx.metadata import OwnNumbers, Term, read_metadata
from rtrl_ros.policies.onnx.misfits import plain_joint
from rtrl_ros.policies.onnx.model import Model
from rtrl_ros.tools.init.yaml_text import comment, entry, flow, section

_IMU, _ODOMETRY = "sensor_msgs/msg/Imu", "nav_msgs/msg/Odometry"


class PolicyDraft:
    """What neither the file nor the robot says is left for a person to fill in."""

    def __init__(self, model: Model) -> None:
        self._model, self._metadata = model, read_metadata(model)
        self._sensors: dict[str, Any] = {}
        self._actuators: dict[str, Any] = {}

    def added_to(self, draft: str) -> str:
        task = YAML(typ="safe", pure=True).load(draft)
        self._sensors, self._actuators = (
            task[key] if isinstance(task[key], dict) else {} for key in ("sensors", "actuators")
        )
        remark = "the policy's step" if self._metadata.dt else "the step that it was trained at, often 0.02"
        dt = entry("dt", self._metadata.dt or FILL_IN, remark)
        lines = _own_lines(self._metadata.numbers) if self._metadata.numbers else self._lines()
        draft = re.sub(r"(?m)^dt: .*", lambda _: dt, draft, count=1)
        return "\n".join([draft, comment(f"From {self._model.path.name}."), *lines, ""])

    def _lines(self) -> Iterator[str]:
        metadata = self._metadata
        if any(term.name == "projected_gravity" for term in metadata.terms):
            yield from section("signals", [entry("down", {"gravity": self._value(_IMU, "orientation")})])
        if metadata.terms:
            yield from section("observation", [line for it in metadata.terms for line in self._observed(it)])
        else:
            size = self._model.observation_size or "its"
            yield entry("observation", FILL_IN, f"values for {size} numbers, which the file does not name")
        yield from self._action()
        for key, gains in metadata.gains.items():
            yield comment(f"Set the driver's gains as in training. {key}: {flow(gains)}")

    def _observed(self, term: Term) -> Iterator[str]:
        """A line for each joint, if the sensor lists them in another order."""
        values = {
            "base_lin_vel": [self._value(_ODOMETRY, "twist.twist.linear")],
            "base_ang_vel": [self._value(_IMU, "angular_velocity")],
            "projected_gravity": ["down"],
            "joint_pos": self._joint_values("position"),
            "joint_vel": self._joint_values("velocity"),
            "actions": ["last_action"],
        }.get(term.name, [FILL_IN])
        remark = term.name + (f", {term.size} numbers" if term.size else "")
        if term.history > 1:
            values, remark = [FILL_IN], f"{remark}: of the last {term.history} steps, oldest first"
        offset = self._metadata.default_pose if term.name == "joint_pos" else []
        for index, value in enumerate(values):
            keys: dict[str, Any] = {"value": value}
            for key, numbers in (("offset", offset), ("scale", term.scale if set(term.scale) != {1} else [])):
                if numbers:
                    keys[key] = numbers[index % len(numbers)] if values[1:] or not numbers[1:] else numbers
            yield f"- {flow(keys if len(keys) > 1 else value)}" + ("" if index else f"  {comment(remark)}")

    def _action(self) -> Iterator[str]:
        metadata = self._metadata
        name, joints = self._with_the_joints(self._actuators)
        if not name and len(self._actuators) == 1:
            (name,) = self._actuators
        scale = metadata.action_scale[0] if len(set(metadata.action_scale)) == 1 else metadata.action_scale
        order = f"must take the joints in this order: {', '.join(metadata.joints) or 'that of training'}"
        lines = [
            entry("actuator", name or FILL_IN, "" if joints else f"it {order}"),
            *([entry("joints", joints, "the policy's order")] if joints else []),
            entry("offset", metadata.default_pose or FILL_IN, "the default pose"),
            entry("scale", scale or FILL_IN),
        ]
        yield from section("action", section("joints", lines))
        if name and joints and metadata.default_pose:
            pose = dict(zip(joints, metadata.default_pose, strict=True))
            places = [pose.get(joint, FILL_IN) for joint in self._actuators[name]["joints"]]
            yield comment("To begin each episode in the default pose. A walking robot needs `falls` too.")
            yield comment(entry("reset", {"to": {name: places}, "speed": 1}))

    def _value(self, type_name: str, field: str) -> str:
        """If just one sensor has that type and reads that field."""
        found = [
            f"{name}.{field}"
            for name, keys in self._sensors.items()
            if keys["type"] == type_name
            and any(f"{field}.".startswith(f"{it}.") or it.startswith(f"{field}.") for it in keys["fields"])
        ]
        return found[0] if len(found) == 1 else FILL_IN

    def _joint_values(self, field: str) -> list[str]:
        sensors = {name: keys for name, keys in self._sensors.items() if field in keys.get("fields", ())}
        name, joints = self._with_the_joints(sensors)
        if not name:
            return [FILL_IN]
        is_in_order = joints == sensors[name]["joints"]
        return [f"{name}.{field}"] if is_in_order else [f"{name}.{field}.{joint}" for joint in joints]

    def _with_the_joints(self, parts: dict[str, Any]) -> tuple[str, list[str]]:
        """The first that has all the policy's joints, and its own names for them, in the policy's order."""
        wanted = list(map(plain_joint, self._metadata.joints))
        for name, keys in parts.items():
            own = {plain_joint(joint): joint for joint in keys.get("joints", ())}
            if wanted and own.keys() >= set(wanted):
                return name, [own[joint] for joint in wanted]
        return "", []


def _own_lines(numbers: OwnNumbers) -> Iterator[str]:
    """Its signals and terms are in the task file that it was trained on."""
    yield comment("Copy `signals`, `observation` and `action` from its run's task file. They must give:")
    for key, rows in numbers:
        yield comment(f"{key}:")
        for name, offset, scale in rows:
            is_plain = (offset or 0, scale or 1) == (0, 1)
            yield comment(
                f"  {name}" + ("" if is_plain else f", with the offset {offset} and the scale {scale}")
            )
