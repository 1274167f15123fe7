import numpy as np

from rtrl_ros.core.run_stats import RunStats

QUIET = {"takeover": False, "stalled": False, "overrun": 0.0, "reaction": 0.001, "cause": ""}


def played(*episodes):
    stats = RunStats()
    for infos in episodes:
        stats.begin_episode()
        for info in infos:
            stats.add_step(np.ones(2), QUIET | info, 0.1)
    return stats


def test_an_episode_with_a_takeover_is_never_the_policys_success():
    won, lost = {"cause": "lifted", "is_success": True}, {"cause": "step limit", "is_success": False}
    helped, discarded = {"takeover": True, "action_known": False}, {"cause": "discard", "is_success": False}
    stats = played([{}, won], [helped, won], [], [{}, lost], [won], [{}, discarded], [{}])
    assert [row["success"] for row in stats.as_plain()] == [True, False, False, True, None, None]
    assert [row["success_rate"] for row in stats.as_plain()] == [1, 1 / 2, 1 / 3, 1 / 2, 1 / 2, 1 / 2]
    assert [row["takeover_share"] for row in stats.as_plain()] == [0, 0.5, 0, 0, 0, 0]
    assert (stats.success_rate, stats.takeover_share) == (0.5, 0.1)
    assert "success   50.0%: 2 of 4 episodes" in stats.summary()
    assert "takeover  10.0%: 1 of 10 steps; 1 have an unknown action" in stats.summary()


def test_a_task_that_cannot_tell_has_no_success_rate():
    stats = played([{}, {"cause": "step limit"}])
    assert stats.success_rate is None and "success   not known" in stats.summary()
    assert stats.progress() == "episode 1  step 2  return 4.00  late 0"


def test_the_returns_leave_out_an_episode_that_was_cut_short():
    whole = [{}, {}, {"cause": "step limit"}]
    assert "mean 6.00, least 6.00, most 6.00, of the 1 that ended\n" in played(whole, [{}]).summary()
    assert "episodes  2, of 4 steps" in played(whole, [{}]).summary()
    assert "mean 2.00, least 2.00, most 2.00\n" in played([{}]).summary()
