"""A robot and its agent in two network namespaces, joined by a cable that the test pulls."""

import shutil
import subprocess

import pytest
from remote_support import python, running

from rtrl_ros.remote.keys import make_keys

ROBOT = """
import sys
from remote_support import Motor
from rtrl_ros.remote.server import Server

class Announced(Motor):
    def step(self, action):
        print("moves", action[0])
        return super().step(action)

    def pause(self):
        print("stops")

server = Server(Announced(), "tcp://10.9.0.1:5555", keys=sys.argv[1], max_delay_s=1.0)
print("ready")
server.run()
"""
AGENT = """
import sys, rtrl_ros
env = rtrl_ros.connect("tcp://10.9.0.1:5555", keys=sys.argv[1], timeout_s=20)
for line in sys.stdin:
    try:
        env.step([float(line)]) if line.strip() else env.reset()
        print("done")
    except OSError as error:
        print(type(error).__name__)
"""
WAIT = ("sh", "-c", "echo made; read _")


def inside(holder):
    return "nsenter", "--target", str(holder.pid), "--user", "--net", "--preserve-credentials"


def ip(holder, *commands):
    subprocess.run([*inside(holder), "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@pytest.fixture
def hosts():
    """Two processes that each hold a namespace. Both namespaces go when the processes do."""
    if not all(map(shutil.which, ["unshare", "nsenter", "ip"])):
        pytest.skip("it needs util-linux and iproute2")
    with running("unshare", "--map-root-user", "--net", *WAIT) as robot:
        if not robot.stdout.readline():
            pytest.skip("this user may not make network namespaces")
        with running(*inside(robot), "unshare", "--net", *WAIT) as agent:
            agent.stdout.readline()
            try:
                ip(robot, f"link add robot type veth peer name agent netns {agent.pid}")
            except subprocess.CalledProcessError:
                pytest.skip("this kernel makes no virtual cables")
            ip(robot, "address add 10.9.0.1/24 dev robot", "link set robot up")
            ip(agent, "address add 10.9.0.2/24 dev agent", "link set agent up")
            yield robot, agent


def test_a_cut_link_stops_the_robot_and_what_was_sent_into_it_never_arrives(hosts, tmp_path):
    make_keys(tmp_path)
    with (
        python(ROBOT, tmp_path, prefix=inside(hosts[0])) as robot,
        python(AGENT, tmp_path, prefix=inside(hosts[1])) as agent,
    ):

        def order(line):
            print(line, file=agent.stdin, flush=True)
            return agent.stdout.readline().strip()

        assert robot.stdout.readline() == "ready\n"
        assert [order(""), order(0.5)] == ["done", "done"]
        assert robot.stdout.readline() == "moves 0.5\n"

        ip(hosts[0], "link set robot down")
        assert order(1.0) in ("ConnectionError", "TimeoutError")
        assert robot.stdout.readline() == "stops\n"

        ip(hosts[0], "link set robot up")
        assert [order(""), order(0.25)] == ["done", "done"]
        assert robot.stdout.readline() == "moves 0.25\n"
