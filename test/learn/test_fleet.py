"""Fleets, on a real Ray."""

import ipaddress
import os
import re
import shutil
import signal
import time

import psutil
import pytest
from learn_support import Training, eventually, task_file
from record_support import command_line
from rig import Arm
from two_hosts import RayHome, TwoHosts
from waiting import has_ended

from rtrl_ros.cli import main
from rtrl_ros.config import load_config
from rtrl_ros.ipc import wire
from rtrl_ros.learn.fleet.coordinator import Fleet
from rtrl_ros.learn.fleet.worker import LEASE_S, News, RolloutWorker
from rtrl_ros.learn.job import Job
from rtrl_ros.learn.settings import choose_settings


def wait_until_moving(training, *arms):
    counts = [len(arm.moves()) for arm in arms]
    training.wait_for(lambda: all(len(arm.moves()) > n + 5 for arm, n in zip(arms, counts, strict=True)))


def test_a_lost_host_costs_only_its_robot_which_stops_and_rejoins(tmp_path, closing):
    left, right = closing(Arm()), closing(Arm())
    hosts = closing(TwoHosts({"near": 1}, {"far": 1}))
    task = task_file(tmp_path, left.task(episode_steps=1_000_000))  # so only a fault stops an arm
    fleet = ("--fleet", f"near{left.namespace}", f"far{right.namespace}", "--ray-address", hosts.address)
    # SAC updates for a bag's steps too. Those of the endless episodes are held back for 50 s.
    hyper = ("--algo", "sac", "--hyper", "learning_starts=2", "--hyper", "layers=[8]")
    training = closing(Training(tmp_path, task, *fleet, *hyper, "--steps", 100_000, env=hosts.env))
    wait_until_moving(training, left, right)
    training.hurry_learner()

    hosts.order("kill")
    right.wait_until_stopped()
    wait_until_moving(training, left)
    untrained = training.run.policy_file.read_bytes()
    bag, drafts = training.run.bags()[0], shutil.ignore_patterns(".*")  # its recorder may be finishing it
    shutil.copytree(bag, bag.with_name("unknown_to_the_learner"), ignore=drafts)
    hosts.order("add")
    wait_until_moving(training, left, right)
    training.wait_for(lambda: training.run.policy_file.read_bytes() != untrained)  # the host sent that bag
    assert re.search(r"robot 2 \(far/\w+\): lost", training.log)
    assert not re.search(r"robot 1 .*lost", training.log)

    training.process.suspend()  # to the robots, this is a cut link
    time.sleep(LEASE_S)
    left.wait_until_stopped()
    right.wait_until_stopped()
    training.process.resume()
    wait_until_moving(training, left)
    training.process.send_signal(signal.SIGINT)
    assert training.status() == 130


def test_a_local_fleet_keeps_to_loopback_feeds_the_learner_and_leaves_no_process(tmp_path, closing):
    arms = closing(Arm()), closing(Arm())
    task = task_file(tmp_path, arms[0].task(episode_steps=20))
    fleet = ("--fleet", *(f"bench{arm.namespace}" for arm in arms))
    hyper = ("--hyper", "learning_starts=20", "--hyper", "batch_size=16")
    env = closing(RayHome()).env
    for arm in arms:  # so that the run cannot end before both have joined, and we have looked
        arm.joints.silent = True
    training = closing(Training(tmp_path, task, *fleet, *hyper, "--steps", 300, env=env))
    training.wait_for(lambda: all(arm.joints.publisher.get_subscription_count() for arm in arms))

    processes = [training.process, *training.process.children(recursive=True)]
    pids = {process.pid for process in processes}
    addresses = [socket.laddr.ip for socket in psutil.net_connections("tcp") if socket.pid in pids]
    assert addresses and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)
    scripts = [word for process in processes for word in command_line(process)]
    assert not any(word.endswith("/dashboard.py") for word in scripts)

    for arm in arms:
        arm.joints.silent = False
    assert training.status() == 0
    eventually(lambda: all(map(has_ended, processes)))
    history = training.run.read_history()
    assert [(row.step, row.length) for row in history] == [(20 * n, 20) for n in range(1, len(history) + 1)]
    assert history[-1].step >= 300
    assert re.search(r"^updates +[1-9]", training.log, re.MULTILINE)
    assert len(training.run.bags()) == 2
    for arm in arms:
        arm.wait_until_stopped()


def test_a_worker_that_has_taken_all_steps_is_done_and_not_lost(arm, tmp_path):
    settings = choose_settings("sac", 0.02, {})
    job = Job(config=arm.task(), folder=str(tmp_path), settings=settings, seed=0, steps=3, retries=0)
    worker, news = RolloutWorker(job.folder), []
    worker.start(job.model_dump_json(), [])
    try:
        eventually(lambda: news.extend(wire.unpack(worker.exchange(b""))) or news)
    finally:
        worker.finish()
    assert [kind for kind, _ in news[:2]] == [News.FRESH, News.DONE]


def test_rays_own_way_to_start_a_cluster_is_refused():
    with pytest.raises(ValueError, match="leave it out"):
        Fleet(["2"], "local", load_config("dxl_reacher"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0"], "is no RESOURCE"),
        (["lab/no name"], "is no ROS name"),
        (["999999"], "at most 1000"),
        (["2", "--lockstep"], "leave out --lockstep"),
        (["2", "--no-sim"], "need a namespace each"),
    ],
)
def test_mistakes_are_refused_before_ray_starts(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rtrl_ros.cli.train.interrupt_on_sigterm", lambda: None)
    assert main(["train", "dxl_reacher", "--fleet", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not os.listdir()
