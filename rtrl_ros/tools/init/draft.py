"""A commented task file for a `Scene`. What was not seen is left for a person to fill in."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from rtrl_ros.config.document import FILL_IN
from rtrl_ros.config.urdf import parse_urdf
from rtrl_ros.tools.init.actuators import actuator_lines, held_joints
from rtrl_ros.tools.init.joints import has_all, measured_joints
from rtrl_ros.tools.init.scene import JOINT_STATE, Command, Scene, Sensor
from rtrl_ros.tools.init.sensors import sensor_lines
from rtrl_ros.tools.init.tool import tool_lines
from rtrl_ros.tools.init.yaml_text import comment, entry, flow, section
from rtrl_ros.tools.rates import fitting_dt

_USUAL_DT_S = 0.04
_SLOW_S = 0.6


def draft_task(scene: Scene, urdf_file: str = "") -> str:
    """`urdf_file` is where the scene's URDF is saved, if it has one."""
    draft = _Draft(scene, urdf_file)
    for sensor in sorted(scene.sensors, key=_rank):
        draft.add_sensor(sensor)
    for command in scene.commands:
        draft.add_actuator(command)
    return "\n".join(draft.lines()) + "\n"


def _rank(sensor: Sensor) -> tuple[bool, bool, float, str]:
    """Steps tick on the first sensor: the joints, or else the fastest."""
    return _is_slow(sensor), sensor.type_name != JOINT_STATE, sensor.period_s or math.inf, sensor.topic


def _is_slow(sensor: Sensor) -> bool:
    return not sensor.period_s or sensor.period_s > _SLOW_S


