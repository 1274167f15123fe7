"""`rtrl console` as a process: on a run's bag, and beside a robot."""

import base64
import io
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import gymnasium
import psutil
import pytest
from console_support import MARKUP, Console, filmed_task
from PIL import Image
from record_support import play, rtrl
from waiting import wait_for

from rtrl_ros import EmergencyStop
from rtrl_ros.record import Catalog, episodes


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    bag = tmp_path_factory.mktemp("console") / "bag"
    with gymnasium.make("rtrl_ros:rtrl_ros/DxlReacherCamera-v0", lockstep=True, record=bag) as env:
        for seed in range(3):
            play(env, [[0.3]] * 4, seed=seed)
    return bag


@pytest.fixture(scope="module")
def console(bag):
    with closing(Console(bag)) as console:
        yield console


def picture(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def test_it_listens_only_on_loopback(console):
    sockets = psutil.Process(console.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"token": ""},
        {"token": "é"},
        {"headers": {"Host": "console.example"}},
        {"headers": {"Host": "localhost.example:80"}},
        {"headers": {"Origin": "http://127.0.0.1:1"}},
        {"headers": {"Origin": "null"}},
    ],
    ids=str,
)
def test_strangers_get_nothing_and_change_nothing(console, bag, wrong):
    episode = console.ask("episodes")[0]["id"]
    for method, path in (("GET", "/"), ("GET", "/api/episodes"), ("POST", "/api/episode/drop")):
        assert console.request(method, path, id=episode, **wrong)[0] == 403
    assert not Catalog(bag).summary(1).dropped


def test_a_tunnel_and_a_link_may_lead_to_the_page_but_another_site_cannot_use_it(console):
    assert console.request("GET", "/", {"Host": "localhost:9", "Origin": "http://localhost:9"})[0] == 200
    statuses = [
        console.request("GET", path, {"Sec-Fetch-Site": "same-site"})[0] for path in ("/", "/api/about")
    ]
    assert statuses == [200, 403]


def test_the_page_loads_nothing_and_writes_no_markup(console):
    _, headers, page = console.request("GET", "/")
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert not re.search(r"https?://|innerHTML|insertAdjacentHTML| src=", page)


def test_an_episodes_signals_and_frames_are_the_recorded_ones(console, bag):
    (episode,), row = episodes(bag, numbers=[2]), console.ask("episodes")[1]
    signals = console.ask("episode", id=row["id"])
    assert signals["names"]["observation"] == episode.observation_names
    assert [point["reward"] for point in signals["points"][1:]] == episode.rewards.tolist()
    (camera,), (frames,) = signals["cameras"], console.ask("frames", id=row["id"], first=1)
    assert len(frames) == 4 and picture(frames[0]).size == episode.observations[camera].shape[2:0:-1]


def test_labels_reach_every_reader_and_come_from_other_programs_too(console, bag):
    episode = console.ask("episodes")[2]["id"]
    assert console.ask("episode/success", "POST", id=episode)["success"]
    assert console.ask("episode/drop", "POST", id=episode)["dropped"]
    assert Catalog(bag).summary(3).success and [each.number for each in episodes(bag)] == [1, 2]
    Catalog(bag).drop([3], False)
    assert not console.ask("episodes")[2]["dropped"]


def test_bad_requests_are_explained(console):
    episode = console.ask("episodes")[0]["id"]
    assert console.request("GET", "/api/episode", id="7")[2].endswith("no such episode: reload the list")
    assert console.request("POST", "/api/episode/burn", id=episode)[0] == 400
    assert console.request("GET", "/api/episode/drop", id=episode)[0] == 405


def test_a_missing_bag_and_a_taken_port_are_explained(bag, tmp_path, capfd):
    def fails(*arguments):
        with pytest.raises(IndexError):  # it printed no address
            Console(*arguments)
        return capfd.readouterr().err

    assert "nothing" in fails(tmp_path / "nothing")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "give another --port" in fails(bag, "--port", taken.getsockname()[1])
    assert rtrl(capfd, "console", "--task", "arm_pick")[0] == 2


def test_an_operator_runs_a_robot(arm, make, closing, tmp_path, monkeypatch, bag):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (run := tmp_path / "run").mkdir()
    shutil.copy(Path(__file__).parents[1] / "data/run_format_1/run.json", run)
    console = closing(Console(run, "--namespace", arm.namespace))
    assert console.ask("progress")["episodes"] == 0 and console.request("GET", "/api/episodes")[0] == 400
    shutil.copytree(bag, run / "bags/first")
    assert len(console.ask("episodes")) == 3

    env = make(filmed_task(arm, episode_steps=None))

    def episode(**options):
        env.reset(options=options)
        while not (cause := env.step([0.1, 0.1])[4]["cause"]):
            pass
        return cause

    with ThreadPoolExecutor(1) as agent:
        try:
            ending = agent.submit(episode, wait_for_person=True)
            wait_for(lambda: console.robot().get("waits_for_person"), poll_s=0.05)
            assert not console.ask("live/confirm", "POST", robot=arm.namespace, seen=0)["done"]
            assert not arm.moves()
            assert console.order("confirm")["done"]
            url = wait_for(lambda: dict(console.robot()["cameras"])["eye"].get("picture"), poll_s=0.05)
            assert picture(url).getpixel((4, 4)) == pytest.approx((250, 0, 0), abs=4)
            wait_for(lambda: console.robot()["step"], poll_s=0.05)
            assert console.robot()["instruction"] == MARKUP
            assert console.order("success")["done"] and ending.result(20) == "success"

            ending = agent.submit(episode)
            wait_for(lambda: any(arm.commands[-1]))
            assert console.ask("live/emergency_stop", "POST")["done"]
            assert isinstance(ending.exception(20), EmergencyStop)
        finally:
            env.interrupt()
    arm.wait_until_stopped()
    assert console.request("POST", "/api/live/release", robot=arm.namespace)[0] == 400
    wait_for(lambda: console.robot()["state"] == "Emergency stop", poll_s=0.05)
    env.close()
    wait_for(lambda: console.robot()["tone"] == "lost", poll_s=0.05)
    assert console.ask("live")["is_latched"]
    console.process.terminate()
    assert console.process.wait(20) == 0
