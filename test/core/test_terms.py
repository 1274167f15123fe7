"""Values, signals, the observation, plain action terms, ends, progress and `reset.to`."""

import math

import numpy as np
import pytest
from arms import ARRAY, SIX, arm_loop
from hand_backend import hand_loop

import rtrl_ros
from rtrl_ros import ConfigError, RobotFault
from rtrl_ros.config import load_config
from rtrl_ros.core.task import number_names
from rtrl_ros.core.terms.scope import Scope
from rtrl_ros.env.build import build_task, checked_layouts

HALF = math.sqrt(0.5)
TASK = {
    "dt": 0.1,
    "urdf": SIX[0],
    "sensors": {
        "arm": {
            "topic": "joints",
            "type": "sensor_msgs/JointState",
            "joints": ["j4", "j5"],
            "fields": ["position", "velocity"],
        },
        "cube": {"topic": "cube", "type": "geometry_msgs/PoseStamped", "fields": "pose"},
        "force": {"topic": "force", "type": ARRAY, "shape": 2},
    },
    "actuators": {
        "arm": {"topic": "arm", "type": ARRAY, "low": [-1, -2], "high": [1, 4], "stop": "keep"},
        "hand": {"topic": "hand", "type": ARRAY, "low": 0, "high": 0.04, "stop": "keep"},
    },
}
ROWS = {"arm": [3, 3.1, 5, 6], "cube": [1, 2, 3, 0, 0, HALF, HALF], "force": [3, -4]}


class Product(rtrl_ros.Signal):
    def __init__(self, times=1):
        self.times = times

    def compute(self, value):
        return self.times * value.prod()


class Nudge(rtrl_ros.ActionTerm):
    low, high = [-1], [1]

    def command(self, action, sensors):
        return sensors.applied[2] + 0.01 * action

    def action_for(self, command, sensors):
        return (command - sensors.applied[2]) / 0.01


class Equal(rtrl_ros.End):
    def holds(self, value):
        return value[0] == value[1]


def begun(**keys):
    loop, robot = hand_loop(TASK, rows=ROWS, **keys)
    return loop, robot, loop.reset(0, {})[0]


def between_steps(robot, *samples):
    """In the next step these samples arrive, 1 ms apart and each by itself, before the usual ones."""

    def move(robot):
        for index, sample in enumerate(samples):
            for name, row in sample.items():
                robot.buffers[name].write(tuple(map(float, row)), robot.time_ns - (90 - index) * 10**6)
        robot.move = lambda robot: None

    robot.move = move


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("force", [3, -4]),
        ("arm.velocity", [5, 6]),
        ("arm.velocity.j5", [6]),
        ("arm[1:3]", [3.1, 5]),
        ("arm.position[-1]", [3.1]),
        ("cube.pose.position", [1, 2, 3]),
        ("cube.position[1:]", [2, 3]),
        ("cube.pose.orientation.w", [HALF]),
        ("last_action", [0, 0, 0]),
    ],
)
def test_values(value, expected):
    assert begun(observation=[value])[2] == pytest.approx(expected)


SIGNALS = [
    ({"of": [1, 3, 4], "in": "cube.pose"}, [1, 0, 1]),
    ({"of": [1, 3], "in": "cube"}, [1, 0]),
    ({"of": "cube", "in": [0, 0, 1, 0, 0, 0, 0]}, [1, 2, 2, 0, 0, HALF, HALF]),
    ({"of": [1, 2, 3, 0, 0, 0, 2], "in": "cube"}, [0, 0, 0, 0, 0, -HALF, HALF]),
    ({"difference": ["arm.velocity", "force"]}, [2, 10]),
    ({"difference": ["arm.position", [-3, -3.1]]}, [6, 6.2 - math.tau]),  # only j5 is continuous
    ({"difference": ["force", 1]}, [2, -5]),
    ({"link": "link0", "joints": "force[0]"}, [0, 0, 0.2, 0, 0, math.sin(1.5), math.cos(1.5)]),
    ({"norm": "force"}, [5]),
    ({"min": "force"}, [-4]),
    ({"gravity": "cube.pose.orientation"}, [0, 0, -1]),
    ({"angle": ["cube", [0, 0, -HALF, -HALF]]}, [0]),
    ({"angle": ["cube.orientation", [0, 0, 0, -1]]}, [math.pi / 2]),
    ({"class": Product, "inputs": "force", "options": {"times": 2}}, [-24]),
]


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize(("signal", "expected"), SIGNALS)
def test_signals_of_one_sample_and_of_many(signal, expected, count):
    near = {"above": np.add(expected, 1e-6), "below": np.subtract(expected, 1e-6)}
    loop, robot, observation = begun(
        signals={"it": signal}, observation="it", ends={"off": {"value": "it", **near}}
    )
    assert observation == pytest.approx(expected, abs=1e-6)
    between_steps(robot, *[ROWS] * count)
    assert not loop.step([0, 0, 0]).terminated
    between_steps(
        robot, *[ROWS] * count, {"arm": [0] * 4, "cube": [0, 0, 0, 0.6, 0, 0, 0.8], "force": [1, 1]}
    )
    assert loop.step([0, 0, 0]).terminated


