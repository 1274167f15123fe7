"""What the console makes of an environment's messages, on a handed clock."""

import pytest
from console_support import red_frame
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from rtrl_ros.config import load_config
from rtrl_ros.env.build import build_task
from rtrl_ros.learn.folder import EpisodeRow, RunFolder
from rtrl_ros.msg import Step
from rtrl_ros.record.bag.runs import parse_run
from rtrl_ros.ros.codec import serialize
from rtrl_ros.ros.steps import describe
from rtrl_ros.tools.console.progress import read_progress
from rtrl_ros.tools.console.robot_view import RobotView

FRAME = serialize(red_frame())


@pytest.fixture(scope="module")
def run():
    config = load_config("arm_pick_camera")
    return parse_run(describe(build_task(config), config, "r", 0), "the test")


@pytest.fixture
def view(run):
    view = RobotView("/left", run)
    view.on_status("running", 0.0)
    report(view, 0.0)
    view.cameras["wrist"].receive(FRAME, 0.0)
    return view


def report(view, now_s, name="robot", message="moving", namespace="/left", state="running", waits="false"):
    values = [KeyValue(key="state", value=state), KeyValue(key="waits_for_person", value=waits)]
    status = DiagnosticStatus(name=f"rtrl_ros: {name}", message=message, hardware_id=namespace, values=values)
    view.on_diagnostics([status], now_s)


def wrist(view, now_s, after=0):
    return dict(view.as_plain(after, now_s)["cameras"])["wrist"]


def play(view, episode, indices, cause, taken_over=()):
    for index in indices:
        ending = cause if index == indices[-1] else ""
        view.on_step(
            Step(run="r", episode=episode, index=index, cause=ending, takeover=index in taken_over), 0.0
        )


def test_a_picture_is_sent_once_and_withdrawn_when_it_is_old(view):
    serial = view.as_plain(0, 0.1)["serial"]
    assert wrist(view, 0.4)["picture"].startswith("data:image/jpeg")
    assert wrist(view, 0.4, after=serial) == {}
    assert wrist(view, 0.6) == {"problem": "No picture for 0.6 s"}
    view.cameras["wrist"].receive(FRAME, 0.7)
    assert "picture" in wrist(view, 0.7, after=serial)


def test_a_frame_that_is_broken_or_that_the_robot_distrusts_is_no_picture(view):
    view.cameras["wrist"].receive(FRAME[:40], 0.0)
    assert "cannot be read" in wrist(view, 0.0)["problem"]
    view.cameras["wrist"].receive(FRAME, 0.0)
    report(view, 0.0, "sensor wrist", "its stamp stands still")
    assert wrist(view, 0.0) == {"problem": "its stamp stands still"}


def test_a_silent_environment_is_lost_although_its_camera_and_other_robots_go_on(view):
    assert [view.headline(at_s)[1] for at_s in (0.4, 0.6)] == ["Running", "No steps"]
    report(view, 1.7, namespace="/right")
    view.cameras["wrist"].receive(FRAME, 1.7)
    plain = view.as_plain(0, 1.7)
    assert (plain["tone"], plain["in_episode"]) == ("lost", False)
    assert wrist(view, 1.7) == {"problem": "No connection"}
    report(view, 1.8)
    assert "picture" in wrist(view, 1.8)


def test_an_environment_that_has_left_is_lost_at_once(view):
    view.has_left = True
    assert view.headline(0.0)[0] == "lost" and wrist(view, 0.0) == {"problem": "No connection"}


@pytest.mark.parametrize(
    ("state", "waits", "headline"),
    [
        ("emergency stop", "true", "Emergency stop"),
        ("fault", "false", "Fault"),
        ("resetting", "true", "Waiting for you"),
        ("out of bounds", "false", "Out of bounds"),
        ("waiting for the robot", "false", "Waiting for the robot"),
    ],
)
def test_the_state(view, state, waits, headline):
    report(view, 0.0, state=state, waits=waits)
    assert view.headline(0.0)[1] == headline


def test_only_a_fresh_report_shows_that_the_emergency_stop_has_arrived(view):
    assert not view.reported_stop_since(0.0)
    report(view, 1.0, state="emergency stop")
    assert view.reported_stop_since(0.9) and not view.reported_stop_since(1.1)


def test_only_an_episode_that_was_seen_whole_and_had_no_help_is_a_success(view):
    play(view, 0, [5, 6], "lifted")
    play(view, 1, [0, 1, 3], "lifted")
    play(view, 2, [0, 1, 2], "lifted", taken_over=[1])
    play(view, 3, [0, 1], "discard")
    play(view, 4, [0, 1], "step limit")
    play(view, 5, [0, 1], "success")
    plain = view.as_plain(0, 0.0)
    assert [plain[key] for key in ("successes", "judged", "takeover_steps", "steps")] == [1, 3, 1, 9]


def test_quick_steps_are_thinned_out_and_lose_no_reward(view):
    for index in range(1, 1001):
        view.on_step(Step(run="r", index=index, reward=1.0, cause="task" * (index == 1000)), index / 1000)
    points = view.as_plain(0, 1.0)["points"]
    assert len(points) < 30 and sum(point["reward"] for point in points) == 1000


def test_a_long_runs_progress_is_short_and_ends_with_its_last_episode(tmp_path, request):
    folder = RunFolder(tmp_path)
    folder.manifest_file.write_bytes(
        (request.config.rootpath / "test/data/run_format_1/run.json").read_bytes()
    )
    assert read_progress(tmp_path)["steps"] == []
    folder.write_history([EpisodeRow(10 * n, 10, n, 0.0, True, 0.5, n % 2) for n in range(1, 1002)])
    progress = read_progress(tmp_path)
    assert len(progress["steps"]) <= 300
    last = [progress[key][-1] for key in ("steps", "returns", "success_rates", "takeover_shares")]
    assert last == [10010, 991.5, 0.5, 0.5]
