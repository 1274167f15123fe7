"""A pause on a live robot, and in its bag."""

import time

import numpy as np
from gymnasium import spaces

import rtrl_ros
from rtrl_ros.record import episodes


class Witness(rtrl_ros.Task):
    """It observes the index of the sample that its last action was formed from, and of the latest."""

    observation_space = spaces.Box(0, np.inf, (2,), np.float64)
    formed_from = 0

    def actuate(self, action, sensors):
        self.formed_from = sensors["arm"].indices[-1]
        return {"arm": action}

    def observe(self, sensors):
        return [self.formed_from, sensors["arm"].indices[-1]]

    def evaluate(self, sensors):
        return len(sensors["arm"].since_last_step), False


def test_an_action_after_a_pause_sees_new_samples_live_and_in_replay(arm, make, tmp_path):
    env = make(arm.task(), task=Witness, record=tmp_path / "bag")
    env.reset()
    steps = [env.step([0.1, 0.1])]
    env.pause()
    while env.unwrapped.sense().observation[1] == steps[0][0][1]:
        time.sleep(0.01)
    steps += [env.step([0.1, 0.1]) for _ in range(2)]
    env.close()
    observations = np.array([step[0] for step in steps])
    assert observations[1, 0] > observations[0, 1] and observations[2, 0] == observations[1, 1]
    (episode,) = episodes(tmp_path / "bag", Witness)
    assert episode.observations[1:].tolist() == observations.tolist()
    assert episode.rewards.tolist() == [step[1] for step in steps]