def test_gravity_is_seen_from_the_body_and_needs_no_task():
    config = load_config(TASK, signals={"down": {"gravity": "cube"}})
    scope = Scope(config, checked_layouts(config))
    value = scope.value("down")
    assert (value.source.sensors, value.source.needs_episode) == ({"cube"}, False)
    nose_down, rolled_right = (0, HALF, 0, HALF), (HALF, 0, 0, HALF)
    assert value.read(scope.rows({"cube": (0, 0, 0, *nose_down)})) == pytest.approx([1, 0, 0])
    assert value.read(scope.rows({"cube": (0, 0, 0, *rolled_right)})) == pytest.approx([0, -1, 0])


def test_a_random_signal_lasts_an_episode_and_follows_the_seed():
    goal = {"random": {"low": [0, 10], "high": [1, 11]}}
    loop, _, first = begun(signals={"a": goal, "b": goal}, observation=["a", "b"])
    assert (loop.step([0, 0, 0]).observation == first).all() and (np.floor(first) == [0, 10, 0, 10]).all()
    assert (
        first[0] != first[2]
        and (loop.reset(1, {})[0] != first).all()
        and (loop.reset(0, {})[0] == first).all()
    )


def test_the_observation_is_scaled_windowed_and_named():
    sensors = TASK["sensors"] | {"force": TASK["sensors"]["force"] | {"window": 2}}
    terms = [{"value": "force", "offset": [1, 0], "scale": 2}, "arm.position", "gap.z", "last_action.hand"]
    loop, robot, _ = begun(
        sensors=sensors, observation=terms, signals={"gap": {"of": [0, 0, 0], "in": "cube"}}
    )
    robot.rows["force"] = [7, 8]
    assert loop.step([0, 0, 1]).observation == pytest.approx([4, -8, 12, 16, 3, 3.1, -3, 0.04])
    assert number_names(loop.task) == {
        "observation": [
            *("force.data[0]@-1", "force.data[1]@-1", "force.data[0]", "force.data[1]"),
            *("arm.position.j4", "arm.position.j5", "gap.z", "last_action.hand"),
        ],
        "action": ["arm[0]", "arm[1]", "hand"],
        "signals": {"gap": ["gap.x", "gap.y", "gap.z"]},
    }


def test_a_wide_sensor_is_observed_and_watched_beside_small_values():
    wide = np.arange(40.0)
    keys = {
        "sensors": TASK["sensors"] | {"wide": {"topic": "wide", "type": ARRAY, "shape": 40}},
        "signals": {
            "low": {"min": "wide[5:]"},
            "size": {"norm": "wide"},
            "less": {"difference": ["wide", 1]},
        },
        "observation": ["low", {"value": "wide[2:]", "offset": 1, "scale": 2}, "size", "force[1]", "less"],
    }
    for value in "wide", "wide[30:32]", "low", "less":
        for outlier in -500, 500:
            ends = {"out": {"value": value, "below": -99, "above": 99}}
            loop, robot = hand_loop(TASK, rows=ROWS | {"wide": wide}, ends=ends, **keys)
            loop.reset(0, {})
            result = loop.step([0, 0, 0])
            expected = np.hstack([5, (wide[2:] - 1) * 2, np.linalg.norm(wide), -4, wide - 1])
            assert result.observation == pytest.approx(expected) and not result.terminated
            between_steps(robot, {"wide": np.where(wide == 31, outlier, wide)})
            assert loop.step([0, 0, 0]).terminated is (value != "low" or outlier < 0)


