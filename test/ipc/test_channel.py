import os
import socket

import numpy as np
import pytest

from rtrl_ros import RobotFault
from rtrl_ros.ipc.channel import Channel, PeerEnded


@pytest.fixture
def sockets():
    near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with near, far:
        yield near, far


@pytest.fixture
def ends(sockets):
    return [Channel(end, [], lambda: "it has gone") for end in sockets]


def test_any_mix_of_sizes_arrives_whole_and_in_order_however_far_behind_the_reader_is(ends):
    rng, expected = np.random.default_rng(0), ([], [])

    def receive(side):
        if message := ends[side].receive():
            np.testing.assert_equal(message, expected[side].pop(0))

    for share_of_sends in (0.5, 1.0, 0.3):
        for number in range(600):
            side = rng.integers(2)
            if rng.random() < share_of_sends:
                message = number, rng.integers(0, 256, rng.choice([3, 20_000, 40_000, 90_000]), np.uint8)
                ends[side].send(*message)
                expected[1 - side].append(message)
            else:
                receive(side)
    for _ in range(sum(map(len, expected)) + 1):
        receive(0), receive(1)
    assert expected == ([], [])


def test_ends_that_take_turns_use_their_memory_again(ends, monkeypatch):
    (agent, task), made, create = ends, [], os.memfd_create
    monkeypatch.setattr(os, "memfd_create", lambda name: made.append(name) or create(name))
    frames = []
    for value in range(5):
        agent.send("step")
        assert task.receive() == ("step",) and agent.awaits_answer
        task.send(np.full(1 << 20, value, np.uint8))
        frames += agent.receive()
    assert [set(frame[::999]) for frame in frames] == [{value} for value in range(5)]
    assert len(made) == 1 and not agent.awaits_answer


def test_last_words_and_an_error_come_before_the_end(sockets, ends):
    near, far = ends
    near.send("never read")
    far.send("last")
    far.send_error(RobotFault("the arm is gone"))
    sockets[1].close()
    near.send("to nobody")
    assert near.receive() == ("last",)
    with pytest.raises(RobotFault, match="the arm is gone"):
        near.receive()
    for _ in range(2):
        with pytest.raises(PeerEnded, match="it has gone"):
            near.receive(None)


def test_a_death_is_noticed_though_a_fork_keeps_the_socket_open(sockets):
    death = os.eventfd(1)
    with pytest.raises(PeerEnded):
        Channel(sockets[0], [death], str).receive(None)
    os.close(death)
