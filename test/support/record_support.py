"""What the tests of recording share: live runs to compare with, and bags that others wrote."""

import time
from collections import defaultdict
from functools import cache, partial

import numpy as np
import psutil
from gymnasium import spaces
from rclpy.qos import QoSProfile
from rig import LATCHED, Rig
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import rtrl_ros
from rtrl_ros.cli import main
from rtrl_ros.record.bag.definitions import definition
from rtrl_ros.ros.codec import interface_class


class Everything(rtrl_ros.Task):
    """Uses all that a Task can see, and keeps state from step to step."""

    observation_space = spaces.Dict(
        seen=spaces.Box(-np.inf, np.inf, (9,), np.float64), phase=spaces.Discrete(3, start=-1)
    )
    action_space = spaces.Discrete(3)

    def reset(self, sensors, rng, options):
        goal = options["goal"] / options["scale"] if options else np.zeros(1)
        self.sum, self.last = rng.uniform() + float(goal.sum()), 0
        for _ in range(self.config.params.get("settle", 3)):
            sensors = yield {"arm": [0.1, 0.1]}
            self.sum += sensors["arm"].since_last_step.sum()

    def observe(self, sensors):
        arm = sensors["arm"]
        seen = [
            *arm.window[0],
            arm.age,
            arm.times[0],
            arm.indices[0],
            sensors.time,
            self.sum,
            *sensors.applied,
        ]
        return {"seen": np.array(seen), "phase": self.last - 1}

    def evaluate(self, sensors):
        self.sum += sensors["arm"].since_last_step.sum()
        return np.array([self.sum, len(sensors["arm"].since_last_step)]), np.array([False, self.last == 2])

    def actuate(self, action, sensors):
        self.last = int(action)
        return {"arm": [0.3 * action, -0.2]}


class EndsEarly(rtrl_ros.Task):
    def reset(self, sensors, rng, options):
        self.steps = 0

    def evaluate(self, sensors):
        self.steps += 1
        return 1.0, self.steps == 4


class Dial(rtrl_ros.Communicator):
    """A device that reads back what it was last sent, and counts."""

    def open(self):
        self.count, self.value = 0, 0.0

    def read(self):
        time.sleep(0.005)
        self.count += 1
        return [self.count, self.value]

    def write(self, values):
        self.value = values[0]


def play(env, actions, **reset):
    """One live episode, by the names of `Episode`."""
    live = defaultdict(list, observations=[env.reset(**reset)[0]])
    for action in actions:
        *values, info = env.step(action)
        for name, value in zip(
            ("observations", "rewards", "terminations", "truncations"), values, strict=True
        ):
            live[name].append(value)
        live["actions"].append(np.asarray(info["applied_action"], env.action_space.dtype))
        live["asked"].append(np.asarray(action, env.action_space.dtype))
    return dict(live)


def assert_same(episode, live):
    for name, values in live.items():
        got = getattr(episode, name)
        if isinstance(got, dict):
            for key in values[0]:
                np.testing.assert_array_equal(
                    got[key], np.array([value[key] for value in values]), strict=True
                )
        else:
            np.testing.assert_array_equal(got, np.array(values), err_msg=name, strict=True)


def rtrl(capsys, *arguments):
    """The exit status, and all that was printed."""
    status = main(list(map(str, arguments)))
    return status, "".join(capsys.readouterr())


def command_line(process):
    """A process that is ending, or has ended, has none."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def children_called(name, owner=None):
    children = (owner or psutil.Process()).children(recursive=True)
    return [child for child in children if name in "".join(command_line(child)[-1:])]


def read_with_rosbags(path):
    """`(topic, type, log time, payload)` in time order, by a reader that knows nothing of rtrl_ros."""
    with Reader(path) as reader:
        return [(c.topic, c.msgtype, time_ns, bytes(data)) for c, time_ns, data in reader.messages()]


STEP = "rtrl_ros/msg/Step"


@cache
def _step_store():
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition(STEP)[1].decode(), STEP))
    return store


def steps_of(messages):
    return [_step_store().deserialize_cdr(data, kind) for _, kind, _, data in messages if kind == STEP]


def with_steps_edited(messages, edit):
    """`edit` changes each Step in place."""
    for topic, kind, time_ns, data in messages:
        if kind == STEP:
            edit(step := _step_store().deserialize_cdr(data, kind))
            data = bytes(_step_store().serialize_cdr(step, kind))
        yield topic, kind, time_ns, data


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def write_with_rosbags(path, messages, storage="mcap"):
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()]) as writer:
        connections = {}
        for topic, kind, time_ns, payload in messages:
            if topic not in connections:
                text = definition(kind)[1].decode()
                connections[topic] = writer.add_connection(
                    topic, kind, msgdef=text, rihs01="RIHS01_" + "0" * 64
                )
            writer.write(connections[topic], time_ns, payload)
    return path


class PlainRecorder(Rig):
    """Does what `ros2 bag record` does: it subscribes, and logs each message at the time that DDS got it."""

    def __init__(self, topics):
        super().__init__()
        self.messages = []
        for topic, kind in topics.items():
            qos = LATCHED if topic.endswith("rtrl/task") else QoSProfile(depth=5000)
            log = partial(self._log, topic, kind)
            self.node.create_subscription(interface_class(kind), topic, log, qos, raw=True)

    def _log(self, topic, kind, data, info):
        self.messages.append((topic, kind, info["received_timestamp"], data))

    def has_passed(self, topic, time_ns):
        return any(name == topic and at > time_ns for name, _, at, _ in list(self.messages))

    def count(self, ending):
        return sum(message[0].endswith(ending) for message in list(self.messages))
