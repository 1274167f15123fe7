"""What `rtrl init` writes for a scene, and the rates that it and `rtrl check` go by."""

import math
import random
import re

import pytest
from geometry_msgs.msg import Quaternion
from nav_msgs.msg import Odometry
from ruamel.yaml import YAML
from sensor_msgs.msg import BatteryState, Image, Imu, JointState, LaserScan, NavSatFix, NavSatStatus
from std_msgs.msg import Float64

from rtrl_ros.config import load_config
from rtrl_ros.core.clock import Pacer, ns
from rtrl_ros.env.build import build_task
from rtrl_ros.ros.controllers import FORWARD_TYPE, TRAJECTORY_TYPE, Controller, misfits
from rtrl_ros.tools.init.draft import draft_task
from rtrl_ros.tools.init.scene import Command, Scene, Sensor
from rtrl_ros.tools.init.urdf import read_limits
from rtrl_ros.tools.rates import fitting_dt, period_s

URDF = """<robot name="r">
  <joint name="a" type="revolute">
    <limit lower="-2" upper="2" velocity="1"/> <safety_controller soft_upper_limit="1.5" k_velocity="1"/>
  </joint>
  <joint name="b" type="revolute"><limit lower="-3" upper="-0.1" velocity="1"/></joint>
  <joint name="finger" type="prismatic"><limit upper="0.04"/></joint>
  <ros2_control><joint name="b">
    <command_interface name="velocity">
      <param name="min">-0.5</param> <param name="max">4</param>
    </command_interface>
  </joint></ros2_control>
</robot>"""


def seen(topic, *messages, period=0.01, latched=False, **facts):
    package = type(messages[0]).__module__.partition(".")[0]
    return Sensor(
        topic, f"{package}/msg/{type(messages[0]).__name__}", list(messages), period, latched, **facts
    )


def draft(*sensors, **facts):
    text = draft_task(Scene("", list(sensors), limits=read_limits(URDF), **facts))
    return text, YAML(typ="safe", pure=True).load(text)


def joints(*positions):
    return JointState(name=["a", "b", "finger", "wheel"], position=positions)


ARM = seen("/joint_states", joints(0, 0, -1e-5, 9), joints(0, 0, 2e-5, 9))


def test_a_joint_that_is_not_measured_is_named_and_does_not_cost_the_others():
    text, task = draft(seen("/joint_states", joints(0, -1, 0.01, math.nan)))
    assert task["sensors"]["joint_states"]["joints"] == ["a", "b", "finger"]
    assert "lack of a position: wheel" in text


def test_limits_are_the_narrowest_that_are_stated():
    limits = read_limits(URDF)
    assert (limits["position"]["a"], limits["velocity"]["b"]) == ((-2, 1.5), (-0.5, 1))


def test_bounds_leave_room_only_for_joints_that_were_at_or_past_a_limit():
    text, task = draft(ARM)
    assert task["sensors"]["joint_states"]["bounds"]["position"] == {
        "low": [-2, -3, pytest.approx(-0.00044), -math.inf],
        "high": [1.5, pytest.approx(0.029), 0.04, math.inf],
    }
    assert "at or past a limit: b, finger." in text


@pytest.mark.parametrize("driven", [["b", "a"], ["wheel", "finger", "b", "a"]])
@pytest.mark.parametrize("type_name", [FORWARD_TYPE, TRAJECTORY_TYPE])
def test_the_stop_that_is_advised_fits_the_controller(driven, type_name):
    controller = Controller("/arm", {"joints": driven, "interface_name": "position"})
    text, task = draft(ARM, commands=[Command("/arm/in", type_name, controller)])
    hold = re.search(r"never zero, but {hold: (\S+)}$", text, re.MULTILINE)[1]
    task["actuators"]["in"].update(
        stop={"hold": hold}, max_rate=1, low=[-1] * len(driven), high=[1] * len(driven)
    )
    build_task(config := load_config(task))
    assert config.sensors[hold.partition(".")[0]].joints == driven
    assert not misfits(config, "in", controller)


@pytest.mark.parametrize(("period", "latched"), [(1.0, False), (None, False), (None, True)])
def test_a_slow_topic_is_offered_in_a_comment(period, latched):
    text, task = draft(ARM, seen("/battery", BatteryState(voltage=12.0), period=period, latched=latched))
    assert list(task["sensors"]) == ["joint_states"]
    assert "field: voltage, above: FILL_IN" in text
    uncommented = re.sub(r"(?m)^  # (?=battery:|  )", "  ", text)
    battery = YAML(typ="safe", pure=True).load(uncommented)["sensors"]["battery"]
    assert "voltage" in battery["fields"] and battery.get("state", False) == latched


def test_poses_and_orientations_are_drafted_where_they_are_valid():
    blind = Imu(orientation_covariance=[-1.0] + [0.0] * 8)
    unset = Imu(orientation=Quaternion(w=0.0))
    text, task = draft(
        seen("/odom", Odometry()), seen("/imu", Imu()), seen("/blind", blind), seen("/unset", unset)
    )
    fields = {name: sensor["fields"] for name, sensor in task["sensors"].items()}
    assert fields["odom"][:2] == ["pose.pose.position", "pose.pose.orientation"]
    assert fields["imu"] == ["orientation", "angular_velocity", "linear_acceleration"]
    assert fields["blind"] == fields["unset"] == fields["imu"][1:]
    assert "orientation (marked as not measured)" in text and "orientation (all zeros" in text
    assert "twist.twist.linear.y" in text


