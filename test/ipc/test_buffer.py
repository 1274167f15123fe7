import multiprocessing
import os
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rig import wait_for

from rtrl_ros import SharedBuffer

spawn = multiprocessing.get_context("spawn")


@given(length=st.integers(1, 9), writes=st.integers(0, 40), n=st.integers(1, 12), as_tuple=st.booleans())
def test_a_window_is_the_last_writes_or_an_error(length, writes, n, as_tuple):
    ring = SharedBuffer(2, np.float64, length)
    for index in range(writes):
        assert ring.write((index, -index) if as_tuple else np.array([index, -index]), 10 * index) == index
    if n > min(length, writes):
        with pytest.raises(ValueError, match="cannot read"):
            ring.read(n)
        return
    data, times, indices = ring.read(n)
    expected = list(range(writes - n, writes))
    assert data.tolist() == [[index, -index] for index in expected]
    assert times.tolist() == [10 * index for index in expected]
    assert indices.tolist() == expected


def test_each_reader_has_its_own_cursor_and_is_told_what_it_lost():
    ring = SharedBuffer((), np.int32, 4)
    other = ring.reader()
    assert not ring.updated()
    for value in range(10):
        ring.write(value)
    assert ring.read_update(2)[0].tolist() == [8, 9]
    assert (ring.lost, ring.updated(), other.updated()) == (6, False, True)
    ring.write(10)
    ring.read_update()
    assert ring.lost == 0
    ring.set_data_update(True)
    assert ring.updated()
    other.set_data_update(False)
    assert not other.updated()


@pytest.mark.parametrize("sample", [1.0, (1.0,), [1, 2, 3], np.zeros((2, 1))])
def test_a_misshapen_sample_is_not_broadcast(sample):
    ring = SharedBuffer(2, np.float64, 3)
    with pytest.raises(ValueError, match="shape"):
        ring.write(sample)
    assert ring.count == 0


def test_reads_are_copies_and_nothing_is_in_dev_shm():
    ring = SharedBuffer(1, np.uint8, 1)
    ring.write([1])
    data = ring.read()[0]
    ring.write([2])
    ring.write([3])
    assert data.tolist() == [[1]]
    assert os.readlink(f"/proc/self/fd/{ring.fileno()}").startswith("/memfd:")


def write_for_ever(ring):
    while True:
        ring.write(np.full(ring.shape, ring.count))


def is_whole(window):
    data, _, indices = window
    return bool((data == indices[:, None]).all())


def read_and_count(ring, reads, torn):
    ring.wait()
    while True:
        torn.value += not is_whole(ring.read(min(2, ring.count)))
        reads.value += 1


def write_later(ring):
    time.sleep(0.1)
    ring.write([7])


def test_no_read_is_torn_and_no_death_holds_anybody_up():
    ring = SharedBuffer(20_000, np.int64, 3)
    counters = [(spawn.RawValue("q"), spawn.RawValue("q")) for _ in range(2)]
    writer = spawn.Process(target=write_for_ever, args=(ring,), daemon=True)
    readers = [spawn.Process(target=read_and_count, args=(ring, *pair), daemon=True) for pair in counters]
    for process in (writer, *readers):
        process.start()
    wait_for(lambda: all(reads.value > 3000 for reads, _ in counters), 60)

    readers[0].kill()  # each spends nearly all its time in a copy
    count = ring.count
    wait_for(lambda: ring.count > count + 100)
    writer.kill()
    writer.join()
    reads = counters[1][0].value
    wait_for(lambda: counters[1][0].value > reads + 100)
    readers[1].kill()
    for reader in readers:
        reader.join()
    assert [torn.value for _, torn in counters] == [0, 0]
    assert is_whole(ring.read(3))
    ring.write(np.full(ring.shape, ring.count))  # a new writer carries on
    assert is_whole(ring.read(3))


def test_wait_wakes_on_another_process_and_times_out():
    ring = SharedBuffer(1, np.int8, 2)
    assert not ring.wait(0.01)
    writer = spawn.Process(target=write_later, args=(ring,))
    writer.start()
    assert ring.wait(60)
    assert ring.read_update()[0].tolist() == [[7]]
    writer.join()


@given(writes=st.integers(3, 20))
def test_marks_are_the_times_and_tags_across_the_wrap(writes):
    ring = SharedBuffer(1, np.float64, 3)
    for index in range(writes):
        ring.write((0.0,), -index, tag=2**63 + index)
    times, tags = ring.marks(writes - 3, writes)
    assert np.frombuffer(times, np.int64).tolist() == [-index for index in range(writes - 3, writes)]
    assert np.frombuffer(tags, np.uint64).tolist() == [2**63 + index for index in range(writes - 3, writes)]
