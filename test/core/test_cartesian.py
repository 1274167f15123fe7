"""Cartesian actions, for each kind of driver, and the kinematics under them."""

import mujoco
import numpy as np
import pytest
from arms import ARRAY, FIVE, SIX, STEP, arm_loop, arm_task, urdf
from hand_backend import hand_loop

from rtrl_ros import ConfigError
from rtrl_ros.config.urdf import parse_urdf
from rtrl_ros.core.terms.geometry import displaced, displacement
from rtrl_ros.core.terms.kinematics import Chain

REST = [0, 0, 0, 0]
drivers = pytest.mark.parametrize("velocity", [False, True], ids=["positions", "velocities"])


def run(loop, *phases):
    """The tool's pose after each step. A phase is an action and its number of steps."""
    return np.array([loop.step(action).observation for action, count in phases for _ in range(count)], float)


def test_kinematics_agree_with_mujoco():
    kinds = ["revolute", "prismatic", "fixed", "continuous", "revolute", "fixed"]
    rng = np.random.default_rng(0)

    def triple():
        return " ".join(map(str, rng.uniform(-1, 1, 3)))

    text = urdf(*[(kind, f'{triple()}" rpy="{triple()}', triple(), 3) for kind in kinds])
    mass = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>'
    solid = text.replace('<visual><geometry><mesh filename="no.stl"/></geometry></visual>', mass)
    model = mujoco.MjModel.from_xml_string(
        solid.replace("\n", '<mujoco><compiler fusestatic="false"/></mujoco>', 1)
    )
    data, chain = mujoco.MjData(model), Chain(parse_urdf(text), "tool")
    samples = rng.uniform(-3, 3, (10, 4))
    for positions, batched in zip(samples, chain.poses(samples.T).T, strict=True):
        data.qpos[:], jacobian, tool = positions, np.zeros((6, 4)), data.body("tool")
        mujoco.mj_forward(model, data)
        mujoco.mj_jacBody(model, data, jacobian[:3], jacobian[3:], tool.id)
        pose = chain.pose(positions.tolist())
        assert displacement(pose, [*tool.xpos, *np.roll(tool.xquat, -1)]) == pytest.approx([0] * 6, abs=1e-9)
        assert batched == pytest.approx(pose)
        assert chain.jacobian(positions.tolist()) == pytest.approx(jacobian, abs=1e-9)


@drivers
@pytest.mark.parametrize("follows", [1.0, 0.5])
@pytest.mark.parametrize("axis", range(4), ids=list(STEP))
def test_five_steps_go_five_steps_far_and_nowhere_else(velocity, follows, axis):
    loop, _ = arm_loop(velocity=velocity, follows=follows)
    start = loop.reset(0, {})[0].tolist()
    moved = displacement(start, run(loop, (np.eye(4)[axis], 5), (REST, 10))[-1].tolist())
    expected = np.insert(5 * np.eye(4)[axis] * list(STEP.values()), 3, [0, 0])
    assert moved == pytest.approx(expected, abs=2e-3 if velocity else 2e-4)


@drivers
@pytest.mark.parametrize("axis", range(3))
def test_five_joints_keep_the_position_and_give_way_in_orientation(velocity, axis):
    loop, _ = arm_loop(FIVE, velocity, step={"x": 0.01, "y": 0.01, "z": 0.01})
    start = loop.reset(0, {})[0].tolist()
    way = np.eye(3)[axis]
    assert run(loop, (way, 5), ([0, 0, 0], 20))[-1, :3] - start[:3] == pytest.approx(0.05 * way, abs=1e-3)
    back = run(loop, (-way, 5), ([0, 0, 0], 20))[-1]
    assert displacement(start, back.tolist()) == pytest.approx([0] * 6, abs=5e-3)


@drivers
@pytest.mark.parametrize("arm", [SIX, FIVE], ids=["six", "five"])
def test_the_box_holds_under_any_actions(velocity, arm):
    centre = arm_loop(arm)[0].reset(0, {})[0][:3]
    loop, _ = arm_loop(arm, velocity, 0.7, box={"low": centre - 0.03, "high": centre + 0.03})
    loop.reset(0, {})
    poses = run(loop, *[(action, 8) for action in np.random.default_rng(0).uniform(-2, 2, (25, 4))])
    assert 0.029 < np.abs(poses[:, :3] - centre).max() < 0.031


def test_a_tool_outside_its_box_comes_back_a_step_at_a_time():
    loop, _ = arm_loop(box={"low": [0, -1, 0.4], "high": [1, 1, 1]})
    heights = [loop.reset(0, {})[0][2], *run(loop, (REST, 20))[:, 2]]
    assert (
        heights[0] < 0.39 and heights[-1] == pytest.approx(0.4, abs=1e-4) and np.diff(heights).max() < 0.0101
    )


@drivers
@pytest.mark.parametrize("way", [[1, 0, 0, 0], [0, 0, 1, 0], [-1, 0, 0, 0], [-1, 0.02, -1, 0]])
def test_at_the_edge_of_its_reach_the_arm_slows_and_never_leaps(velocity, way):
    loop, robot = arm_loop(velocity=velocity)
    loop.reset(0, {})
    poses, joints = zip(*[(loop.step(way).observation, robot.rows["arm"]) for _ in range(300)], strict=True)
    assert np.linalg.norm(np.diff(poses, axis=0)[:, :3], axis=1).max() < 0.012 * np.linalg.norm(way)
    assert np.abs(np.diff(joints, axis=0)).max() <= 0.2 + 1e-9
    assert (np.abs(joints).max(axis=0)[:5] <= np.array([3, 2, 2.5, 3, 2.5]) + 1e-3).all()
    assert abs(poses[-1][3:] @ poses[0][3:]) > np.cos(0.05 / 2)  # it does not tilt the tool to reach further
    assert np.abs(np.diff(joints[-10:], axis=0)).max() < 0.02


