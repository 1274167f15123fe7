import contextlib
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtrl_ros.ipc.message_queue import MessageQueue
from rtrl_ros.ros.capture import LOST, Capture, Gaps


@given(st.lists(st.none() | st.tuples(st.binary(max_size=20), st.binary(max_size=300)), max_size=80))
def test_each_message_is_read_in_order_or_counted_as_dropped(script):
    with contextlib.closing(MessageQueue(512)) as queue:
        kept, read, lost = [], [], 0
        for number, message in enumerate([*script, None]):
            if message is None:
                read += queue.read()
                continue
            queue.write(message[0], number, message[1])
            if queue.take_drops():
                lost += 1
            else:
                kept.append((message[0], number, message[1]))
        assert read == kept
        assert queue.dropped == lost


def test_a_large_message_outlives_its_writer_and_a_new_writer_goes_on(closing):
    reader, frame = closing(MessageQueue(1 << 20)), os.urandom(200_000)
    for number, payload in enumerate([frame, memoryview(bytearray(frame))]):
        with contextlib.closing(MessageQueue(fd=reader.fileno())) as writer:
            writer.write(b"camera", number, payload)
    assert list(reader.read()) == [(b"camera", 0, frame), (b"camera", 1, frame)]


def test_read_takes_what_was_there_when_it_was_called(closing):
    queue = closing(MessageQueue(512))
    queue.write(b"", 1, b"early")
    first = queue.read()
    queue.write(b"", 2, b"late")
    assert [time_ns for _, time_ns, _ in first] == [1]
    assert [time_ns for _, time_ns, _ in queue.read()] == [2]


def test_a_writer_that_waits_loses_nothing(closing):
    queue, read = closing(MessageQueue(1024)), []
    queue.wait_for_room = lambda: os.sched_yield() or True
    writer = threading.Thread(target=lambda: [queue.write(b"", n, bytes(n % 200)) for n in range(300)])
    writer.start()
    while writer.is_alive():
        read += queue.read()
        writer.join(0.001)
    read += queue.read()
    assert read == [(b"", n, bytes(n % 200)) for n in range(300)]


def test_waiting_ends_for_a_message_that_can_never_fit(closing):
    queue = closing(MessageQueue(256))
    queue.wait_for_room = lambda: True
    queue.write(b"", 0, bytes(1000))
    assert queue.dropped == 1


@pytest.mark.parametrize(
    ("numbers", "publishers", "notes"),
    [
        ([7, 8, 11, 12, 14], 1, [b"2 /t", b"1 /t"]),
        ([None, None, -1, -1], 1, []),  # an RMW with no numbers
        ([5, 900, 6, 901], 2, []),
        ([900, 1, 901], 1, []),  # the second publisher has left again
    ],
)
def test_only_true_gaps_are_noted(closing, numbers, publishers, notes):
    queue = closing(MessageQueue(512))
    gaps = Gaps(Capture(queue), "/t", lambda: publishers)
    for number in numbers:
        gaps.see(number, 0)
    assert list(queue.read()) == [(LOST, 0, note) for note in notes]