class _Draft:
    def __init__(self, scene: Scene, urdf_file: str) -> None:
        self._scene, self._urdf_file = scene, urdf_file
        self._joints_by_actuator: dict[str, list[str]] = {}
        self._left_out = dict(scene.left_out)
        self._sensors: dict[str, list[str]] = {}
        self._slow_sensors: dict[str, list[str]] = {}
        self._actuators: dict[str, list[str]] = {}
        self._requirements: list[str] = []
        self._joints_by_sensor: dict[str, list[str]] = {}
        self._first_period_s: float | None = None

    def add_sensor(self, sensor: Sensor) -> None:
        if need := _requirement(sensor):
            keys = {"topic": self._relative(sensor.topic), "type": sensor.type_name}
            self._requirements.append(comment(f"- {flow(keys | need)}"))
            if "equals" in need:
                return
        joints = measured_joints(sensor.messages) if sensor.type_name == JOINT_STATE else []
        held = [each for each in map(held_joints, self._scene.commands) if each and set(each) <= set(joints)]
        joints = next((each for each in held if len(each) == len(joints)), joints)
        try:
            lines = sensor_lines(sensor, self._scene.limits, joints)
        except ValueError as error:
            self._left_out[sensor.topic] = str(error)
            return
        name = _name(sensor.topic, self._sensors | self._slow_sensors)
        if _is_slow(sensor) and self._first_period_s:
            self._slow_sensors[name] = [*self._source_lines(sensor), *lines]
            return
        self._sensors[name] = [*self._source_lines(sensor), *lines]
        self._first_period_s = self._first_period_s or sensor.period_s
        if joints and has_all(sensor.messages, "position", joints):
            self._joints_by_sensor[name] = joints
        for each in held:
            if each not in self._joints_by_sensor.values() and has_all(sensor.messages, "position", each):
                name = _name(f"{sensor.topic}/held_joints", self._sensors)
                self._joints_by_sensor[name] = each
                lines = [
                    entry("joints", each, "a controller's, in its order, for its `hold`"),
                    entry("fields", ["position"]),
                ]
                self._sensors[name] = [*self._source_lines(sensor), *lines]

    def _source_lines(self, sensor: Sensor) -> list[str]:
        rate = f"seen at {1 / sensor.period_s:.3g} Hz" if sensor.period_s else "seen once"
        if not sensor.period_s and not sensor.latched:
            rate += ". If it reports events, give it `event: {initial: [...]}`"
        lines = [entry("topic", self._relative(sensor.topic), rate), entry("type", sensor.type_name)]
        if sensor.rivals:
            lines.append(entry("publisher", FILL_IN, f"several send it: {', '.join(sensor.rivals)}"))
        if sensor.latched and not sensor.period_s:  # a stream that has died looks the same
            state = True if self._first_period_s else FILL_IN
            lines.append(entry("state", state, "only if it is sent only when it changes"))
        if sensor.stamps_stand_still and sensor.changes:
            lines.append(entry("stamps", False, "they stand still while its values change"))
        elif sensor.stamps_stand_still:
            lines.append(entry("stamps", FILL_IN, "they stand still: false if they mean nothing, else true"))
        return lines

    def add_actuator(self, command: Command) -> None:
        try:
            lines = actuator_lines(command, self._scene.limits, self._joints_by_sensor)
        except ValueError as error:
            self._left_out[command.topic] = str(error)
            return
        topic = entry("topic", self._relative(command.topic), f"heard by {command.controller.name}")
        name = _name(command.topic, self._actuators)
        self._actuators[name] = [topic, entry("type", command.type_name), *lines]
        self._joints_by_actuator[name] = command.controller.joints

    def _relative(self, topic: str) -> str:
        return topic.removeprefix(f"{self._scene.namespace}/") if self._scene.namespace else topic

    def lines(self) -> Iterator[str]:
        yield comment(
            "Written by `rtrl init` from the live ROS graph. Delete what the task does not need, fill in"
        )
        yield comment(
            "the rest, and run `rtrl check` on this file. Every key is described in docs/task-file.md."
        )
        yield _dt_line(self._first_period_s)
        yield entry("episode_steps", 100, "then the episode is truncated")
        if self._scene.namespace:
            yield entry("namespace", self._scene.namespace)
        if self._urdf_file:
            yield entry("urdf", self._urdf_file, "saved from robot_description")
        if speed := self._scene.clock_speed:
            yield entry("use_sim_time", True, f"rates are by /clock, which ran at {speed:.2g} × wall time")
        elif self._scene.has_clock:
            yield comment("use_sim_time: true  # there is a /clock, but it is paused, or not this robot's")
        yield from _parts(
            "sensors", self._sensors, "The observation, in this order. Steps tick on the first sensor."
        )
        if self._slow_sensors:
            yield "  " + comment(
                "These spoke seldom, and each reset would wait for them. Uncomment any that you need."
            )
            for part in self._slow_sensors.items():
                yield from (f"  # {line}" for line in section(*part))
        yield from _parts(
            "actuators",
            self._actuators,
            "The action, in this order. Keep one actuator for each joint or base.",
        )
        if self._urdf_file:
            yield from tool_lines(
                parse_urdf(self._scene.urdf), self._joints_by_sensor, self._joints_by_actuator
            )
        yield ""
        yield comment("Without a reward, or a `task` in Python, there is nothing to learn. For example:")
        yield comment("reward: {near: {distance: SENSOR.FIELD, to: [0.5], weight: -1}}")
        if self._scene.reset_services:
            yield ""
            yield comment("Services that a reset could call. Uncomment one if it puts the robot back.")
            for service in sorted(self._scene.reset_services, key=lambda name: ("reset" not in name, name)):
                yield comment(entry("reset", {"service": self._relative(service)}))
        if self._requirements:
            yield ""
            yield comment("States that were seen. Uncomment those without which the driver is not ready.")
            yield from section("require", self._requirements)
        if self._left_out:
            yield ""
            yield comment("Left out:")
            yield from (comment(f"  {name}: {why}") for name, why in sorted(self._left_out.items()))


def _requirement(sensor: Sensor) -> dict[str, Any]:
    """What a driver may mean by it: that it is ready, or that it has charge left."""
    message = sensor.messages[-1]
    if sensor.type_name == "std_msgs/msg/Bool" and sensor.latched and not sensor.period_s:
        return {"field": "data", "equals": message.data, "state": True}
    if sensor.type_name == "sensor_msgs/msg/BatteryState":
        return {"field": "percentage" if message.percentage > 0 else "voltage", "above": FILL_IN}
    return {}


def _name(topic: str, taken: Collection[str]) -> str:
    """The shortest end of the topic's name that says something and is free."""
    words = topic.strip("/").split("/")
    ends = ["_".join(words[start:]) for start in reversed(range(len(words)))]
    vague = ("state", "command", "commands", "data", "raw", "compressed")
    names = (*ends, *(f"{ends[-1]}_{number}" for number in range(1, len(taken) + 2)))
    return next(name for name in names if name not in taken and name not in vague)


def _dt_line(period_s: float | None) -> str:
    if not period_s:
        return entry("dt", _USUAL_DT_S, "seconds a step")
    dt = fitting_dt(period_s, _USUAL_DT_S)
    return entry("dt", dt, f"seconds a step: {dt / period_s:.0f} × the first sensor's period")


def _parts(key: str, parts: dict[str, list[str]], remark: str) -> list[str]:
    if not parts:
        return ["", entry(key, FILL_IN, "none was seen")]
    return ["", comment(remark), *section(key, [line for part in parts.items() for line in section(*part)])]
