"""The simulated drivers, and the controllers' mathematics, with no node and no clock."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from math import cos, inf, nan, pi, sin
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import mujoco
import numpy as np
import pytest
from geometry_msgs.msg import Twist, Vector3
from rclpy.serialization import deserialize_message
from std_msgs.msg import Float64MultiArray

from rtrl_ros import ConfigError
from rtrl_ros.config import load_config
from rtrl_ros.registry import BUNDLED
from rtrl_ros.robots import pendulum
from rtrl_ros.robots.pendulum.controller import Regulator
from rtrl_ros.robots.pendulum.simulator import Pendulum
from rtrl_ros.robots.ros2_control import joint_state_broadcaster
from rtrl_ros.robots.simulator import make_simulator
from rtrl_ros.robots.ur5.kinematics import fingertip
from rtrl_ros.robots.ur5.workspace import Workspace
from rtrl_ros.robots.view import View
from rtrl_ros.ros.codec import interface_class, make_decoder, make_encoder, serialize

MS = 1_000_000
ARM_COMMANDS = "forward_velocity_controller/commands"


def simulator(name, seed=0):
    return make_simulator(load_config(name), seed)


def floats(*values):
    return serialize(Float64MultiArray(data=values))


def twist(forward, turn=0.0):
    return serialize(Twist(linear=Vector3(x=forward), angular=Vector3(z=turn)))


def run(robot, duration_ms):
    """The last message on each topic, as rclpy reads it."""
    payloads = {topic: payload for _, topic, payload in robot.advance(robot.time_ns + duration_ms * MS)}
    return {
        output.topic: deserialize_message(payloads[output.topic], interface_class(output.type))
        for output in robot.outputs
        if output.topic in payloads
    }


@pytest.mark.parametrize("name", BUNDLED.values())
def test_a_simulator_serves_its_task_file_at_steady_rates(name):
    config = load_config(name)
    with closing(make_simulator(config)) as robot:
        messages = robot.advance(200 * MS)
    outputs = {output.topic: output for output in robot.outputs}
    assert [time_ns for time_ns, *_ in messages] == sorted(time_ns for time_ns, *_ in messages)
    for key, sensor in config.sensors.items():
        times, payloads = zip(
            *((t, data) for t, topic, data in messages if topic == sensor.topic), strict=True
        )
        assert outputs[sensor.topic].type == sensor.type
        assert {b - a for a, b in pairwise(times)} == {outputs[sensor.topic].period_ns}
        decoder = make_decoder(config, key)
        assert np.shape(decoder.decode(payloads[-1])) == decoder.layout.shape
    assert {(a.topic, a.type) for a in config.actuators.values()} == {(i.topic, i.type) for i in robot.inputs}
    assert {required.topic for required in config.require} <= {topic for _, topic, _ in messages}


@pytest.mark.parametrize("name", ["double_pendulum", "dxl_reacher", "ur_reacher6", "create_docker"])
def test_a_restart_with_the_same_seed_repeats_every_byte(name):
    robot = simulator(name)
    ((key, actuator),) = robot.config.actuators.items()

    def episode():
        robot.restart(7)
        start_ns = robot.time_ns
        robot.advance(start_ns + 20 * MS)
        robot.receive(actuator.topic, make_encoder(robot.config, key).encode(actuator.high, 0))
        return [message[1:] for message in robot.advance(start_ns + 3337 * MS, stamp_offset_ns=-start_ns)]

    assert episode() == episode()


def test_a_simulator_that_is_not_one_is_refused():
    with pytest.raises(ConfigError, match="no subclass"):
        make_simulator(load_config("dxl_reacher", simulator="pathlib:Path"))


@pytest.mark.parametrize(
    "bad", [floats(nan, 0, 0, 0, 0, 0), floats(*[inf] * 6), floats(0), floats(), b"\0\1"]
)
def test_a_velocity_holds_for_ever_and_outlasts_a_bad_command(bad):
    arm = simulator("ur_reacher6")
    arm.receive(ARM_COMMANDS, floats(0.1, 0.2, 0.3, -0.1, -0.2, -0.3))
    arm.receive(ARM_COMMANDS, bad)
    state = run(arm, 3000)["joint_states"]
    assert state.name[:3] == ["elbow_joint", "shoulder_lift_joint", "shoulder_pan_joint"]
    assert list(state.velocity) == pytest.approx([0.3, 0.2, 0.1, -0.1, -0.2, -0.3], abs=0.003)


def test_an_arm_at_rest_does_not_sag():
    arm = simulator("ur_reacher2")
    run(arm, 20_000)
    assert arm.data.qpos == pytest.approx(arm.config.params["home"], abs=1e-6)


def test_the_fingertip_follows_the_published_parameters_and_the_model():
    lengths, offsets = (0, -0.425, -0.39225, 0, 0, 0), (0.089159, 0, 0, 0.10915, 0.09465, 0.0823)
    twists = (pi / 2, 0, 0, pi / 2, -pi / 2, 0)
    arm = simulator("ur_reacher6")
    for angles in np.random.default_rng(0).uniform(-pi, pi, (20, 6)):
        frame = np.diag([-1.0, -1, 1, 1])  # base_link is the controller's base, turned by half a turn
        for q, a, d, alpha in zip(angles, lengths, offsets, twists, strict=True):
            joint = [[cos(q), -sin(q), 0, 0], [sin(q), cos(q), 0, 0], [0, 0, 1, d], [0, 0, 0, 1]]
            link = [
                [1, 0, 0, a],
                [0, cos(alpha), -sin(alpha), 0],
                [0, sin(alpha), cos(alpha), 0],
                [0, 0, 0, 1],
            ]
            frame = frame @ joint @ link
        arm.data.qpos[:] = angles
        mujoco.mj_kinematics(arm.model, arm.data)
        assert fingertip(angles) == pytest.approx(frame[:3, 3])
        assert fingertip(angles) == pytest.approx(arm.data.site("fingertip").xpos)


@pytest.mark.parametrize("name", ["ur_reacher2", "ur_reacher6"])
def test_the_way_home_never_leads_farther_out_of_bounds(name):
    workspace, rng = Workspace(load_config(name)), np.random.default_rng(0)

    def excess(angles):
        values = np.array([*fingertip(angles), *angles])
        beyond = np.maximum(workspace.low - values, values - workspace.high)
        return np.maximum(beyond, 0) / (workspace.high - workspace.low)

    poses = rng.uniform(workspace.low[3:], workspace.high[3:], (5000, 6))
    starts = [
        pose for pose in poses if workspace.contains(pose, -0.03) and not workspace.contains(pose, 0.01)
    ]
    assert len(starts) > 25
    for angles in starts[:25]:
        least = excess(angles)
        for _ in range(500):
            angles = angles + 0.04 * workspace.velocity_towards(workspace.home, angles, np.arange(6))
            assert (excess(angles) <= least + 0.005).all()
            least = np.minimum(least, excess(angles))
            if abs(angles - workspace.home).max() < 0.005:
                break
        assert angles == pytest.approx(workspace.home, abs=0.005)


def test_a_home_outside_the_box_is_refused():
    with pytest.raises(ConfigError, match="home"):
        Workspace(load_config("ur_reacher2", params={"home": [0] * 6, "joints": [1], "axes": [1]}))


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("DxlReacher-v0", {"target_range": 1}, "needs 'free_range'"),
        ("DxlReacher-v0", {"target_range": "wide", "free_range": 1}, "params.target_range"),
        ("URReacher2-v0", {"home": [0] * 5, "joints": [1], "axes": [1]}, "params.home.*6 items"),
        ("URReacher2-v0", {"home": [0] * 6, "joints": [1, 6], "axes": [1]}, "params.joints.1"),
    ],
)
def test_a_wrong_parameter_is_named(name, params, message):
    with pytest.raises(ConfigError, match=message):
        gymnasium.make(f"rtrl_ros/{name}", params=params)


@pytest.mark.parametrize("period_ns", [0, 0.01, 10])
def test_a_period_in_the_wrong_unit_is_refused(period_ns):
    class Odd(Pendulum):
        def connect(self):
            self.outputs = [joint_state_broadcaster("states", ["slider"], period_ns, lambda: (0, 0, 0))]

    with pytest.raises(ConfigError, match=r"Odd publishes states every .* step of 1000000 ns"):
        Odd(load_config("double_pendulum"))


def test_the_create_stops_when_commands_cease():
    robot = simulator("create_mover")
    robot.data.qpos[:] = 0
    robot.receive("cmd_vel", twist(0.1, 0.5))
    velocity = run(robot, 195)["odom"].twist.twist
    assert (velocity.linear.x, velocity.angular.z) == pytest.approx((0.1, 0.5), rel=0.02)
    velocity = run(robot, 300)["odom"].twist.twist
    assert (velocity.linear.x, velocity.angular.z) == pytest.approx((0, 0), abs=1e-3)


@pytest.mark.parametrize(
    ("pose", "switches", "character", "charging"),
    [
        ((0.3, 0, 0), [1, 1], 173, True),
        ((0.3, 0.06, 0), [1, 1], 165, False),
        ((0, 0.25, 0.7), [1, 0], 0, False),
        ((0, -0.25, -0.7), [0, 1], 0, False),
    ],
)
def test_the_create_feels_what_it_drives_into(pose, switches, character, charging):
    robot = simulator("create_docker")
    robot.data.qpos[:] = pose
    before = run(robot, 15)["bumper"].data
    for _ in range(12):
        robot.receive("cmd_vel", twist(0.15))
        last = run(robot, 150)
    assert list(before[:2]) == [0, 0] and max(before[2:]) < 300
    assert list(last["bumper"].data[:2]) == switches and 1000 < max(last["bumper"].data[2:]) <= 4095
    assert last["ir_omni"].data == character
    assert (last["battery/current"].data > 0) == charging


def test_the_pendulum_moves_as_gymnasiums_does():
    ours = simulator("double_pendulum")
    model_file = Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_double_pendulum.xml"
    model = mujoco.MjModel.from_xml_path(str(model_file))
    theirs = mujoco.MjData(model)
    theirs.qpos, theirs.qvel, theirs.ctrl = ours.data.qpos, ours.data.qvel, 0.1
    mujoco.mj_step(model, theirs, round(0.2 / model.opt.timestep))
    ours.receive("cart/commands", floats(0.1))
    run(ours, 200)
    assert ours.data.qpos == pytest.approx(theirs.qpos, abs=0.005)


@pytest.mark.parametrize("dt_ms", [10, 20])
def test_the_regulator_bears_a_late_start_and_late_steps(dt_ms):
    config = load_config("double_pendulum", dt=dt_ms / 1000)
    regulator, robot = (
        Regulator(SimpleNamespace(unwrapped=SimpleNamespace(config=config))),
        make_simulator(config, 0),
    )
    position, velocity = robot.data.qpos, robot.data.qvel
    for _ in range(15):
        robot.call("stand_up")
        robot.advance(robot.time_ns + 30 * MS)
        for step in range(200):
            action = regulator(
                np.r_[position[0], np.sin(position[1:]), np.cos(position[1:]), velocity, 0, 0, 0]
            )
            robot.advance(robot.time_ns + (2 + 20 * (step % 5 == 0)) * MS)
            robot.receive("cart/commands", floats(*action))
            robot.advance(robot.time_ns + (dt_ms - 2) * MS)
        assert abs(position[1:]).max() < 0.05 and abs(position[0]) < 0.5


def test_any_thread_may_use_a_view():
    with closing(View(pendulum.MODEL, width=64, height=48)) as view, ThreadPoolExecutor() as other:
        upright = view.render([0, 0, 0])
        assert (other.submit(view.render, [0, 0, 0]).result() == upright).all()
        assert (view.render([0, 1, 0]) != upright).any()


def test_a_view_that_is_left_open_ends_quietly():
    code = "from rtrl_ros.robots import pendulum, view; v = view.View(pendulum.MODEL); v.render([0, 0, 0])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""


def test_with_no_opengl_the_error_says_what_to_install():
    code = "from rtrl_ros.robots import pendulum, view; view.View(pendulum.MODEL)"
    no_driver = {**os.environ, "PYOPENGL_PLATFORM": "egl", "__EGL_VENDOR_LIBRARY_FILENAMES": ""}
    no_driver.pop("MUJOCO_GL", None)
    result = subprocess.run([sys.executable, "-c", code], env=no_driver, capture_output=True, text=True)
    assert "OSError: cannot render with egl" in result.stderr and "apt install" in result.stderr


def test_tasks_need_no_mujoco_until_they_render():
    modules = {task.partition(":")[0] for name in BUNDLED.values() if (task := load_config(name).task)}
    code = f"import sys, {', '.join(modules)}; sys.exit('mujoco' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
