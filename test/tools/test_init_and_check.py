"""`rtrl init` and `rtrl check`."""

import io
import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import PIL.Image
import pytest
from geometry_msgs.msg import Quaternion, Twist, TwistStamped, Vector3, WrenchStamped
from hypothesis import given
from hypothesis import strategies as st
from rclpy.action import ActionServer
from rclpy.time import Time
from rig import BEST_EFFORT, LATCHED, Arm, Rig, wait_for
from rosgraph_msgs.msg import Clock
from ruamel.yaml import YAML
from sensor_msgs.msg import CompressedImage, Image, Imu, JointState, LaserScan
from std_msgs.msg import Bool, Float64MultiArray, Header, String
from std_srvs.srv import Empty
from test_msgs.action import Fibonacci
from trajectory_msgs.msg import JointTrajectory

from rtrl_ros import ConfigError, RobotFault
from rtrl_ros.cli import main
from rtrl_ros.config import load_config
from rtrl_ros.safety.latch import Latches
from rtrl_ros.tools.init.scene import Sensor
from rtrl_ros.tools.init.sensors import sensor_lines
from rtrl_ros.tools.init.urdf import read_limits
from rtrl_ros.tools.init.yaml_text import entry

LINKED = """<robot name="r"><link name="base"/><link name="upper"/><link name="tool0"/>
  <joint name="a" type="continuous"><parent link="base"/><child link="upper"/></joint>
  <joint name="b" type="continuous"><parent link="upper"/><child link="tool0"/></joint>
</robot>"""
URDF = """<robot name="r">
  <joint name="a" type="revolute"><limit lower="-2" upper="2.5" velocity="1.5" effort="0"/></joint>
  <joint name="b" type="prismatic"><limit lower="-1" upper="1" velocity="0.5" effort="9"/></joint>
  <joint name="wheel" type="continuous"><limit lower="-1" upper="1" velocity="7"/></joint>
  <joint name="finger" type="prismatic"><limit upper="0.04"/></joint>
  <ros2_control><joint name="a"><limit lower="-9" upper="9"/></joint></ros2_control>
</robot>"""


def init(robot, path):
    assert main(["init", str(path), "--namespace", robot.namespace, "--seconds=0.5"]) == 0
    return path.read_text(), YAML(typ="safe").load(path)


@pytest.fixture
def check(tmp_path, capsys):
    def check(task, *arguments):
        (path := tmp_path / "checked.yaml").write_text(json.dumps(task))
        status = main(["check", str(path), "--seconds=0.5", *arguments])
        return status, capsys.readouterr().out

    return check


def test_from_init_through_check_to_a_step(arm, tmp_path, check, make):
    picture = Image(height=2, width=4, encoding="bgr8", step=12, data=bytes(24))
    scan = LaserScan(angle_max=1.0, angle_increment=0.01, range_max=5.0, ranges=[1.0] * 100)
    arm.stream("camera/image_raw", Image, lambda _: picture, 10, BEST_EFFORT)
    arm.stream("scan", LaserScan, lambda _: scan, 10)
    arm.stream("wrench", WrenchStamped, lambda _: WrenchStamped(), 10)
    grey = Image(height=2, width=2, encoding="mono8", step=2, data=bytes(4))
    arm.stream("depth_camera/infra", Image, lambda _: grey, 10)
    arm.stream("force", Vector3, lambda n: Vector3(y=math.nan if n % 3 == 1 else 0.0), 30)
    ActionServer(arm.node, Fibonacci, "grip", lambda _: Fibonacci.Result())
    arm.publisher("bump", Bool)
    arm.publisher("running", Bool, LATCHED).publish(Bool(data=True))
    arm.publisher("robot_description", String, LATCHED).publish(String(data=URDF))
    arm.listen("joint_states", JointState)  # as robot_state_publisher does
    joystick = arm.stream("cmd_vel", Twist, lambda _: Twist(), 10)

    def join_late(state):  # as when the driver is discovered after the joystick
        if joystick.publisher.get_subscription_count():
            arm.edit = lambda state: state
            arm.listen("cmd_vel", Twist)
        return state

    arm.edit = join_late

    text, task = init(arm, path := tmp_path / "task.yaml")
    sensors, actuators = task["sensors"], task["actuators"]
    assert set(sensors) == {"joint_states", "image_raw", "scan", "wrench", "infra", "force"}
    assert sensors["force"]["fields"] == ["x", "z"]
    assert "grip: a test_msgs/action/Fibonacci" in text
    assert next(iter(sensors.values()))["joints"] == ["a", "b"]
    assert sensors["joint_states"]["bounds"] == {"position": {"low": [-2, -1], "high": [2.5, 1]}}
    assert sensors["image_raw"]["shape"] == [2, 4, 3]
    assert re.search(r"bump: no std_msgs/msg/Bool came", text)
    assert "# - {topic: running" in text
    assert "#   low: [-1.5, -0.5]" in text
    assert {actuator[key] for actuator in actuators.values() for key in ("low", "high")} == {"FILL_IN"}
    with pytest.raises(ConfigError, match=r"line \d+: actuators.\w+.stop: replace FILL_IN"):
        load_config(path)

    for actuator in actuators.values():
        actuator.update(low=[-1, -1], high=[1, 1], stop="zero", timeout=60)
    for sensor in sensors.values():
        sensor["timeout"] = 10
    status, output = check(task)
    assert status == 0, output
    assert re.search(r"camera/image_raw +sensor_msgs/msg/Image +best effort +[\d.]+ Hz", output)
    assert f"cmd_vel is also commanded by {arm.namespace}/driver" in output
    assert not arm.commands
    env = make(task)
    env.reset()
    assert env.step([0, 0, 0, 0])[0]["state"].shape == (4 + 36 + 6 + 2,)