def test_action_terms_have_their_own_order_space_and_way_back():
    terms = {
        "grip": {"actuator": "hand", "offset": 0.02, "scale": -0.02},
        "arm": {"actuator": "arm", "scale": [1, 2]},
    }
    loop, robot, _ = begun(action=terms, observation="last_action")
    space = loop.task.action_space
    assert (space.low.tolist(), space.high.tolist()) == ([-1, -1, -1], [1, 1, 2])
    assert loop.step([1, 0.5, 9]).observation.tolist() == [1, 0.5, 2] and robot.sent == [[0.5, 4, 0]]
    robot.person = [0.25, 1, 0.04]
    result = loop.step([0, 0, 0])
    assert result.info["applied_action"].tolist() == result.observation.tolist() == [-1, 0.25, 0.5]
    assert not loop.reset(0, {})[0].any()


def test_an_own_action_term_and_an_actuator_with_none():
    loop, robot, _ = begun(action={"grip": {"class": Nudge, "actuator": "hand"}})
    assert [loop.step([action]).info["applied_action"][0] for action in (5, 0.5)] == pytest.approx([1, 0.5])
    assert robot.sent[-1] == pytest.approx([math.nan, math.nan, 0.015], nan_ok=True)


def test_an_end_sees_a_sample_between_steps_and_names_the_cause():
    ends = {"won": {"value": "cube.position[2]", "above": 5, "success": True, "reward": 2}}
    loop, robot, _ = begun(ends=ends | {"hit": {"value": "force", "below": -9, "above": 9, "reward": -1}})
    assert loop.step([0, 0, 0]).info["is_success"] is False
    for sample, outcome in (({"force": [0, -10]}, (-1, "hit", False)), ({"cube": [6] * 7}, (2, "won", True))):
        between_steps(robot, sample)
        _, reward, terminated, truncated, info = loop.step([0, 0, 0])
        assert (reward, info["cause"], info["is_success"]) == outcome and terminated and not truncated
        assert robot.steps[-1].cause == outcome[1]
        loop.reset(0, {})
    assert "is_success" not in begun()[0].step([0, 0, 0]).info


def test_for_needs_an_unbroken_stretch_within_one_episode():
    loop, robot, _ = begun(ends={"held": {"value": "force[0]", "above": 0, "for": 0.3}})
    assert not any(loop.step([0, 0, 0]).terminated for _ in range(3))
    between_steps(robot, {"force": [0, 0]})
    for _ in range(2):
        assert not any(loop.step([0, 0, 0]).terminated or loop.sense().terminated for _ in range(3))
        assert loop.step([0, 0, 0]).terminated
        loop.reset(0, {})


@pytest.mark.parametrize(("order", "fires"), [((0, 1, 2, 3), False), ((0, 2, 1, 3), True)])
def test_the_samples_of_two_sensors_are_paired_by_their_times(order, fires):
    signals = {"gap": {"difference": ["force[0]", "cube[0]"]}}
    loop, robot, _ = begun(signals=signals, ends={"apart": {"value": "gap", "above": 15}})
    samples = [{"force": [10, 0]}, {"force": ROWS["force"]}, {"cube": [-10] * 7}, {"cube": ROWS["cube"]}]
    between_steps(robot, *(samples[index] for index in order))
    assert loop.step([0, 0, 0]).terminated is fires


def test_an_own_end_stops_the_robot_while_the_agent_is_busy():
    loop, robot, _ = begun(ends={"equal": {"class": Equal, "value": "force"}})
    loop.act([0, 0, 0])
    loop.watch()
    assert not robot.stops
    robot.sample(force=[1, 1])
    loop.watch()
    assert robot.stops == 1 and loop.sense_wait().info["cause"] == "equal"


def test_progress_is_the_fall_since_the_last_step():
    loop, robot, _ = begun(
        signals={"size": {"norm": "force"}}, reward={"nearer": {"progress": "size", "weight": 2}}
    )
    robot.sample(force=[0, 1])
    assert [loop.sense().reward, loop.step([0, 0, 0]).reward, loop.step([0, 0, 0]).reward] == [8, 8, 0]
    robot.rows["force"] = [0, 9]
    loop.reset(0, {})
    assert loop.step([0, 0, 0]).reward == 0