def test_no_part_of_a_message_is_dropped_in_silence():
    battery = BatteryState(voltage=12.0, temperature=math.nan, cell_voltage=[math.nan], location="rear")
    text, task = draft(seen("/battery", battery))
    unread = text.partition("Not read:")[2].partition("\n\n")[0]
    for name in set(BatteryState.get_fields_and_field_types()) - {"header"}:
        assert (name in task["sensors"]["battery"]["fields"]) != bool(re.search(rf" {name}\b", unread)), name
    assert "temperature (not finite)" in unread


def test_what_a_run_would_refuse_is_left_out_with_the_reason():
    scan = LaserScan(angle_max=1.0, angle_increment=0.1, range_min=0.1, range_max=5.0, ranges=[0.0] * 11)
    text, task = draft(
        ARM,
        seen("/scan", scan),
        seen("/fix", NavSatFix(status=NavSatStatus(status=-1))),
        seen("/image", Image(height=1, width=1, step=1, encoding="unheard", data=b"1")),
    )
    assert list(task["sensors"]) == ["joint_states"]
    assert all(re.search(f"#   /{topic}: .", text) for topic in ("scan", "fix", "image"))


def test_doubts_about_a_source_are_for_the_person_to_settle():
    _, task = draft(
        seen("/twice", Float64(), rivals=["/one", "/two"]),
        seen("/frozen", Imu(), stamps_stand_still=True),
        seen("/lazy", Imu(), stamps_stand_still=True, changes=True),
    )
    twice, frozen, lazy = (task["sensors"][name] for name in ("twice", "frozen", "lazy"))
    assert (twice["publisher"], frozen["stamps"], lazy["stamps"]) == ("FILL_IN", "FILL_IN", False)


def chain(*links):
    """A URDF from `parent child kind` triples. Each joint is named for its child."""
    triples = [link.split() for link in links]
    names = dict.fromkeys(name for triple in triples for name in triple[:2])
    text = "".join(f'<link name="{name}"/>' for name in names) + "".join(
        f'<joint name="{child}_joint" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        '<origin xyz="0.3 0 0"/><axis xyz="0 0 1"/><limit lower="-2" upper="2" velocity="1"/></joint>'
        for parent, child, kind in triples
    )
    return f"<robot>{text}</robot>"


@pytest.mark.parametrize("driven", [["upper_joint", "lower_joint"], []])
def test_the_tool_is_drafted_and_its_action_is_offered(driven, tmp_path):
    urdf = chain(
        *("base upper revolute", "upper lower revolute", "base wheel continuous", "lower tool0 fixed"),
        *("lower mount fixed", "mount camera fixed", "tool0 finger prismatic"),
    )
    state = JointState(name=[f"{n}_joint" for n in ("wheel", "finger", "lower", "upper")], position=[0.0] * 4)
    controller = Controller("/arm", {"joints": driven, "interface_name": "velocity"})
    commands = [
        Command("/arm", FORWARD_TYPE, controller),
        Command("/lamp", "std_msgs/msg/Float64", Controller("/x")),
    ]
    scene = Scene("", [seen("/joint_states", state)], commands, limits=read_limits(urdf), urdf=urdf)
    (path := tmp_path / "arm.urdf").write_text(urdf)
    text = re.sub(r"(?m)^# (?=action:|  \w+: {)", "", draft_task(scene, str(path)))
    task = YAML(typ="safe", pure=True).load(text)
    assert task["signals"] == {"tool": {"link": "tool0", "joints": "joint_states.position"}}
    assert task["action"]["move"]["actuator"] == ("arm" if driven else "FILL_IN")
    if driven:
        task["action"]["move"]["box"] = {"low": [-1] * 3, "high": [1] * 3}
        task["actuators"]["arm"].update(stop="zero")
        task["actuators"]["lamp"].update(stop="zero", low=0, high=1)
        assert build_task(load_config(task)).action_space.shape == (3 + 1,)


@pytest.mark.parametrize("hz", [6, 15, 24.6, 29.97, 30, 33, 60, 90, 125, 500])
@pytest.mark.parametrize("is_stamped", [True, False])
def test_steps_tick_on_a_jittery_sensor_that_loses_messages(hz, is_stamped):
    rng = random.Random(0)
    stamps = [ns(1 + n / hz) for n in range(round(3 * hz)) if n % 29 != 17]
    arrivals = [stamp + ns(rng.uniform(0, min(0.003, 0.5 / hz))) for stamp in stamps]
    dt = fitting_dt(period_s(arrivals, stamps if is_stamped else [0] * len(stamps)), 0.04)
    (pacer := Pacer(ns(dt))).plan(0, 1e9 / hz, 0)
    assert pacer.give_up_ns - pacer.due_ns == ns(dt) * 2 // 5, "it follows the sensor"
