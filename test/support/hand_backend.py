"""A back end with no robot: a test writes the samples, and reads what was sent."""

import math

from rtrl_ros.config import load_config
from rtrl_ros.core.backend import Snapshot
from rtrl_ros.core.loop import Loop
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.core.step_record import StepRecord
from rtrl_ros.env.build import build_task


class HandBackend:
    """Each step lasts `dt`. In it `move(self)` runs, and then each of `rows` becomes a sample."""

    wants_steps = True

    def __init__(self, task, move, rows):
        self.config, self.move = task.config, move
        self.buffers = {name: make_buffer(task.config, name, layout) for name, layout in task.layouts.items()}
        self.rows = {name: [0.0] * layout.shape[0] for name, layout in task.layouts.items()} | rows
        self.applied = [0.0] * task.config.command_size
        self.sent, self.steps, self.stops, self.time_ns = [], [], 0, 10**9
        self.person = None
        """Their command, while they have control."""

    def sample(self, **rows):
        self.rows |= rows
        for name, row in self.rows.items():
            self.buffers[name].write(tuple(map(float, row)), self.time_ns)

    def prepare(self, seed, wait_for_person=False):
        for _ in range(max(sensor.window for sensor in self.config.sensors.values())):
            self.sample()
        return self.peek()

    def begin(self, refresh):
        return self.peek()

    def send(self, values):
        self.sent.append(list(values))
        self.applied = [0.0 if math.isnan(value) else value for value in values]

    def wait(self, prefetch):
        self.applied = self.person or self.applied
        self.time_ns += round(self.config.dt * 1e9)
        self.move(self)
        self.sample()
        prefetch(self.peek())
        return self.peek()

    def peek(self):
        ends = [buffer.count for buffer in self.buffers.values()]
        now = self.time_ns
        return Snapshot(now, now, ends, [now] * len(ends), self.applied, takeover=self.person is not None)

    def stop(self):
        self.stops += 1

    def end_episode(self):
        pass

    def clear_interrupt(self):
        pass

    def report(self, step):
        self.steps.append(StepRecord.unpack(step))

    def close(self):
        pass


def hand_loop(config, move=lambda backend: None, rows=None, **overrides):
    """A loop and its back end, before the first reset."""
    task = build_task(load_config(config, **overrides))
    backend = HandBackend(task, move, rows or {})
    return Loop(task, backend), backend
