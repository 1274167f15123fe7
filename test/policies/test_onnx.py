"""ONNX files as policies, and the tasks that they refuse."""

import copy
import math
import re
from pathlib import Path

import numpy as np
import pytest
from onnx_models import MJLAB, linear_model, write_model
from ruamel.yaml import YAML
from sensor_msgs.msg import Imu, JointState

from rtrl_ros import RealTimeEnv, RobotFault
from rtrl_ros.cli import main
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.policies.onnx.model import Model
from rtrl_ros.ros.controllers import FORWARD_TYPE, Controller
from rtrl_ros.tools.init.draft import draft_task
from rtrl_ros.tools.init.policy import PolicyDraft
from rtrl_ros.tools.init.scene import Command, Scene, Sensor

POSE = [0.1, -math.pi / 4]
JOINTS = {"topic": "joints", "type": "sensor_msgs/JointState", "fields": ["position", "velocity"]}
LEG = {
    "dt": 0.02,
    "sensors": {
        "leg": {**JOINTS, "joints": ["hip", "knee"]},
        "imu": {"topic": "imu", "type": "sensor_msgs/Imu", "fields": ["orientation", "angular_velocity"]},
        "wish": {
            "topic": "wish",
            "type": "geometry_msgs/Twist",
            "fields": ["linear.x", "linear.y", "angular.z"],
        },
    },
    "actuators": {
        "leg": {"topic": "go", "type": FORWARD_TYPE, "fields": ["data"], "joints": ["hip", "knee"]}
        | {"low": [-2, -2], "high": [2, 2], "stop": "keep"}
    },
    "signals": {"down": {"gravity": "imu.orientation"}},
    "observation": [
        "imu.angular_velocity",
        "down",
        {"value": "leg.position", "offset": POSE},
        {"value": "leg.velocity", "scale": 0.05},
        "last_action",
        "wish",
    ],
    "action": {"leg": {"actuator": "leg", "offset": POSE, "scale": [0.5, 0.25]}},
}
WEIGHTS = np.arange(30).reshape(15, 2) / 100


def leg(edit=lambda task: None):
    edit(task := copy.deepcopy(LEG))
    return RealTimeEnv(task)


def swap(items, a, b):
    items[a], items[b] = items[b], items[a]


MISTAKES = [
    (lambda it: it["action"]["leg"].update(joints=["knee", "hip"]), "action has the joints knee, hip"),
    (lambda it: it["sensors"]["leg"]["joints"].reverse(), "joint_pos has the joints knee, hip"),
    (
        lambda it: it["action"]["leg"].update(scale=0.5),
        "leg.knee has the scale 0.5, but the policy's is 0.25",
    ),
    (lambda it: it["observation"][3].update(scale=1), "leg.velocity.hip has the scale 1"),
    (lambda it: it["action"]["leg"].update(offset=0), "action, leg.hip has the offset 0, "),
    (lambda it: it["observation"][2].pop("offset"), "leg.position.hip has the offset 0, "),
    (lambda it: it.update(dt=0.04), "dt is 0.04, but the policy's is 0.02"),
    (lambda it: swap(it["observation"], 0, 1), "has down.* where the policy takes base_ang_vel"),
    (lambda it: swap(it["observation"], 2, 3), "has leg.velocity.hip where the policy takes joint_pos"),
    (lambda it: swap(it["observation"], 4, 5), "has wish.linear.x where the policy takes actions"),
    (lambda it: swap(it["observation"], 0, 5), "has wish.linear.x where the policy takes base_ang_vel"),
    (lambda it: it["observation"].pop(), "takes 15 numbers as 'obs', but the task observes 12"),
    (lambda it: it.pop("action"), "leg.hip has the scale 1"),
]


