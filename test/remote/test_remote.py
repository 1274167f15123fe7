"""Server and client over real sockets, around ordinary Gymnasium environments."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import zmq
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from remote_support import Motor, Relay, SlowMotor, python
from waiting import wait_for

from rtrl_ros import EmergencyStop, RobotFault, connect
from rtrl_ros.core.step_spaces import space_as_plain, space_from_plain
from rtrl_ros.ipc import wire
from rtrl_ros.remote import shortcut
from rtrl_ros.remote.inbox import MAX_WAITING_BYTES, MAX_WAITING_REQUESTS, Inbox
from rtrl_ros.remote.keys import make_keys
from rtrl_ros.remote.protocol import MAX_REQUEST_BYTES
from rtrl_ros.remote.server import Server, serve_in_background
from rtrl_ros.remote.session_guard import SessionGuard
from rtrl_ros.vector import BatchEnv
from rtrl_ros.wrappers import ActionChunks

ANY_PORT = "tcp://127.0.0.1:0"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    def serve(env, address=ANY_PORT, **options):
        return stack.enter_context(serve_in_background(env, address, **{"max_delay_s": 30} | options))

    return serve


@pytest.fixture
def motor():
    return Motor()


class EndlessMotor(Motor):
    """Like a robot, it has calls that go on until they are interrupted: a step at full speed, and homing."""

    def reset(self, *, seed=None, options=None):
        return self.step([1]) if options else super().reset(seed=seed)

    def step(self, velocity):
        if velocity[0] < 1:
            return super().step(velocity)
        self.speed = 1
        wait_for(lambda: not self.speed, 60)
        raise RobotFault("interrupted")

    interrupt = Motor.pause


@pytest.fixture
def press_ctrl_c(stack):
    def press(when):
        wait_for(when)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    return lambda when: threading.Thread(target=press, args=[when]).start()


@pytest.fixture
def clock(monkeypatch):
    """The one that clients and servers go by. It stands still, so nothing is late until a test says so."""
    clock = SimpleNamespace(now_s=1000.0)
    clock.monotonic = lambda: clock.now_s
    monkeypatch.setattr("rtrl_ros.remote.connection.time", clock)
    monkeypatch.setattr("rtrl_ros.remote.server.SessionGuard", partial(SessionGuard, clock=clock.monotonic))
    return clock


def time_out(clock, call, once):
    """Let the time of a call run out, `once` it has got that far."""
    with ThreadPoolExecutor() as pool:
        result = pool.submit(call)
        wait_for(once)
        clock.now_s += 1000
        with pytest.raises(TimeoutError, match="no answer"):
            result.result()


def driving(address, **options):
    env = connect(address, **options)
    env.reset()
    env.step([0.5])
    return env


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(np.float32([-np.inf, 0]), np.float32([1, np.inf])),
        spaces.Box(0, 255, (4, 6, 3), np.uint8),
        spaces.Box(0, 1, ()),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3]], np.int8, start=[[1, -1]]),
        spaces.MultiBinary([2, 3]),
        spaces.Text(5, min_length=2, charset="zyx"),
        spaces.Sequence(spaces.Discrete(2), stack=True),
        spaces.OneOf([spaces.Discrete(2), spaces.MultiBinary(4)]),
        spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Tuple([spaces.Box(0, 1)]))]),
    ],
    ids=str,
)
def test_spaces_arrive_equal_and_in_order(space):
    rebuilt = space_from_plain(wire.unpack(wire.pack(space_as_plain(space))))
    assert (rebuilt, repr(rebuilt)) == (space, repr(space))


@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_a_remote_episode_equals_the_local_one(serve, name):
    local = gymnasium.make(name)
    with connect(serve(gymnasium.make(name))) as remote:
        assert data_equivalence(remote.reset(seed=2**70), local.reset(seed=2**70), exact=True)
        ended = False
        while not ended:
            action = remote.action_space.sample()
            result = remote.step(action)
            assert data_equivalence(result, local.step(action), exact=True)
            ended = result[2] or result[3]


@pytest.mark.parametrize("render_mode", [None, "ansi"])
def test_it_passes_gymnasiums_checker(serve, render_mode):
    with connect(serve(gymnasium.make("FrozenLake-v1", render_mode="ansi")), render_mode=render_mode) as env:
        check_env(env)
        env.reset()
        assert "FHFH" in env.render()


def test_it_offers_what_the_served_environment_has(serve, motor):
    with driving(serve(motor)) as env:
        assert not hasattr(env, "act")
        env.pause()
        assert motor.speed == 0
        assert env.reset(options={"to": (1, 2)})[1]["options"] == {"to": (1, 2)}
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        env.step([0.5])


def test_an_interrupt_between_calls_stops_the_robot_and_ends_the_episode(serve, motor):
    with driving(serve(motor)) as env:
        env.interrupt()
        wait_for(lambda: motor.speed == 0)
        with pytest.raises(RobotFault, match="interrupted"):
            env.step([1])
        env.reset()
        env.step([0.25])
    assert motor.commands == [0.5, 0.25]


def test_a_space_that_cannot_be_described_is_refused(motor):
    motor.observation_space = spaces.Dict(net=spaces.Graph(spaces.Discrete(2), None))
    with pytest.raises(ValueError, match="cannot be served"):
        Server(motor, ANY_PORT)


def test_errors_arrive_as_themselves(serve):
    class Latched(Motor):
        def step(self, action):
            raise EmergencyStop("pressed")

    with connect(serve(Latched())) as env:
        env.reset()
        with pytest.raises(EmergencyStop, match="pressed"):
            env.step([0])
        env.reset()


def test_an_action_that_cannot_be_sent_stops_the_robot(serve, motor):
    with driving(serve(motor)) as env:
        with pytest.raises(ValueError, match="cannot send a set"):
            env.step({1})
        assert motor.speed == 0


def test_one_client_at_a_time_and_leaving_stops_the_robot(serve, motor):
    address = serve(motor)
    with driving(address) as first:
        with pytest.raises(ConnectionRefusedError, match="another client"):
            connect(address)
        first.spec.make().close()
        assert motor.speed == 0.5
        first.step([1])
    assert motor.speed == 0
    driving(address).close()


def test_a_client_that_is_dropped_unclosed_stops_the_robot(serve, motor):
    driving(serve(motor))
    wait_for(lambda: motor.speed == 0)


AGENT = """
import sys, rtrl_ros
env = rtrl_ros.connect(sys.argv[1])
env.reset()
print(env.step([0.5])[1], *{"rclpy", "mujoco", "pydantic", "torch"} & set(sys.modules))
input()
print(env.step([1])[1])
"""


def test_a_killed_client_stops_the_robot_and_needed_no_ros(serve, motor):
    address = serve(motor)
    with python(AGENT, address) as agent:
        assert agent.stdout.readline() == "0.5\n"
    wait_for(lambda: motor.speed == 0)
    driving(address).close()


def test_a_fork_leaves_its_parents_connection_alone(serve, motor):
    forks = "import os\nif not os.fork():\n    env.close()\n    sys.exit()\nos.wait()"
    with python(AGENT.replace("input()", forks), serve(motor)) as agent:
        assert agent.communicate()[0] == "0.5\n1.0\n"


def test_a_frozen_client_stops_the_robot_and_goes_on_when_it_thaws(serve, motor):
    with python(AGENT, serve(motor)) as agent:
        agent.stdout.readline()
        agent.send_signal(signal.SIGSTOP)
        wait_for(lambda: motor.speed == 0)
        agent.send_signal(signal.SIGCONT)
        assert agent.communicate("\n")[0] == "1.0\n"


def test_a_request_held_up_on_the_way_never_moves_the_robot(clock, serve, motor, stack):
    relay = stack.enter_context(closing(Relay(serve(motor))))
    with driving(relay.address) as env:
        relay.passing.clear()
        time_out(clock, partial(env.step, [1]), once=relay.holding.is_set)
        relay.passing.set()
        assert env.step([0.25])[1] == 0.25
    assert motor.commands == [0.5, 0.25]


def test_a_request_that_is_late_is_dropped_though_its_client_still_waits(clock, serve, motor, stack):
    relay = stack.enter_context(closing(Relay(serve(motor, max_delay_s=0.2))))
    with driving(relay.address) as env, ThreadPoolExecutor() as pool:
        relay.passing.clear()
        step = pool.submit(env.step, [1])
        wait_for(relay.holding.is_set)
        clock.now_s += 0.201
        relay.passing.set()
        with pytest.raises(TimeoutError, match="too late"):
            step.result()
        assert (motor.commands, motor.speed) == ([0.5], 0)


def test_a_slow_call_times_out_and_its_reply_is_not_taken_for_the_next(clock, serve, motor):
    with driving(serve(motor)) as env:
        motor.free.clear()
        time_out(clock, partial(env.step, [1]), once=lambda: motor.speed == 1)
        time_out(clock, partial(env.step, [-1]), once=lambda: env._connection._sent_s == clock.now_s)
        motor.free.set()
        assert env.step([0.25])[1] == 0.25
    assert motor.commands == [0.5, 1, 0.25]


def test_ctrl_c_in_a_step_stops_the_robot_and_waits_for_no_server(serve, motor, stack, press_ctrl_c):
    with driving(serve(motor), timeout_s=60) as env:
        motor.free.clear()
        stack.callback(motor.free.set)
        press_ctrl_c(when=lambda: motor.speed == 1)
        with pytest.raises(KeyboardInterrupt):
            env.step([1])
        motor.free.set()
        wait_for(lambda: motor.speed == 0)
        assert env.step([0.25])[1] == 0.25


def test_ctrl_c_does_not_wait_for_the_end_of_a_robots_step(serve, press_ctrl_c):
    with driving(serve(motor := EndlessMotor()), timeout_s=60) as env:
        press_ctrl_c(when=lambda: motor.speed == 1)
        with pytest.raises(KeyboardInterrupt):
            env.step([1])
        wait_for(lambda: motor.speed == 0)
        env.reset()
        assert env.step([0.25])[1] == 0.25


def test_a_batch_that_gives_up_a_step_stops_its_remote_robots(serve):
    motors = [EndlessMotor(), EndlessMotor()]
    with BatchEnv([connect(serve(motor), timeout_s=60) for motor in motors]) as batch:
        batch.reset()
        batch.step_async([[1], [1]])
        wait_for(lambda: all(motor.speed for motor in motors))
        with pytest.raises(TimeoutError):
            batch.step_wait(timeout=0)
        wait_for(lambda: not any(motor.speed for motor in motors))
        batch.reset()
        assert batch.step([[0.25], [0.5]])[1].tolist() == [0.25, 0.5]


def test_a_bad_action_for_one_remote_robot_moves_none(serve):
    motors = [Motor(), Motor()]
    with BatchEnv([connect(serve(motor)) for motor in motors]) as batch:
        batch.reset()
        with pytest.raises(ValueError, match=r"environment 1: .*finite"):
            batch.step([[0.5], [np.nan]])
        batch.step([[0.25], [0.25]])
    assert [motor.commands for motor in motors] == [[0.25], [0.25]]


def test_a_wrapped_robots_reset_ends_when_its_client_gives_up(clock, serve):
    with connect(serve(gymnasium.Wrapper(motor := EndlessMotor()))) as env:
        time_out(clock, partial(env.reset, options={"home": True}), once=lambda: motor.speed == 1)
        wait_for(lambda: motor.speed == 0)


def test_a_wrapped_robots_reset_ends_when_its_client_dies(serve):
    homing = AGENT.replace("reset()", "reset(options={'home': True})")
    with python(homing, serve(gymnasium.Wrapper(motor := EndlessMotor()))):
        wait_for(lambda: motor.speed == 1)
    wait_for(lambda: motor.speed == 0)


def test_a_server_that_ends_does_not_wait_for_the_end_of_a_robots_step(stack):
    pool, motor = stack.enter_context(ThreadPoolExecutor()), EndlessMotor()
    with serve_in_background(motor, ANY_PORT, max_delay_s=30) as address:
        step = pool.submit(stack.enter_context(driving(address)).step, [1])
        wait_for(lambda: motor.speed == 1)
    assert isinstance(step.exception(), RobotFault | OSError)


def test_leaving_drops_the_actions_that_a_wrapper_has_yet_to_play(serve):
    with connect(serve(ActionChunks(motor := SlowMotor(), 5000, lead=4999))) as env:
        env.reset()
        env.step(np.ones((5000, 1), np.float32))
    wait_for(lambda: motor.speed == 0)
    time.sleep(0.1)
    assert motor.speed == 0


def test_closing_ends_a_call_on_another_thread(serve, motor, stack):
    env = driving(serve(motor))
    motor.free.clear()
    stack.callback(motor.free.set)
    with ThreadPoolExecutor() as pool:
        step = pool.submit(env.step, [1])
        wait_for(lambda: motor.speed == 1)
        env.close()
        assert isinstance(step.exception(), gymnasium.error.ClosedEnvironmentError)


def test_reset_recovers_from_a_restarted_server(motor):
    with serve_in_background(motor, ANY_PORT, max_delay_s=5) as address:
        env = driving(address)
    assert motor.speed == 0
    with serve_in_background(motor, address, max_delay_s=5):
        with pytest.raises(ConnectionError, match=r"call reset\(\)"):
            env.step([1])
        env.reset()
        assert env.step([0.25])[1] == 0.25
    with (
        serve_in_background(gymnasium.make("CartPole-v1"), address),
        pytest.raises(ConnectionError, match="other spaces"),
    ):
        env.reset()


def test_a_missing_server_is_a_timeout_that_names_it(motor):
    with Server(motor, ANY_PORT) as server:
        pass
    with pytest.raises(TimeoutError, match=server.address):
        connect(server.address, timeout_s=0.1)


@pytest.mark.parametrize("kind", [zmq.REQ, zmq.DEALER])
def test_malformed_requests_get_an_error_and_disturb_nobody(serve, motor, kind):
    address = serve(motor)
    with driving(address) as env, zmq.Context() as context, context.socket(kind) as sock:
        sock.connect(address)
        for frames in [b""], [pickle.dumps("step")], [b"a", b"b"], [wire.pack({"method": "step"})]:
            sock.send_multipart(frames)
            assert "malformed" in wire.unpack(sock.recv_multipart()[-1])[2]["message"]
        assert motor.speed == 0.5
        assert env.step([1])[1] == 1


class Echo(Motor):
    """Like a robot, it warms up before its steps end."""

    def set_warm_up(self, warm_up):
        self.warm_up = warm_up

    def step(self, action):
        for _ in range(action["warm_ups"]):
            self.warm_up()
        return np.zeros(action["size"], np.uint8), len(action["data"]), False, False, {}


@pytest.mark.parametrize("way", ["direct", "relayed", "encrypted"])
def test_steps_of_any_size_arrive_and_only_small_direct_ones_take_the_shortcut(
    way, clock, serve, stack, tmp_path, monkeypatch
):
    keys = make_keys(tmp_path).parent if way == "encrypted" else None
    address = serve(Echo(), keys=keys)
    if way == "relayed":
        address = stack.enter_context(closing(Relay(address))).address
    sent, send = [], shortcut.Shortcut.send
    monkeypatch.setattr(shortcut.Shortcut, "send", lambda *args: send(*args) and not sent.append(args[1]))
    large = shortcut.MAX_BYTES
    with connect(address, keys=keys) as env:
        env.reset()
        for asked, answered, warm_ups in (1, 1, 1), (large, 2, 1), (3, large, 1), (4, 4, 600), (5, 5, 0):
            action = {"data": np.zeros(asked, np.uint8), "size": answered, "warm_ups": warm_ups}
            observation, reward, *_ = env.step(action)
            assert (len(observation), reward) == (answered, asked)
    assert any(b"step" in message for message in sent) == (way == "direct")


def test_others_on_the_shortcut_get_an_error_and_disturb_nobody(serve, motor):
    address = serve(motor)
    with driving(address) as env, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.connect(f"\0rtrl_ros {address}")
        for _ in range(1200):  # it has no name yet, so no reply reaches it
            sock.send(b"x")
        sock.bind("")
        sock.send(b"x")
        assert "malformed" in wire.unpack(sock.recv(shortcut.MAX_BYTES))[2]["message"]
        assert motor.speed == 0.5
        assert env.step([1])[1] == 1


def test_a_request_beyond_the_size_limit_is_refused_at_both_ends(serve, motor):
    address = serve(motor)
    with driving(address) as env, zmq.Context() as context, context.socket(zmq.DEALER) as sock:
        with pytest.raises(ValueError, match="limit"):
            env.step(np.zeros(MAX_REQUEST_BYTES, np.uint8))
        with sock.get_monitor_socket(zmq.EVENT_DISCONNECTED) as hangups:
            sock.linger = 0
            sock.connect(address)
            sock.send(bytes(MAX_REQUEST_BYTES + 1))
            assert hangups.poll(30_000)
            sock.disable_monitor()
        assert env.step([1])[1] == 1


def test_a_busy_server_survives_a_sender_that_floods_it_and_leaves(serve, motor):
    address = serve(motor)
    with driving(address) as env, ThreadPoolExecutor() as pool:
        motor.free.clear()
        step = pool.submit(env.step, [1])
        wait_for(lambda: motor.speed == 1)
        with zmq.Context() as context, context.socket(zmq.DEALER) as sock:
            sock.connect(address)
            for _ in range(1200):
                sock.send(b"x")
        time.sleep(1)  # heartbeats to the sender go on meanwhile
        motor.free.set()
        assert step.result()[1] == 1


@pytest.mark.parametrize(("size", "kept"), [(1, MAX_WAITING_REQUESTS), (MAX_WAITING_BYTES // 4, 4)])
def test_one_peers_waiting_requests_are_limited_and_crowd_out_no_others(size, kept):
    inbox, message = Inbox(), bytes(size)
    for _ in range(2):
        for peer in [b"flood"] * (kept + 5) + [b"other"]:
            inbox.put([peer], message)
        peers = [route[0] for route, _ in iter(inbox.take, None)]
        assert peers == [b"flood", b"other"] + [b"flood"] * (kept - 1)


@pytest.mark.parametrize("address", ["tcp://0.0.0.0:0", "tcp://*:*", "[::]:0"])
def test_only_loopback_is_served_without_keys(motor, address):
    with pytest.raises(ValueError, match="rtrl keys"):
        Server(motor, address)


@pytest.mark.parametrize(
    "address", ["", 5555, "a..b:1", "tcp://localhost", "ipc:///tmp/a", "http://localhost:1"]
)
def test_a_bad_address_is_named(address):
    with pytest.raises(ValueError, match="not an address"):
        connect(address)


def test_a_taken_port_is_named(serve, motor):
    with pytest.raises(OSError, match="already in use"):
        Server(motor, serve(motor, "localhost:0"))


def test_only_the_clients_made_for_a_server_get_in(serve, motor, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    make_keys(ours)
    second, stranger = make_keys(ours, "gpu"), make_keys(theirs)
    address = serve(motor, keys=ours)
    with pytest.raises(PermissionError, match="keys"):  # it expects another server
        connect(address, keys=stranger)
    (theirs / "server.key").write_bytes((ours / "server.key").read_bytes())
    for keys in stranger, ours / "server.key_secret", None:
        with pytest.raises(PermissionError, match="keys"):
            connect(address, keys=keys)
    assert not motor.commands
    for keys in ours, second:
        driving(address, keys=keys).close()
    assert motor.commands == [0.5, 0.5]


def test_keys_are_private_and_never_replaced(tmp_path):
    command = [sys.executable, "-m", "rtrl_ros", "keys", tmp_path / "keys"]
    subprocess.run(command, check=True, umask=0)
    made = {path: path.read_bytes() for path in (tmp_path / "keys").iterdir()}
    assert len(made) == 4
    assert not any(path.stat().st_mode & 0o077 for path in made)
    assert "already has keys" in subprocess.run(command, capture_output=True, text=True).stderr
    make_keys(tmp_path / "keys", "other")
    assert all(path.read_bytes() == content for path, content in made.items())
    with pytest.raises(ValueError, match="cannot name a client"):
        make_keys(tmp_path, "../x")


def test_bad_key_files_are_named(motor, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"server\.key_secret"):
        Server(motor, ANY_PORT, keys=tmp_path)
    secret = make_keys(tmp_path)
    with pytest.raises(ValueError, match="no secret key"):
        connect(ANY_PORT, keys=secret.with_suffix(".key"))
    secret.write_text('public-key = "short"')
    with pytest.raises(ValueError, match="not a key file"):
        connect(ANY_PORT, keys=secret)


def test_connections_leave_no_descriptor_or_thread(serve, motor):
    def counts():
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    address = serve(motor)
    descriptors, threads = counts()
    for _ in range(10):
        driving(address).close()
    wait_for(lambda: counts()[0] <= descriptors and counts()[1] <= threads)