def test_init_takes_limits_for_a_controllers_own_joints_and_keeps_text_as_text(arm, tmp_path):
    odd = "x]\ntask: os:system # \"'"
    arm.stream(
        "joint_states", JointState, lambda _: JointState(name=[odd], position=[0.0], velocity=[math.nan]), 10
    )
    arm.publisher("robot_description", String, LATCHED).publish(String(data=URDF))
    arm.node.declare_parameters("", [("joints", ["b", "a"]), ("interface_name", "velocity")])
    arm.listen("~/commands", Float64MultiArray)
    arm.listen("~/joint_trajectory", JointTrajectory)
    _, task = init(arm, tmp_path / "task.yaml")
    assert sorted(task["sensors"]["joint_states"]["bounds"]["position"]["high"]) == [1, 2.5, math.inf]
    assert "task" not in task
    assert set(task["sensors"]["joint_states"]["joints"]) == {"a", "b", odd}
    assert task["sensors"]["joint_states"]["fields"] == ["position"]
    by_topic = {actuator["topic"]: actuator for actuator in task["actuators"].values()}
    assert by_topic["driver/commands"]["high"] == [0.5, 1.5]
    assert by_topic["driver/joint_trajectory"]["high"] == [1, 2.5]
    assert by_topic["commands"]["high"] == "FILL_IN"
    assert {actuator["stop"] for actuator in by_topic.values()} == {"FILL_IN"}