def test_a_blocked_tool_is_led_by_three_steps_at_most():
    loop, robot = arm_loop(follows=0.0)
    start = loop.reset(0, {})[0]
    run(loop, ([0, 0, -1, 0], 20))
    assert Chain(parse_urdf(SIX[0]), "tool").pose(robot.applied)[2] == pytest.approx(
        start[2] - 0.03, abs=1e-4
    )


def test_a_sagging_arm_does_not_sink():
    loop, robot = arm_loop()
    robot.move = lambda robot: robot.rows.update(arm=np.add(robot.applied, [0, 0.02, 0, 0, 0, 0]))
    loop.reset(0, {})
    heights = run(loop, (REST, 30))[:, 2]
    assert np.ptp(heights) < 1e-4


def test_after_a_pause_a_step_starts_where_the_arm_is():
    loop, robot = arm_loop()
    loop.reset(0, {})
    loop.step([1, 0, 0, 0])
    loop.pause()
    robot.sample(arm=(moved := [1, 0.5, 1.0, 0, 1.0, 0]))
    assert loop.step(REST).info["applied"] == pytest.approx(moved)


@drivers
def test_the_way_back_gives_the_action_of_the_agent_a_person_or_a_plain_bag(velocity):
    actions = np.random.default_rng(1).uniform(-0.2, 0.2, (10, 4))
    (loop, robot), (taken, person), (watcher, bag) = loops = [
        arm_loop(velocity=velocity, follows=0.7) for _ in range(3)
    ]
    for each, _ in loops:
        each.reset(0, {})
    for action in actions:
        label = loop.step(action).info["applied_action"]
        assert label == pytest.approx(action, abs=0.02)
        person.person = bag.person = robot.applied
        # The agent's own commands never reach this robot.
        person.send = lambda values: None
        assert taken.step(REST).info["applied_action"] == pytest.approx(label)
        assert watcher.follow().info["applied_action"] == pytest.approx(label)
    assert not bag.sent and bag.steps[-1].action == b""


def test_a_gripper_can_share_the_arms_actuator():
    task = arm_task(FIVE[0], ["jaw", "j4", "j3", "j2", "j1", "j0"], step={"z": 0.01})
    home = [0.5, *FIVE[1][::-1]]

    def follow(robot):
        robot.rows["arm"] = robot.applied

    for action, step, jaw in (
        (task["action"], [1], 0.5),
        ({"grip": {"actuator": "arm"}} | task["action"], [2, 1], 2),
    ):
        loop, robot = hand_loop(task, follow, {"arm": home}, action=action)
        start = loop.reset(0, {})[0]
        assert loop.step(step).observation[:3] - start[:3] == pytest.approx([0, 0, 0.01], abs=1e-4)
        assert robot.applied[0] == jaw


START = [0.3, 0.0, 0.5, np.sin(1.5), 0, 0, np.cos(1.5)]
DRIVERS = {
    "pose": {
        "type": "geometry_msgs/PoseStamped",
        "fields": "pose",
        "low": [-1] * 7,
        "high": [1] * 7,
        "stop": "keep",
    },
    "twist": {
        "type": "geometry_msgs/TwistStamped",
        "fields": ["angular.z", "linear"],
        "low": [-1] * 4,
        "high": [1] * 4,
    },
}


@pytest.mark.parametrize("kind", DRIVERS)
def test_a_driver_that_takes_a_pose_or_a_twist_needs_no_urdf(kind):
    def advance(robot):
        yaw, *shift = np.multiply(robot.applied[:4], 0.1)
        robot.rows["tool"] = (
            robot.applied if kind == "pose" else displaced(robot.rows["tool"], [*shift, 0, 0, yaw])
        )

    box = {"low": [0, -1, 0], "high": [1, 0.02, 1]}
    task = {
        "dt": 0.1,
        "sensors": {"tool": {"topic": "pose", "type": "geometry_msgs/PoseStamped", "fields": "pose"}},
        "actuators": {"arm": {"topic": "target", **DRIVERS[kind]}},
        "action": {"move": {"cartesian": "tool.pose", "actuator": "arm", "step": STEP, "box": box}},
    }
    loop, _ = hand_loop(task, advance, {"tool": START})
    loop.reset(0, {})
    assert loop.step([1, 0, -1, 1]).info["applied_action"] == pytest.approx([1, 0, -1, 1])
    end = run(loop, ([1, 1, -1, 1], 9))[-1]
    assert displacement(START, end.tolist()) == pytest.approx([0.1, 0.02, -0.1, 0, 0, 0.5], abs=2e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"topic": "effort_controller/commands", "stop": "zero"}, "seems to take efforts"),
        ({"low": [-1] * 4, "high": [1] * 4, "stop": "keep", "max_rate": None}, "needs `joints`.*j0, j1"),
        (
            {
                "type": "geometry_msgs/Twist",
                "fields": "linear",
                "low": [-1] * 3,
                "high": [1] * 3,
                "stop": "zero",
            },
            "angular.z",
        ),
    ],
)
def test_an_actuator_that_cannot_do_it_is_refused(change, message):
    task = arm_task(SIX[0], [f"j{index}" for index in range(6)])
    task["actuators"]["arm"] |= {"type": ARRAY, **change}
    with pytest.raises(ConfigError, match=message):
        hand_loop(task)
