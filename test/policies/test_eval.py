"""`rtrl eval`."""

import json

import pytest

from rtrl_ros import RealTimeEnv, RobotFault
from rtrl_ros.cli import main
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.policies.evaluation import Trials, in_turn, wilson_interval


@pytest.fixture
def evaluate(capsys, monkeypatch):
    monkeypatch.setattr("rtrl_ros.cli.run.interrupt_on_sigterm", lambda: None)
    return lambda *arguments: (main(["eval", "--lockstep", *arguments]), capsys.readouterr().out)


@pytest.mark.parametrize(  # Newcombe (1998), table I
    ("successes", "trials", "interval"),
    [(81, 263, [0.2553, 0.3662]), (15, 148, [0.0624, 0.1605]), (0, 20, [0, 0.1611]), (29, 29, [0.883, 1])],
)
def test_the_interval(successes, trials, interval):
    assert wilson_interval(successes, trials) == pytest.approx(interval, abs=1e-4)


def test_a_policy_gets_the_same_trials_alone_as_beside_another(evaluate):
    common = "arm_pick", "--episodes=2", "--set=episode_steps=45", "--json"
    own, random = json.loads(evaluate(*common, "--policy=agent", "--policy=random")[1])["policies"]
    assert (own["success_rate"], random["success_rate"], own["mean_return"]) == (1, 0, 1)
    assert own["interval"] == wilson_interval(2, 2) and random["causes"] == {"step limit": 2}
    assert json.loads(evaluate(*common)[1]) == own


def test_a_task_with_no_success_has_only_a_return(evaluate):
    assert "not known" in evaluate("dxl_reacher", "--episodes=1")[1]
    result = json.loads(evaluate("dxl_reacher", "--episodes=2", "--policy=random", "--json")[1])
    first, second = (trial["return"] for trial in result["trials"])
    assert result["success_rate"] is None and first != second
    assert result["mean_return"] == pytest.approx((first + second) / 2)


def test_every_policy_is_loaded_before_the_first_trial(evaluate):
    assert evaluate("dxl_reacher", "--policy=agent", "--policy=missing") == (2, "")


def test_each_goes_first_in_turn():
    assert list(in_turn("ab", [5, 6])) == [("a", 5), ("b", 5), ("b", 6), ("a", 6)]


@pytest.mark.parametrize(("error", "counted"), [(RobotFault, 2), (KeyboardInterrupt, 1)])
def test_a_fault_fails_its_trial_and_ctrl_c_leaves_it_out(error, counted):
    with RealTimeEnv("arm_pick", lockstep=True) as env:
        agent = load_policy("agent", env)

        def policy(observation):
            if len(trials.stats.episodes) == 2:
                raise error
            return agent(observation)

        trials = Trials("", policy)
        trials.play(env, 0)
        with pytest.raises(error):
            trials.play(env, 1)
    assert (trials.as_plain()["episodes"], trials.as_plain()["success_rate"]) == (counted, 1 / counted)


def test_a_success_with_a_persons_help_is_none():
    class Helped(RealTimeEnv):
        def sense_wait(self):
            result = super().sense_wait()
            result.info["takeover"] = not trials.stats.episodes
            return result

    with Helped("arm_pick", lockstep=True) as env:
        trials = Trials("", load_policy("agent", env))
        assert trials.play(env, 0) == "lifted"
    assert (trials.as_plain()["success_rate"], trials.as_plain()["takeovers"]) == (0, 1)
