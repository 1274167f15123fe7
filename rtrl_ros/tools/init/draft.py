"""A commented task file for a `Scene`. What was not seen is left for a person to fill in."""

from collections.abc import Collection, Iterator

from rtrl_ros.config.document import FILL_IN
from rtrl_ros.tools.init.actuators import actuator_lines
from rtrl_ros.tools.init.scene import JOINT_STATE, Command, Scene, Sensor
from rtrl_ros.tools.init.sensors import joints_seen, sensor_lines
from rtrl_ros.tools.init.yaml_text import comment, entry, flow, section

_USUAL_DT_S = 0.04


def draft_task(scene: Scene) -> str:
    draft = _Draft(scene)
    # Steps tick on the first sensor: the joints, or else the fastest.
    for sensor in sorted(
        scene.sensors, key=lambda s: (s.type_name != JOINT_STATE, s.period_s or 1e9, s.topic)
    ):
        draft.add_sensor(sensor)
    for command in scene.commands:
        draft.add_actuator(command)
    return "\n".join(draft.lines()) + "\n"


class _Draft:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._left_out = dict(scene.left_out)
        self._sensors: dict[str, list[str]] = {}
        self._actuators: dict[str, list[str]] = {}
        self._requirements: list[str] = []
        self._joints_by_sensor: dict[str, list[str]] = {}
        self._first_period_s: float | None = None

    def add_sensor(self, sensor: Sensor) -> None:
        topic = self._relative(sensor.topic)
        if sensor.latched and not sensor.period_s and sensor.type_name == "std_msgs/msg/Bool":
            need = {
                "topic": topic,
                "type": sensor.type_name,
                "field": "data",
                "equals": sensor.messages[-1].data,
            }
            self._requirements.append(comment(f"- {flow(need)}"))
            return
        try:
            lines = sensor_lines(sensor, self._scene.limits)
        except ValueError as error:
            self._left_out[sensor.topic] = str(error)
            return
        rate = f"seen at {1 / sensor.period_s:.3g} Hz" if sensor.period_s else "seen once"
        if not sensor.period_s and not sensor.latched:
            rate += ". If it reports events, give it `event: {initial: [...]}`; if it is slow, a `timeout`"
        name = _name(sensor.topic, self._sensors)
        self._sensors[name] = [entry("topic", topic, rate), entry("type", sensor.type_name), *lines]
        self._first_period_s = self._first_period_s or sensor.period_s
        if sensor.type_name == JOINT_STATE:
            self._joints_by_sensor[name] = joints_seen(sensor.messages)

    def add_actuator(self, command: Command) -> None:
        try:
            lines = actuator_lines(command, self._scene.limits, self._joints_by_sensor)
        except ValueError as error:
            self._left_out[command.topic] = str(error)
            return
        topic = entry("topic", self._relative(command.topic), f"heard by {command.controller.name}")
        self._actuators[_name(command.topic, self._actuators)] = [
            topic,
            entry("type", command.type_name),
            *lines,
        ]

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
        if self._scene.has_clock:
            yield comment("use_sim_time: true  # /clock is published; rates were measured in wall time")
        yield from _parts(
            "sensors", self._sensors, "The observation, in this order. Steps tick on the first sensor."
        )
        yield from _parts(
            "actuators",
            self._actuators,
            "The action, in this order. Keep one actuator for each joint or base.",
        )
        yield ""
        yield comment("Without a reward, or a `task` in Python, there is nothing to learn. For example:")
        yield comment("reward: {near: {distance: SENSOR.FIELD, to: [0.5], weight: -1}}")
        if self._requirements:
            yield ""
            yield comment("States that were seen. Uncomment those without which the driver is not ready.")
            yield from section("require", self._requirements)
        if self._left_out:
            yield ""
            yield comment("Left out:")
            yield from (comment(f"  {name}: {why}") for name, why in sorted(self._left_out.items()))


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
    periods = max(1, round(_USUAL_DT_S / period_s))
    dt = periods * period_s
    if abs((rounded := float(f"{dt:.1g}")) / dt - 1) < 0.02:  # the rest is the noise of measuring
        dt = rounded
    return entry("dt", float(f"{dt:.3g}"), f"seconds a step: {periods} × the first sensor's period")


def _parts(key: str, parts: dict[str, list[str]], remark: str) -> list[str]:
    if not parts:
        return ["", entry(key, FILL_IN, "none was seen")]
    return ["", comment(remark), *section(key, [line for part in parts.items() for line in section(*part)])]
