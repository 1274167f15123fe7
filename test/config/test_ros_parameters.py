"""ROS parameters override the task file's keys."""

import sys

import pytest
import yaml

from rtrl_ros import ConfigError, RealTimeEnv
from rtrl_ros.config import load_config
from rtrl_ros.config.ros_parameters import with_ros_parameters

SLOW = "{ros__parameters: {actuators: {base: {high: [0.05, 1.0]}}}}"


@pytest.fixture
def load(tmp_path):
    def load(text, *arguments):
        (file := tmp_path / "parameters.yaml").write_text(text)
        arguments = ["--ros-args", "-r", "__ns:=/lab/left", "--params-file", str(file), *arguments]
        return with_ros_parameters(load_config("create_mover"), arguments)

    return load


@pytest.mark.parametrize(
    "node", ["/**", "rtrl_environment", "/lab/left/rtrl_environment", "/lab/*/*", "/lab/**", "/**/rtrl_ros"]
)
def test_a_file_caps_the_speed(load, node):
    assert load(f"{node}: {SLOW}").actuators["base"].high == [0.05, 1.0]


@pytest.mark.parametrize("node", ["/lab/right/rtrl_environment", "driver", "/other/**", "/lab/left/driver"])
def test_those_of_other_nodes_are_left_alone(load, node):
    assert load(f"{node}: {SLOW}").actuators["base"].high == [0.15, 1.28]


def test_a_list_as_a_launch_file_writes_it(load):
    text = yaml.dump({"/**": {"ros__parameters": {"actuators.base.high": (0.05, 1.0)}}})
    assert "!!python/tuple" in text and load(text).actuators["base"].high == [0.05, 1.0]


def test_the_values_of_other_nodes_need_not_suit_a_task_file(load):
    text = f"rtrl_agent: {{ros__parameters: {{gains: [1,5], blank: }}}}\n/**: {SLOW}"
    assert load(text, "-p", "robot_description:=<a>\n <!-- b: c: d -->").actuators["base"].high[0] == 0.05


@pytest.mark.parametrize("move", [("-p", "namespace:=/left"), ("-r", "rtrl_environment:__ns:=/left")])
def test_they_follow_the_node_into_its_namespace(move):
    arguments = ["--ros-args", "-p", "/left/rtrl_environment:dt:=0.3", *move]
    assert with_ros_parameters(load_config("create_mover"), arguments).dt == 0.3


def test_later_ones_win_and_those_for_all_nodes_may_be_unknown(load):
    text = "lab: {left: {rtrl_environment: {ros__parameters: {dt: 0.2, use_sim_time: true}}}}"
    config = load(text, "-p", "dt:=0.3", "-p", "wheel_radius:=1", "-p", "driver:episode_steps:=1")
    assert (config.dt, config.use_sim_time, config.episode_steps) == (0.3, True, 600)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rtrl_environment: {ros__parameters: {max_speed: 1}}", "'max_speed' is no key"),
        ("/**: {ros__parameters: {episode_step: 1}}", "Did you mean 'episode_steps'"),
        ("/**: {ros__parameters: {actuators.base.hihg: [1, 1]}}", "actuators.base.hihg.*'high'"),
        ("/**: {ros__parameters: {actuators.base.high.2: 1}}", "needs an index below 2"),
        ("/**: {ros__parameters: {actuators.base.max_rate: }}", "has no value"),
        ("dt: 0.1", "has the form"),
    ],
)
def test_one_that_is_meant_for_us_and_fits_no_key_is_an_error(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)


def test_an_environment_finds_them_on_the_command_line(monkeypatch):
    bound = "sensors.servo.bounds.position.high:=1.5"
    monkeypatch.setattr(sys, "argv", ["train.py", "--ros-args", "-p", "dt:=0.08", "-p", bound])
    env = RealTimeEnv("dxl_reacher")
    assert (env.dt, env.config.sensors["servo"].bounds["position"].high) == (0.08, [1.5])