@pytest.mark.parametrize(("edit", "message"), MISTAKES)
def test_a_planted_mistake_is_refused(edit, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load_policy(linear_model(tmp_path / "p.onnx", WEIGHTS, **MJLAB, dt="0.02"), leg(edit))


@pytest.mark.parametrize(
    ("metadata", "unchecked"),
    [
        ({**MJLAB, "dt": "0.02"}, ""),
        (MJLAB, "yourself: dt\n"),
        ({**MJLAB, "joint_names": '["robot/hip", "robot/knee"]'}, "yourself: dt\n"),
        ({}, "order, the action's scale, the default pose, the observation's layout, dt\n"),
    ],
)
def test_a_task_that_fits_acts_and_hears_what_was_not_compared(metadata, unchecked, tmp_path, caplog):
    policy = load_policy(linear_model(tmp_path / "p.onnx", WEIGHTS, **metadata), leg())
    assert policy(np.ones(15, np.float32)) == pytest.approx(WEIGHTS.sum(0))
    assert caplog.text.endswith(unchecked) and bool(caplog.text) == bool(unchecked)


@pytest.mark.parametrize(
    ("memory", "next_memory"), [("h_in", "h_out"), ("h0", "hn"), ("state", "next_state")]
)
def test_memory_is_carried_through_an_episode_and_no_further(memory, next_memory, tmp_path, monkeypatch):
    monkeypatch.setattr("rtrl_ros.policies.onnx.policy._QUICK_S", math.inf)
    with RealTimeEnv("dxl_reacher", lockstep=True) as env:
        nodes = [("Add", [memory, "step"], next_memory), ("ReduceMax", [next_memory], "mu", {"axes": [2]})]
        inputs = {memory: [1, "batch", 4], "obs": ["batch", *env.observation_space.shape]}
        outputs = {next_memory: [1, "batch", 4], "mu": [1, "batch", 1]}
        file = write_model(tmp_path / "p.onnx", nodes, inputs, outputs, {"step": np.float32(0.125)})
        policy = load_policy(file, env)
        for _ in range(2):
            observation, _ = env.reset()
            assert [policy(observation).item() for _ in range(3)] == [0.125, 0.25, 0.375]
            env._runner._loop.warm_up()
            assert policy(observation).item() == 0.5


def test_a_chunk_is_played_a_step_at_a_time(tmp_path):
    with RealTimeEnv("dxl_reacher", lockstep=True) as env:
        shapes = {"obs": [1, *env.observation_space.shape]}, {"actions": [1, 40, 1]}
        chunk = np.arange(40, dtype=np.float32).reshape(1, 40, 1)
        file = write_model(tmp_path / "p.onnx", [("Identity", ["c"], "actions")], *shapes, {"c": chunk})
        policy = load_policy(file, env)
        assert [policy(env.observation_space.sample()).item() for _ in range(3)] == [0, 1, 2]


def test_a_camera_is_given_as_the_model_takes_it(tmp_path):
    env = RealTimeEnv("dxl_reacher_camera")
    ((name, camera),) = (it for it in env.observation_space.items() if len(it[1].shape) == 3)
    nodes = [
        ("ReduceMax", ["pixels"], "m", {"axes": [2, 3], "keepdims": 0}),
        ("MatMul", ["m", "w"], "actions"),
    ]
    shapes = {"pixels": [1, camera.shape[2], *camera.shape[:2]]}, {"actions": [1, 1]}
    second_channel = np.eye(camera.shape[2], dtype=np.float32)[:, 1:2]
    policy = load_policy(write_model(tmp_path / "p.onnx", nodes, *shapes, {"w": second_channel}), env)
    observation = env.observation_space.sample()
    observation[name][..., 1] = 51
    assert policy(observation) == pytest.approx([0.2])


def test_an_action_that_is_not_finite_is_a_fault(tmp_path):
    with pytest.raises(RobotFault, match="not finite"):
        load_policy(linear_model(tmp_path / "p.onnx", WEIGHTS * np.nan), leg())(np.ones(15, np.float32))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: None, "there is no policy"),
        (lambda file: file.write_bytes(b""), "no ONNX model"),
        (lambda file: file.write_bytes(linear_model(file, WEIGHTS).read_bytes()[:90]), "no ONNX model"),
        (lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        (lambda file: linear_model(file, np.ones((15, 3))), "shape (1, 3), but this task takes 2"),
        (lambda file: linear_model(file, WEIGHTS, action_scale="nan"), "action_scale needs finite"),
        (lambda file: linear_model(file, WEIGHTS, joint_names="a", default_joint_pos="1,2"), "damaged"),
        (lambda file: linear_model(file, WEIGHTS, rtrl_ros="{"), "damaged metadata"),
    ],
)
def test_a_broken_file_is_one_message(write, message, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("rtrl_ros.cli.run.interrupt_on_sigterm", lambda: None)
    YAML(typ="safe").dump(LEG, tmp_path / "leg.yaml")
    write(tmp_path / "p.onnx")
    assert main(["run", str(tmp_path / "leg.yaml"), "--policy", str(tmp_path / "p.onnx")]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("order", [["hip", "knee"], ["knee", "hip"]])
def test_a_draft_fits_its_policy_in_whatever_order_the_driver_has_the_joints(order, tmp_path, caplog):
    state = JointState(name=order, position=[0, 0], velocity=[0, 0])
    sensors = [
        Sensor("/joint_states", "sensor_msgs/msg/JointState", [state], 0.01, False),
        Sensor("/imu", "sensor_msgs/msg/Imu", [Imu()], 0.01, False),
    ]
    command = Command(
        "/leg/commands", FORWARD_TYPE, Controller("/leg", {"joints": order, "interface_name": "position"})
    )
    file = linear_model(tmp_path / "p.onnx", WEIGHTS, **MJLAB, dt="0.02")
    text = PolicyDraft(Model(file)).added_to(draft_task(Scene("", sensors, [command])))
    assert "- FILL_IN  # command, 3 numbers" in text and "[35.0, 40.0]" in text
    task = YAML(typ="safe").load(text)
    task["sensors"]["wish"], task["observation"][-1] = LEG["sensors"]["wish"], "wish"
    (actuator,) = task["actuators"].values()
    actuator.update(low=[-2, -2], high=[2, 2], max_rate=9, stop={"hold": "joint_states.position"})
    load_policy(file, RealTimeEnv(task))
    assert not caplog.text


def test_the_legged_guide_is_the_example_which_fits_the_go1s_policy(tmp_path):
    root, yaml = Path(__file__).parents[2], YAML(typ="safe")
    blocks = re.findall(r"```yaml\n(.*?)```", (root / "docs/legged.md").read_text(), re.DOTALL)
    assert yaml.load("".join(blocks)) == yaml.load(root / "examples/go1.yaml")
    load_policy(linear_model(tmp_path / "p.onnx", np.ones((48, 12))), RealTimeEnv(root / "examples/go1.yaml"))
