import contextlib
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtrl_ros.journal import Journal
from rtrl_ros.ros.tap import LOST, Gaps, Tap


@given(st.lists(st.none() | st.tuples(st.binary(max_size=20), st.binary(max_size=300)), max_size=80))
def test_each_message_is_read_in_order_or_counted_as_dropped(script):
    with contextlib.closing(Journal(512)) as journal:
        kept, read, lost = [], [], 0
        for number, message in enumerate([*script, None]):
            if message is None:
                read += journal.read()
                continue
            journal.write(message[0], number, message[1])
            if journal.take_drops():
                lost += 1
            else:
                kept.append((message[0], number, message[1]))
        assert read == kept
        assert journal.dropped == lost


def test_a_large_message_outlives_its_writer_and_a_new_writer_goes_on(closing):
    reader, frame = closing(Journal(1 << 20)), os.urandom(200_000)
    for number, payload in enumerate([frame, memoryview(bytearray(frame))]):
        with contextlib.closing(Journal(fd=reader.fileno())) as writer:
            writer.write(b"camera", number, payload)
    assert list(reader.read()) == [(b"camera", 0, frame), (b"camera", 1, frame)]


def test_read_takes_what_was_there_when_it_was_called(closing):
    journal = closing(Journal(512))
    journal.write(b"", 1, b"early")
    first = journal.read()
    journal.write(b"", 2, b"late")
    assert [time_ns for _, time_ns, _ in first] == [1]
    assert [time_ns for _, time_ns, _ in journal.read()] == [2]


def test_a_writer_that_waits_loses_nothing(closing):
    journal, read = closing(Journal(1024)), []
    journal.wait_for_room = lambda: os.sched_yield() or True
    writer = threading.Thread(target=lambda: [journal.write(b"", n, bytes(n % 200)) for n in range(300)])
    writer.start()
    while writer.is_alive():
        read += journal.read()
        writer.join(0.001)
    read += journal.read()
    assert read == [(b"", n, bytes(n % 200)) for n in range(300)]


def test_waiting_ends_for_a_message_that_can_never_fit(closing):
    journal = closing(Journal(256))
    journal.wait_for_room = lambda: True
    journal.write(b"", 0, bytes(1000))
    assert journal.dropped == 1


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
    journal = closing(Journal(512))
    gaps = Gaps(Tap(journal), "/t", lambda: publishers)
    for number in numbers:
        gaps.see(number, 0)
    assert list(journal.read()) == [(LOST, 0, note) for note in notes]
