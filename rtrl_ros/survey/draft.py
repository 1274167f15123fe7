"""A commented task file for a `Scene`. What was not seen is left for a person to fill in."""

from collections.abc import Collection

from rtrl_ros.config.document import FILL_IN
from rtrl_ros.survey.draft_actuators import actuator_lines
from rtrl_ros.survey.draft_sensors import joints_seen, sensor_lines
from rtrl_ros.survey.scene import JOINT_STATE, Scene, Sensor
from rtrl_ros.survey.yaml_text import comment, entry, flow, section

_USUAL_DT_S = 0.04


def draft_task(scene: Scene) -> str:
    left_out = dict(scene.left_out)
    sensors: dict[str, list[str]] = {}
    streams: list[Sensor] = []
    joint_sensors: dict[str, list[str]] = {}
    requirements = []
    # Steps tick on the first sensor: the joints, or else the fastest.
    for sensor in sorted(
        scene.sensors, key=lambda s: (s.type_name != JOINT_STATE, s.period_s or 1e9, s.topic)
    ):
        place = _place(scene, sensor.topic, sensor.type_name)
        if sensor.latched and not sensor.period_s and sensor.type_name == "std_msgs/msg/Bool":
            requirements.append(
                comment(f"- {flow(place | {'field': 'data', 'equals': sensor.messages[-1].data})}")
            )
            continue
        try:
            lines = sensor_lines(sensor, scene.limits)
        except ValueError as error:
            left_out[sensor.topic] = str(error)
            continue
        name = _name(sensor.topic, sensors)
        rate = f"seen at {1 / sensor.period_s:.3g} Hz" if sensor.period_s else "seen once"
        if not sensor.period_s and not sensor.latched:
            rate += ". If it reports events, give it `event: {initial: [...]}`; if it is slow, a `timeout`"
        sensors[name] = [entry("topic", place["topic"], rate), entry("type", sensor.type_name), *lines]
        streams += [sensor] * bool(sensor.period_s)
        if sensor.type_name == JOINT_STATE:
            joint_sensors[name] = joints_seen(sensor.messages)

    actuators: dict[str, list[str]] = {}
    for command in scene.commands:
        try:
            lines = actuator_lines(command, scene.limits, joint_sensors)
        except ValueError as error:
            left_out[command.topic] = str(error)
            continue
        topic = entry("topic", _place(scene, command.topic, "")["topic"], f"heard by {command.listener}")
        actuators[_name(command.topic, actuators)] = [topic, entry("type", command.type_name), *lines]

    lines = [
        comment(
            "Written by `rtrl init` from the live ROS graph. Delete what the task does not need, fill in"
        ),
        comment("the rest, and run `rtrl check` on this file. Every key is described in docs/task-file.md."),
        _dt_line(streams),
        entry("episode_steps", 100, "then the episode is truncated"),
        *[entry("namespace", scene.namespace)] * bool(scene.namespace),
        *[comment("use_sim_time: true  # /clock is published; rates were measured in wall time")]
        * scene.has_clock,
        *_parts("sensors", sensors, "The observation, in this order. Steps tick on the first sensor."),
        *_parts(
            "actuators", actuators, "The action, in this order. Keep one actuator for each joint or base."
        ),
    ]
    if requirements:
        lines += [
            "",
            comment("States that were seen. Uncomment those without which the driver is not ready."),
        ]
        lines += section("require", requirements)
    if left_out:
        lines += [
            "",
            comment("Left out:"),
            *(comment(f"  {topic}: {why}") for topic, why in sorted(left_out.items())),
        ]
    return "\n".join(lines) + "\n"


def _place(scene: Scene, topic: str, type_name: str) -> dict[str, str]:
    relative = topic.removeprefix(f"{scene.namespace}/") if scene.namespace else topic
    return {"topic": relative, "type": type_name}


def _name(topic: str, taken: Collection[str]) -> str:
    """The shortest end of the topic's name that says something and is free."""
    words = topic.strip("/").split("/")
    ends = ["_".join(words[start:]) for start in reversed(range(len(words)))]
    vague = ("state", "command", "commands", "data", "raw", "compressed")
    names = (*ends, *(f"{ends[-1]}_{number}" for number in range(1, len(taken) + 2)))
    return next(name for name in names if name not in taken and name not in vague)


def _dt_line(streams: list[Sensor]) -> str:
    if not streams or not streams[0].period_s:
        return entry("dt", _USUAL_DT_S, "seconds a step")
    periods = max(1, round(_USUAL_DT_S / streams[0].period_s))
    dt = periods * streams[0].period_s
    if abs((rounded := float(f"{dt:.1g}")) / dt - 1) < 0.02:  # the rest is the noise of measuring
        dt = rounded
    return entry("dt", float(f"{dt:.3g}"), f"seconds a step: {periods} × the first sensor's period")


def _parts(key: str, parts: dict[str, list[str]], remark: str) -> list[str]:
    if not parts:
        return ["", entry(key, FILL_IN, "none was seen")]
    return ["", comment(remark), *section(key, [line for part in parts.items() for line in section(*part)])]
