"""The openpi client, against a small server of the same protocol."""

import contextlib
import socket
import threading

import msgpack
import numpy as np
import pytest
from rig import wait_for
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from rtrl_ros import RealTimeEnv, RobotFault
from rtrl_ros.learn.policy import load_policy
from rtrl_ros.policies.openpi import MAX_REPLY_BYTES


def array(values, **wrong):
    values = np.asarray(values, np.float32)
    plain = {"__ndarray__": True, "data": values.tobytes(), "dtype": "<f4", "shape": values.shape} | wrong
    return {key.encode(): value for key, value in plain.items()}


def reply(values, **wrong):
    return msgpack.packb({"actions": array(values, **wrong), "server_timing": {"infer_ms": 1.0}})


def as_array(plain):
    if b"__ndarray__" not in plain:
        return plain
    return np.frombuffer(plain[b"data"], plain[b"dtype"]).reshape(plain[b"shape"])


class Server:
    """With an `answer` of None it hangs."""

    def __init__(self, answer):
        self.answer, self.requests, self.connections = answer, [], []
        self._server = serve(self._handle, "127.0.0.1", 0, max_size=None)
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _handle(self, connection):
        self.connections.append(connection)
        with contextlib.suppress(ConnectionClosed):
            connection.send(msgpack.packb({}))
            for request in connection:
                self.requests.append(msgpack.unpackb(request, object_hook=as_array))
                if self.answer is not None:
                    connection.send(self.answer)

    def close(self):
        self._server.shutdown()


@pytest.fixture(scope="module")
def env():
    return RealTimeEnv("arm_pick_camera", lockstep=True, instruction="lift it")


@pytest.fixture
def fitting(env, closing):
    return closing(Server(reply(np.arange(8)[:, None] * np.ones(env.action_space.shape))))


def test_by_default_each_part_is_sent_under_its_own_name(env, fitting):
    observation = env.observation_space.sample()
    with load_policy(fitting.url, env) as policy:
        assert [policy(observation)[0] for _ in range(2)] == [0, 1]
    request = fitting.requests[1]
    assert request.pop("prompt") == "lift it"
    np.testing.assert_equal(request, {f"observation/{key}": it for key, it in observation.items()})


def test_the_address_names_the_models_keys(env, fitting):
    observation, query = (
        env.observation_space.sample(),
        "q=state[1:3]&images.high=front&channels=first&prompt=go",
    )
    with load_policy(f"{fitting.url}?{query}", env) as policy:
        policy(observation)
    images = {"high": observation["front"].transpose(2, 0, 1)}
    np.testing.assert_equal(
        fitting.requests[1], {"q": observation["state"][1:3], "images": images, "prompt": "go"}
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("a=frnt", "Did you mean 'front'"),
        ("timout=3", "Did you mean 'timeout'"),
        ("timeout=nan", "needs seconds"),
        ("a=state[5:900]", "counted from 0"),
        ("a=state&a.b=front", "both a value and a map"),
        ("state", "bad query field"),
    ],
)
def test_a_mistake_in_the_address(env, fitting, query, message):
    with pytest.raises(ValueError, match=message):
        load_policy(f"{fitting.url}?{query}", env)
    assert not fitting.connections


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "first_timeout of 0.1 s has passed"),
        (
            "Traceback\nKeyError: 'observation/image'\n",
            "KeyError: 'observation/image'.*It was sent observation/",
        ),
        (bytes(MAX_REPLY_BYTES + 1), "too big"),
        (reply(np.zeros((8, 32))), r"shape \(8, 32\)"),
        (reply(np.zeros((0, 4))), r"shape \(0, 4\)"),
        (reply([1, 2], dtype="|O"), "an array called `actions`"),
        (reply([1, 2], shape=[1 << 40, 4]), "an array called `actions`"),
        (msgpack.packb({"action": [1]}), "an array called `actions`"),
        (msgpack.packb([[1]]), "an array called `actions`"),
        (b"\x91" * 100_000, "an array called `actions`"),
        (b"\xdd\xff\xff\xff\xff", "an array called `actions`"),
    ],
    ids=lambda it: it[:12] if isinstance(it, str) else "",
)
def test_a_bad_answer_is_found_while_loading(env, closing, answer, message):
    with pytest.raises(RobotFault, match=message):
        load_policy(closing(Server(answer)).url + "?first_timeout=0.1" * (answer is None), env)


@pytest.mark.parametrize(("listens", "message"), [(False, "refused"), (True, "timed out")])
def test_a_port_with_no_server(env, listens, message):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        with pytest.raises(RobotFault, match=message):
            load_policy(f"ws://127.0.0.1:{port.getsockname()[1]}?connect_timeout=0.1", env)


def test_a_server_that_dies_stops_the_robot_with_actions_left_and_may_come_back(arm, make, closing):
    """The watchdog's time-out is a minute, so the stop is the policy's own."""
    server, env = closing(Server(reply(np.full((10_000, 2), 0.5)))), make(arm.task())
    policy = closing(load_policy(server.url, env))
    observation, _ = env.reset()
    env.step(policy(observation))
    wait_for(arm.moves)
    server.connections[0].socket.shutdown(socket.SHUT_RDWR)
    with pytest.raises(RobotFault, match="closed the connection"):
        for _ in range(1000):
            env.step(policy(observation))
    arm.wait_until_stopped()
    assert policy(env.reset()[0]).tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "timeout of 1 s"),
        (reply([np.nan] * 4), "not finite"),
        (msgpack.packb({"actions": [1e308] * 4}), "not finite"),
    ],
)
def test_a_server_that_fails_later_is_a_fault(env, fitting, answer, message):
    with load_policy(f"{fitting.url}?timeout=1", env) as policy, pytest.raises(RobotFault, match=message):
        fitting.answer = answer
        policy(env.observation_space.sample())