@pytest.mark.parametrize(("signal", "expected"), SIGNALS)
def test_a_reward_from_any_signal_is_one_plain_number(signal, expected):
    loop, robot, _ = begun(signals={"it": signal}, reward={"it": {"value": "it"}})
    assert type(loop.step([0, 0, 0]).reward) is float
    assert robot.steps[-1].reward == pytest.approx(sum(expected), abs=1e-6)


class Mixed(rtrl_ros.Task):
    def evaluate(self, sensors):
        return sensors["seen"].position[0], False

    def actuate(self, action, sensors):
        return super().actuate(-action, sensors)


def test_a_task_sees_signals_and_replaces_single_parts():
    keys = {
        "signals": {"seen": {"of": "cube", "in": [0] * 7}},
        "action": {"arm": {"actuator": "arm", "scale": 0.5}},
    }
    loop, robot, _ = begun(task=Mixed, ends={"far": {"value": "seen[2]", "above": 2, "reward": 5}}, **keys)
    assert loop.step([1, 1])[1:3] == (6, True) and robot.sent[0][:2] == [-0.5, -0.5]


@pytest.mark.parametrize("velocity", [False, True])
def test_a_reset_drives_along_a_straight_line_and_then_rests(velocity):
    way = np.array([1, 0.5, -0.25, 0, 0, 0])
    loop, robot = arm_loop(velocity=velocity, follows=0.7, overrides={"reset": {"to": {"arm": SIX[1] + way}}})
    loop.reset(0, {})
    assert robot.rows["arm"] == pytest.approx(SIX[1] + way, abs=5e-3)
    moves = np.array(robot.sent) - (0 if velocity else SIX[1])
    assert np.abs(moves - moves[:, :1] * way).max() < 1e-9
    assert np.abs(moves if velocity else np.diff(moves, axis=0)).max() <= (1 if velocity else 0.2) + 1e-9


@pytest.mark.parametrize("velocity", [False, True])
def test_a_reset_begins_where_the_robot_is_and_keeps_to_its_speed(velocity):
    loop, robot = arm_loop(velocity=velocity, overrides={"reset": {"to": {"arm": SIX[1]}, "speed": 0.5}})
    loop.reset(0, {})
    robot.rows["arm"] = moved = np.add(SIX[1], 0.4)
    robot.sent.clear()
    loop.reset(0, {})
    speeds = robot.sent if velocity else np.diff([moved, *robot.sent], axis=0) / loop.task.config.dt
    assert np.abs(speeds).max() == pytest.approx(0.5)


def test_a_reset_passes_its_places_in_turn_and_takes_one_step_if_it_is_there():
    _, robot, _ = begun(reset={"to": [{"hand": 0.04}, {"arm": [1, 2]}]})
    assert np.isnan(robot.sent[0][0]) and robot.sent[0][2] == 0.04 and robot.sent[-1] == [1, 2, 0.04]
    loop, robot = arm_loop(overrides={"reset": {"to": {"arm": SIX[1]}}})
    loop.reset(0, {})
    assert len(robot.sent) == 1


def test_a_blocked_reset_names_the_joint():
    loop, robot = arm_loop(follows=0, overrides={"reset": {"to": {"arm": [0.5, *SIX[1][1:]]}, "timeout": 2}})
    with pytest.raises(RobotFault, match=r"after 2 s.* arm.j0 is 0.5 from"):
        loop.reset(0, {})
    assert robot.stops == 1


