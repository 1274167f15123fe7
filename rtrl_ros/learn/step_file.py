"""A bag's steps in the learner's form, in a file beside it. To resume, nothing is replayed or encoded."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from rtrl_ros.core.task import Task
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.resolved_task import meaning_of_steps
from rtrl_ros.learn.segment import Segment

_READ_BYTES = 4 << 20
_FLAGS = "stalled", "takeover", "action_known"


def row_type(state_size: int, action_size: int) -> np.dtype:
    """A state, and the step that led to it. An episode's first row has the index 0."""
    return np.dtype(
        [
            ("state", "<f4", (state_size,)),
            ("action", "<f4", (action_size,)),
            ("reward", "<f8"),
            ("seed", "<u8"),  # of the episode, by which it is found in the bag
            *((name, "u1") for name in (*_FLAGS, "terminated")),
            ("index", "<u4"),  # last, so that a row which ends in a power cut's zeros is no step
        ]
    )


class StepFile:
    """Its name is a digest of all that its numbers depend on, so another task or encoder finds none."""

    def __init__(self, bag: Path, task: Task, interface: Interface) -> None:
        encoder = interface.encoder
        meaning = [meaning_of_steps(task), task.config.dt, interface.describe(), encoder and encoder.digest]
        self.path = bag / f"steps-{hashlib.sha256(json.dumps(meaning).encode()).hexdigest()[:16]}.bin"
        self.row_type = row_type(interface.state_size, interface.action_size)

    def read(self) -> Iterator[tuple[int, int, Segment]]:
        """Each piece of an episode, after its seed and the index of its last step."""
        rows, count = np.empty(0, self.row_type), 1 + _READ_BYTES // self.row_type.itemsize
        with self.path.open("rb") as file:
            while len(block := np.fromfile(file, self.row_type, count)):
                rows = np.concatenate([rows[-1:], block])
                for piece in np.split(rows, 1 + np.flatnonzero(np.diff(rows["index"]) != 1)):
                    if len(piece) > 1:
                        yield int(piece["seed"][-1]), int(piece["index"][-1]), _segment(piece)


def _segment(rows: np.ndarray) -> Segment:
    steps = rows[1:]
    stalled, takeover, is_known = (steps[name] != 0 for name in _FLAGS)
    return Segment(
        {"state": rows["state"].copy()},
        steps["action"].copy(),
        steps["reward"].copy(),
        stalled,
        takeover,
        is_known & (np.abs(steps["action"]) <= 1).all(axis=1),  # or the file is damaged
        terminated=bool(steps["terminated"][-1]),
    )


class StepWriter:
    """Appends on a thread, since the robot must not wait for the disk."""

    def __init__(self, file: StepFile) -> None:
        self._file, self._thread = file, ThreadPoolExecutor(1)
        self._writes: list[Future[None]] = []

    def add(self, seed: int, last_index: int, segment: Segment) -> None:
        """Raises the `OSError` of an earlier write."""
        while self._writes and self._writes[0].done():
            self._writes.pop(0).result()
        rows = np.zeros(len(segment) + 1, self._file.row_type)
        rows["state"], rows["seed"] = segment.inputs["state"], seed
        rows["index"] = np.arange(last_index - len(segment), last_index + 1)
        steps = rows[1:]
        steps["action"], steps["reward"] = segment.actions, segment.rewards
        steps["terminated"][-1] = segment.terminated
        for name in _FLAGS:
            steps[name] = getattr(segment, name)
        self._writes.append(self._thread.submit(self._append, steps if rows["index"][0] else rows))

    def close(self) -> None:
        self._thread.shutdown()

    def _append(self, rows: np.ndarray) -> None:
        with self._file.path.open("ab") as file:
            file.write(rows.tobytes())
