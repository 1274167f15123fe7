"""Fast DDS as users set it up: profiles of their own, and discovery servers."""

import shutil
import sys
from pathlib import Path

import pytest
from own_network import ANY_NETWORK, run_in_own_network

from rtrl_ros.ros.middleware import RMW, FastDds

pytestmark = pytest.mark.skipif(not isinstance(RMW, FastDds), reason="these are settings of Fast DDS")

PROFILE = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<participant profile_name="mine" is_default_profile="true"><rtps><builtin>{}</builtin></rtps></participant>
</profiles>"""
LOCATOR = "<locator><udpv4><address>{}</address><port>11811</port></udpv4></locator>"
NEIGHBOUR = "192.0.2.2"  # on the far end of the test's own cable


def client_of(address):
    servers = LOCATOR.format(address)
    if not RMW.is_version_3:
        servers = f"""<RemoteServer prefix="44.53.00.5f.45.50.52.4f.53.49.4d.41">
        <metatrafficUnicastLocatorList>{servers}</metatrafficUnicastLocatorList></RemoteServer>"""
    return PROFILE.format(f"""<discovery_config><discoveryProtocol>CLIENT</discoveryProtocol>
        <discoveryServersList>{servers}</discoveryServersList></discovery_config>""")


WATCHED_CABLE = """
import socket, gymnasium
from rig import Arm, wait_for

ip("link add cable type veth peer name far_end")
for end in ("cable", "far_end"):
    ip(f"link set {{end}} addrgenmode none")
    ip(f"link set {{end}} up")
ip("address add 192.0.2.1/24 dev cable")
ip("route add default dev cable")

def packets_sent():
    return next(int(line.split()[10]) for line in open("/proc/net/dev") if "cable:" in line)

{}
assert packets_sent() == 0
socket.socket(type=socket.SOCK_DGRAM).sendto(b"", ("239.255.0.1", 7400))
wait_for(packets_sent)
"""
DRIVE_AN_ARM = """
arm = Arm()
with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=arm.task()).unwrapped as env:
    env.reset()
    wait_for(lambda: env.step([1, 1]) and arm.moves())
arm.close()
"""
DRIVE_AND_STOP_FROM_ELSEWHERE = """
def stop(*options):
    command = [sys.executable, "-m", "rtrl_ros", "stop", *options]
    elsewhere = os.environ | {"XDG_STATE_HOME": os.path.abspath("elsewhere")}
    return subprocess.run(command, env=elsewhere, capture_output=True, text=True)

os.environ["XDG_STATE_HOME"] = os.path.abspath("here")
arm = Arm()
with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=arm.task()).unwrapped as env:
    env.reset()
    wait_for(lambda: env.step([1, 1]) and arm.moves())
    ran = stop()
    assert ran.returncode == 0 and ": latched" in ran.stdout, ran
    arm.wait_until_stopped()
    server.kill()
    ran = stop("--wait=0")
    assert ran.returncode == 1 and "the discovery server of" in ran.stderr, ran
arm.close()
"""
DRIVE_A_SIMULATOR = """
with gymnasium.make("rtrl_ros:rtrl_ros/DxlReacher-v0", connect_timeout=60) as env:
    env.reset()
"""


def test_localhost_holds_beside_a_profile_in_the_working_folder(tmp_path):
    (tmp_path / RMW.profile_in_folder).write_text(PROFILE.format(""))
    run_in_own_network(WATCHED_CABLE.format(DRIVE_AN_ARM), tmp_path)


def test_a_simulated_robot_needs_no_server_and_stays_on_the_host(tmp_path):
    (tmp_path / RMW.profile_in_folder).write_text(client_of(NEIGHBOUR))
    then_a_real_one = """
import pytest
from rtrl_ros.ros.context import open_node
with pytest.raises(ValueError, match="without DEFAULT_.*another process"), open_node("real"):
    pass
"""
    ran = run_in_own_network(
        WATCHED_CABLE.format(DRIVE_A_SIMULATOR + then_a_real_one),
        tmp_path,
        **ANY_NETWORK,
        ROS_STATIC_PEERS=NEIGHBOUR,
        ROS_DISCOVERY_SERVER=NEIGHBOUR,
    )
    assert "leads to other hosts" in ran.stderr


def test_nothing_leaves_the_host_even_if_our_profile_is_not_understood():
    script = """
from rtrl_ros.ros.context import open_node
from rtrl_ros.ros.middleware import fast_dds

fast_dds.FastDds._spelled = lambda *_: fast_dds.__file__
with open_node("node", local=True, participant="ours"):
    pass
"""
    run_in_own_network(WATCHED_CABLE.format(script), profile_errors=True)


@pytest.mark.parametrize("given_by", ["variable", "profile"])
def test_a_plain_client_of_a_discovery_server(given_by, tmp_path):
    if not (server := shutil.which("fast-discovery-server", path=Path(sys.prefix, "bin"))):
        pytest.skip("needs the wheels' fast-discovery-server")
    (profile := tmp_path / "client.xml").write_text(client_of("127.0.0.1"))
    setting = {
        "variable": {"ROS_DISCOVERY_SERVER": "127.0.0.1"},
        "profile": {RMW.profile_variable: str(profile)},
    }
    first = ["42"] if RMW.is_version_3 else ["-i", "0"]  # as `fastdds discovery` starts it
    script = f"""
import atexit, os, gymnasium
from rig import Arm, wait_for

plain = {{name: value for name, value in os.environ.items() if name not in {[*setting[given_by]]}}}
server = subprocess.Popen([{server!r}, *{first}, "-l", "127.0.0.1", "-p", "11811"], env=plain)
atexit.register(server.kill)
{DRIVE_AND_STOP_FROM_ELSEWHERE if given_by == "variable" else DRIVE_AN_ARM}
"""
    run_in_own_network(script, tmp_path, **ANY_NETWORK, **setting[given_by])
