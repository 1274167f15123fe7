"""Bounds by themselves: what they take, and how they tell noise from a robot that goes further out."""

import json
import math

import numpy as np
import pytest

from rtrl_ros import ConfigError
from rtrl_ros.config import load_config
from rtrl_ros.ros.codec import make_decoder
from rtrl_ros.safety.task_bounds import sensor_bounds

BASE = {"topic": "cmd_vel", "type": "geometry_msgs/Twist", "fields": ["linear.x"], "low": -1, "high": 1}
WRIST = {"topic": "wrench", "type": "geometry_msgs/WrenchStamped", "fields": ["force"]}


def task(**bound):
    sensors = {"wrist": WRIST | {"bounds": {"force": bound}}}
    return {"dt": 0.1, "sensors": sensors, "actuators": {"base": BASE}}


def force_limit(**bound):
    config = load_config(task(**bound))
    return sensor_bounds(config, "wrist", make_decoder(config, "wrist").layout)[0]


def breaches(bound, forces):
    return [bound.is_breached((0.0, 0.0, force)) for force in forces]


@pytest.mark.parametrize("resting", [30, 35])
@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize("limits", [{"high": 30}, {"low": -30, "high": 30}])
def test_noise_after_a_force_stop_does_not_forbid_backing_off(resting, repeats, limits):
    for seed in range(10):
        bound, rng = force_limit(**limits), np.random.default_rng(seed)

        def noisy(forces, rng=rng):
            return np.repeat(forces + rng.normal(size=len(forces)), repeats).tolist()

        assert any(breaches(bound, noisy(np.r_[np.linspace(0, 36, 20), [resting] * 10])))
        bound.relax()
        assert not any(breaches(bound, noisy(np.r_[[resting] * 100, np.linspace(resting, 0, 50)])))


def test_pressing_on_is_told_from_noise_and_an_episode_has_no_margin():
    bound, rng = force_limit(high=30), np.random.default_rng(0)
    breaches(bound, 35 + rng.normal(size=100))
    bound.relax()
    forces = np.linspace(35, 70, 100) + rng.normal(size=100)
    assert forces[breaches(bound, forces).index(True)] < 50
    bound.tighten()
    assert breaches(bound, [29.9, 30.1]) == [False, True]


def test_infinity_is_no_limit_also_in_the_task_that_other_processes_get(tmp_path):
    text = json.dumps(task(low="LOW", high="HIGH"))
    (file := tmp_path / "task.yaml").write_text(
        text.replace('"LOW"', "[-.inf, -1, -.inf]").replace('"HIGH"', "[.inf, .Inf, 30]")
    )
    config = load_config(json.loads(json.dumps(load_config(file).as_plain())))
    bound = sensor_bounds(config, "wrist", make_decoder(config, "wrist").layout)[0]
    assert not bound.is_breached((1e30, 1e30, -1e30))
    assert bound.is_breached((0, 0, 31)) and bound.is_breached((0, -2, 0))


@pytest.mark.parametrize("limits", [{"low": math.inf}, {"high": -math.inf}, {"low": math.nan}])
def test_a_limit_that_nothing_can_meet_is_refused(limits):
    with pytest.raises(ConfigError, match="must be a number or"):
        force_limit(**limits)