HEAD = """dt: 0.1
urdf: arm.urdf
sensors: {arm: {topic: joints, type: sensor_msgs/JointState, joints: [j0, j1, j2]}}
actuators: {arm: {topic: arm, type: std_msgs/Float64MultiArray, low: [0, 0], high: [1, 1], stop: keep}}
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "signals: {a: {link: toool, joints: arm}}",
            "signals.a.link: .*no link 'toool'. Did you mean 'tool'",
        ),
        ("signals: {a: {link: tool, joints: arm.position}}", "moved by joint 'j3'"),
        ("signals: {a: {link: tool}}", "signals.a.joints: link needs this key too"),
        ("signals: {a: {norm: b}, b: {min: c}, c: {norm: a}}", "cycle: a → b → c → a"),
        ("signals: {a: {norm: arm.positon}}", "Did you mean 'arm.position'"),
        ("signals: {gap: {norm: arm}, b: {norm: gaps}}", "Did you mean 'gap'"),
        ("signals: {arm: {norm: arm}}", "name is taken"),
        ("signals: {a: {gravity: arm.position}}", "quaternion.*has 3 numbers"),
        ("signals: {a: {of: arm.position, in: [0, 0, 0, 0, 0, 0, 1]}}", "holds arm.position.j0"),
        ("signals: {a: {difference: [arm, [1, 2]]}}", "arm has 3 numbers, but .* has 2"),
        ("signals: {a: {of: arm, inn: arm}}", "Did you mean 'in'"),
        ("signals: {a: math:pi}", "no subclass of rtrl_ros.Signal"),
        ("observation: ['arm[3]']", "observation.0: .*out of range"),
        ("observation: [arm[0]]", "needs quotes"),
        ("observation: [{value: arm, scale: [1, 2]}]", "scale: has 2 values, but arm has 3"),
        ("observation: [{value: 'arm[1:]', scale: [1,5]}]", "'1,5' is ambiguous"),
        ("signals: {a: {link: base, joints: arm}}", "no joint moves 'base'"),
        ("action: {a: {actuator: amr}}", "Did you mean 'arm'"),
        ("action: {a: {actuator: arm}, b: {actuator: arm}}", "action.b.actuator: another term"),
        ("action: {a: {actuator: arm, scale: 0}}", "must not be 0"),
        ("action: {a: {actuator: arm, cartesian: arm, step: {jaw: 1}}}", "Did you mean 'yaw'"),
        ("action: {a: {actuator: arm, cartesian: arm, step: {x: 1}}}", "needs a pose"),
        ("action: {a: {actuator: arm, class: rtrl_ros:ActionTerm}}", "needs the method `command`"),
        ("ends: {a: {value: arm}}", "needs above, below or both"),
        ("ends: {a: {value: arm, above: 1, below: 2}}", "would always fire"),
        ("ends: {success: {value: arm, above: 1}}", "needs success: true"),
        ("reward: {a: {progress: arm}}", "needs one number"),
        ("reset: {to: {arm: [0, 2]}}", "reset.to.arm: 2 is outside the limits"),
        ("reset: {to: {arm: [0, 0, 0]}}", "has 3 values"),
    ],
)
def test_a_mistake_is_told_with_its_line(text, message, tmp_path):
    (tmp_path / "arm.urdf").write_text(SIX[0])
    (tmp_path / "task.yaml").write_text(HEAD + text)
    with pytest.raises(ConfigError, match=f"line 5: .*{message}"):
        build_task(load_config(tmp_path / "task.yaml"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</robot>", "", "no well-formed XML"),
        ('parent link="link1"', 'parent link="lnk1"', "joint 'j2'.*Did you mean 'link1'"),
        ('xyz="0 0 0.4"', 'xyz="0 0 0,4"', "joint 'j2'.*needs 3 numbers"),
        ('parent link="base"', 'parent link="tool"', "form a loop"),
        ("</robot>", '<link name="loose"/></robot>', "one root link"),
        ("</robot>", '<x:include xmlns:x="http://www.ros.org/wiki/xacro"/></robot>', "xacro"),
        ("<robot", '<!DOCTYPE a [<!ENTITY b "c">]><robot', "no entities"),
    ],
)
def test_a_broken_urdf_is_refused(old, new, message):
    with pytest.raises(ConfigError, match=message):
        arm_loop((SIX[0].replace(old, new), SIX[1]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_urdf_travels_with_the_task(encoding, tmp_path):
    (tmp_path / "task.yaml").write_text(HEAD + "ends: {a: {value: arm, above: 1, for: 2}}")
    with pytest.raises(ConfigError, match="line 2: urdf: there is no file"):
        load_config(tmp_path / "task.yaml")
    (tmp_path / "arm.urdf").write_text('<?xml version="1.0" encoding="UTF-8"?>' + SIX[0], encoding)
    plain = load_config(tmp_path / "task.yaml").as_plain()
    (tmp_path / "arm.urdf").unlink()
    config = load_config(load_config(plain))
    assert config.continuous_joints == {"j5"} and config.ends["a"].duration == 2