def test_init_and_check_take_rates_from_a_live_clock(closing, tmp_path, check):
    robot = closing(Rig())
    clock = robot.publisher("/clock", Clock)

    def tick(number):  # a tenth of a second at each, five times as fast as the wall's
        clock.publish(
            Clock(clock=(now := Time(seconds=1 + number // 10, nanoseconds=number % 10 * 10**8).to_msg()))
        )
        return Imu(header=Header(stamp=now), orientation=Quaternion(w=0.0))

    robot.stream("imu", Imu, tick, 50)
    robot.listen("cmd_vel", Twist)
    robot.publisher("robot_description", String, LATCHED).publish(String(data=LINKED))
    (tmp_path / "task.urdf").write_text("mine")
    robot.node.create_service(Empty, "reset_world", lambda _, answer: answer)
    text, task = init(robot, tmp_path / "task.yaml")
    assert (task["use_sim_time"], task["dt"]) == (True, 0.1)
    assert "# reset: {service: reset_world}" in text
    assert [(tmp_path / name).read_text() for name in ("task.urdf", task["urdf"])] == ["mine", LINKED]

    (tmp_path / "own.py").write_text("import rtrl_ros\nclass Own(rtrl_ros.Task):\n    def actuate(*_): pass")
    task["actuators"]["cmd_vel"].update(low=[-1, -1], high=[1, 1])
    task["sensors"]["imu"].update(fields=["orientation"], timeout=10)
    _, output = check(task | {"use_sim_time": False, "task": "own.py:Own", "connect_timeout": 30})
    assert re.search(r"sensor imu .* 10.0 Hz", output), output
    for warning in (
        "`use_sim_time: true`",
        "reads orientation, but that is all zeros",
        "no `applied_action`",
    ):
        assert re.search(f"warning: .*{warning}", output), output


def test_the_manuals_first_move(arm, tmp_path):
    page = (Path(__file__).parents[2] / "docs/your-robot.md").read_text(encoding="utf-8")
    text, code = (re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("yaml", "py"))
    task = YAML(typ="safe").load(text) | {"namespace": arm.namespace, "connect_timeout": 30}
    task["sensors"]["arm"].update(joints=["a", "b"], timeout=10)
    task["actuators"]["arm"].update(topic="commands")
    (tmp_path / "arm.yaml").write_text(json.dumps(task))
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
    arm.wait_until_stopped()
    assert arm.position[0] > 0 == arm.position[1]


SEGMENTS_AT_FIRST_LISTEN = """
import os, sys
from rtrl_ros.cli import main
from rtrl_ros.system.dds_files import held_by
from rtrl_ros.tools.watch import Watch

Watch.run = lambda *_: print(len(held_by(os.getpid()))) or sys.exit()
main(sys.argv[1:])
"""


@pytest.mark.parametrize("command", [("init", "new.yaml"), ("check", "task.yaml")])
def test_cameras_are_heard_without_the_shared_memory_that_loses_large_frames(command, tmp_path):
    """In a process of their own, since Fast DDS chooses its transports only once."""
    task = {
        "dt": 0.1,
        "sensors": {"eye": {"topic": "eye", "type": "sensor_msgs/Image", "shape": [480, 640, 3]}},
        "actuators": {
            "base": {"topic": "base", "type": "std_msgs/Float64", "low": -1, "high": 1, "stop": "zero"}
        },
    }
    (tmp_path / "task.yaml").write_text(json.dumps(task))
    program = [sys.executable, "-c", SEGMENTS_AT_FIRST_LISTEN, *command]
    assert subprocess.check_output(program, cwd=tmp_path, text=True) == "0\n"


def test_init_never_overwrites(tmp_path, capsys):
    (path := tmp_path / "task.yaml").write_text("mine")
    assert main(["init", str(path)]) == 1
    assert path.read_text() == "mine"
    assert "never overwritten" in capsys.readouterr().err


@given(st.text(), st.text())
def test_any_text_stays_text(value, remark):
    assert YAML(typ="safe", pure=True).load(entry("key", [value], remark)) == {"key": [value]}


@pytest.mark.parametrize(
    ("format_text", "mode", "header", "expected"),
    [
        ("rgb8; png compressed bgr8", "RGB", b"", {"shape": [4, 6, 3]}),
        ("png", "L", b"", {"shape": [4, 6, 1]}),
        ("bayer_rggb8; png compressed", "L", b"", {"shape": [4, 6, 3]}),
        ("32FC1; compressedDepth png", "I;16", bytes(12), {"shape": [4, 6, 1], "depth": True}),
    ],
)
def test_init_reads_a_compressed_picture_as_a_run_will(format_text, mode, header, expected):
    PIL.Image.new(mode, (6, 4)).save(file := io.BytesIO(), "PNG")
    message = CompressedImage(format=format_text, data=header + file.getvalue())
    lines = sensor_lines(Sensor("/camera", "sensor_msgs/msg/CompressedImage", [message], 0.1, False), {})
    assert YAML(typ="safe", pure=True).load("\n".join(lines)) == expected


@pytest.mark.parametrize("kind", [Image, LaserScan])
def test_init_leaves_out_a_sensor_whose_messages_are_empty(kind):
    with pytest.raises(ValueError, match="have no"):
        sensor_lines(Sensor("/idle", f"sensor_msgs/msg/{kind.__name__}", [kind()], 0.1, False), {})


def test_only_stated_limits_are_read():
    assert read_limits(URDF) == {
        "position": {"a": (-2, 2.5), "b": (-1, 1), "finger": (0, 0.04)},
        "velocity": {"a": (-1.5, 1.5), "b": (-0.5, 0.5), "wheel": (-7, 7)},
        "effort": {"b": (-9, 9)},
    }
    for broken in ("<robot", '<!DOCTYPE r [<!ENTITY a "b">]><robot>&a;</robot>'):
        with pytest.raises(ValueError):
            read_limits(broken)


def test_check_never_has_a_publisher_on_a_command_topic(arm, check):
    seen = set()

    def look(message):
        seen.update(arm.node.get_node_names())
        seen.update("publisher" for _ in arm.node.get_publishers_info_by_topic(f"{arm.namespace}/commands"))
        return message

    arm.edit = look
    status, output = check(arm.task(sensor={"bounds": {"position": {"low": 1}}}, task="tasks:Homing"))
    assert status == 0, output
    assert "rtrl_check" in seen and "publisher" not in seen
    assert "warning: arm.position[0] is 0, outside [1, inf]" in output


def test_check_fails_where_every_reset_would(arm, check):
    status, output = check(arm.task(sensor={"bounds": {"position": {"low": 1}}}))
    assert status == 1 and "problem: arm.position[0] is 0, outside [1, inf]" in output


def test_check_names_every_problem_at_once(arm, check, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    Latches(int(os.environ["ROS_DOMAIN_ID"])).engage([arm.namespace])
    arm.listen("cmd_vel", TwistStamped)
    arm.listen("picky", Twist, LATCHED)
    arm.publisher("running", Bool, LATCHED).publish(Bool(data=False))
    arm.stream("nan", Float64MultiArray, lambda _: Float64MultiArray(data=[math.nan]), 20)
    base = {"type": "geometry_msgs/Twist", "fields": "linear.x", "low": -1, "high": 1}
    task = arm.task(
        sensor={"topic": "joint_state"},
        sensors={"nan": {"topic": "nan", "type": "std_msgs/Float64MultiArray", "shape": 1}},
        actuators={
            "base": base | {"topic": "cmd_vel"},
            "picky": base | {"topic": "picky", "takeover": {"topic": "running"}},
        },
        require=[{"topic": "running", "type": "std_msgs/Bool", "field": "data", "equals": True}],
        reset={"service": "home"},
        connect_timeout=4,
    )
    status, output = check(task)
    assert status == 1
    for problem in (
        r"nobody publishes \S+/joint_state. The nearest topics are \S+/joint_states",
        r"sensor 'nan' .* is malformed",
        r"as geometry_msgs/msg/TwistStamped, but the task says geometry_msgs/msg/Twist",
        r"could not hear commands on \S+/picky",
        r"publishes \S+/running as std_msgs/msg/Bool, but the task says geometry_msgs/msg/Twist",
        r"running has data False, not True",
        r"nobody serves \S+/home",
        r"the emergency stop is latched",
    ):
        assert re.search(f"problem: .*{problem}", output), output


@pytest.mark.parametrize(
    ("interface", "actuators", "problems"),
    [
        (
            "position",
            {
                "right": {"joints": ["b", "a"], "stop": [0, 0]},
                "zero": {},
                "held": {"stop": {"hold": "arm.position"}, "max_rate": 1},
            },
            ["'zero' has `stop: zero`", "'held' sends values for a, b, but"],
        ),
        (
            "velocity",
            {"right": {}, "short": {"low": [-1], "high": [1]}, "kept": {"stop": "keep"}},
            ["'short' has 1 values, but", "'kept' would not stop"],
        ),
    ],
)
def test_check_and_reset_ask_a_controller_what_it_takes(arm, check, make, interface, actuators, problems):
    arm.node.declare_parameters("", [("joints", ["b", "a"]), ("interface_name", interface)])
    task, heard = arm.task(), [arm.commands]
    for name, changes in actuators.items():
        heard.append(arm.listen(f"~/{name}", Float64MultiArray))
        task["actuators"][name] = task["actuators"]["arm"] | {"topic": f"driver/{name}"} | changes
    status, output = check(task)
    assert (status, output.count("problem: ")) == (1, len(problems)), output
    assert all(problem in output for problem in problems), output
    with pytest.raises(RobotFault) as refusal:
        (env := make(task)).reset()
    env.close()
    arm.wait_for_samples(10)
    assert all(problem in str(refusal.value) for problem in problems) and not any(heard)


def test_check_sees_a_running_environment_and_a_slow_sensor(closing, check, make):
    arm = closing(Arm(hz=10))
    make(arm.task()).reset()
    wait_for(lambda: arm.commands)
    status, output = wait_for(lambda: "another environment" in (result := check(arm.task()))[1] and result)
    assert status == 1
    assert "already commanded by another environment" in output
    assert "'arm' is slower than dt" in output


def test_check_starts_a_simulated_robot_and_follows_its_clock(capsys):
    assert main(["check", "dxl_reacher", "--use-sim-time", "--seconds=0.3", "--set=connect_timeout=60"]) == 0
    assert re.search(r"clock +/sim_\w+/clock", capsys.readouterr().out)
