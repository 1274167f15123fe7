"""The environments that are compared, each driven in a process of its own."""

import json
import logging
import os
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray

from rtrl_ros.config.code import load_code
from rtrl_ros.ros.codec import FieldReader, Template, interface_class
from rtrl_ros.ros.context import open_node
from rtrl_ros.ros.rcl import signal_messages
from rtrl_ros.system.process import adopt, clear_eventfd, new_eventfd
from rtrl_ros.tools.bench.scenario import COMMAND, JOINT_STATE, Scenario

Step = Callable[[float], float]
"""Sends a number as the command, and returns the number of the newest sample at the step's end."""

_WARM_UP_S = 1.0


def stepper(env: gymnasium.Env, scenario: Scenario) -> Step:
    observation, _ = env.reset()
    state = observation["state"] if scenario.cameras else observation
    newest = len(state) // (scenario.sensors * scenario.window) * (scenario.window - 1)
    action = np.zeros(scenario.joints, np.float32)

    def step(number: float) -> float:
        action[0] = number
        observation = env.step(action)[0]
        return (observation["state"] if scenario.cameras else observation)[newest]

    return step


@contextmanager
def ours(scenario: Scenario, namespace: str) -> Iterator[Step]:
    with gymnasium.make("rtrl_ros/Task-v0", config=scenario.task(namespace)) as env:
        yield stepper(env, scenario)


@contextmanager
def plain(scenario: Scenario, namespace: str) -> Iterator[Step]:
    """As people write it: an executor on a thread keeps the latest messages, and a step sleeps."""
    latest: dict[str, np.ndarray] = {}

    def on_state(message: JointState) -> None:
        latest["state"] = np.array(message.position)

    def on_frame(message: Image) -> None:
        latest["frame"] = np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3)

    with open_node("plain", namespace) as node:
        node.create_subscription(JointState, "state_0", on_state, qos_profile_sensor_data)
        for index in range(scenario.cameras):
            node.create_subscription(Image, f"camera_{index}", on_frame, 2)
        publisher = node.create_publisher(Float64MultiArray, "commands", 10)
        executor = SingleThreadedExecutor(context=node.context)
        executor.add_node(node)
        (spinner := threading.Thread(target=executor.spin, daemon=True)).start()
        while "state" not in latest or not publisher.get_subscription_count():
            time.sleep(0.01)
        due = time.monotonic()

        def step(number: float) -> float:
            nonlocal due
            publisher.publish(Float64MultiArray(data=[number] * scenario.joints))
            due = max(due + scenario.dt, time.monotonic())
            time.sleep(max(0.0, due - time.monotonic()))
            return latest["state"][0]

        yield step
        executor.shutdown()
        spinner.join()


@contextmanager
def bare(scenario: Scenario, namespace: str) -> Iterator[Step]:
    """The floor: one thread that answers every nth sample at once, with no environment and no safety."""
    read = FieldReader(JOINT_STATE, ["position[0]"]).read
    encode = Template(Float64MultiArray(data=[0.0] * scenario.joints), ["data[0]"]).encode
    with open_node("bare", namespace) as node:
        subscription = node.create_subscription(JointState, "state_0", print, qos_profile_sensor_data)
        for index in range(scenario.cameras):  # DDS receives their frames, and nothing reads them
            node.create_subscription(Image, f"camera_{index}", print, 2)
        publish = node.create_publisher(interface_class(COMMAND), "commands", 10).handle.publish_raw
        signal_messages(subscription, arrivals := new_eventfd())

        def step(number: float) -> float:
            publish(encode([number], 0))
            left = max(1, round(scenario.dt * scenario.rate_hz))
            while left > 0:
                select.select([arrivals], (), ())
                clear_eventfd(arrivals)
                while taken := subscription.handle.take_message(JointState, True):
                    left, payload = left - 1, taken[0]
            return read(payload)[0]

        yield step
        signal_messages(subscription, None)


SUBJECTS = {"rtrl_ros": ours, "plain rclpy": plain, "bare DDS": bare}


def _family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(member for file in lists for child in file.read_text().split() for member in _family(int(child))),
    ]


def _cpu_s() -> float:
    # Each process's CPU clock, by the id that Linux gives it. /proc counts too coarsely.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in _family(os.getpid()))


def _resident_mb() -> float:
    pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in _family(os.getpid()))
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def _compute_for_ever() -> None:
    while True:
        sorted(str(number) for number in range(500))


def main() -> None:
    parent = adopt()
    settings: dict[str, Any] = parent.settings
    scenario = Scenario(**settings["scenario"])
    logging.getLogger("rtrl_ros").addFilter(lambda record: "overran" not in record.msg)
    subject = SUBJECTS.get(settings["subject"]) or load_code(settings["subject"])
    with subject(scenario, settings["namespace"]) as step:
        if scenario.busy_thread:
            threading.Thread(target=_compute_for_ever, daemon=True).start()
        began = time.monotonic()
        while time.monotonic() < began + _WARM_UP_S:
            step(0.0)
        cpu_s, began, steps = _cpu_s(), time.monotonic(), 0
        step(0.0)
        number = step(0.0)
        while (elapsed_s := time.monotonic() - began) < settings["seconds"]:
            number, steps = step(number), steps + 1
        usage = {"steps": steps, "cpu": (_cpu_s() - cpu_s) / elapsed_s, "memory_mb": _resident_mb()}
    os.write(parent.fds[0], json.dumps(usage).encode())


if __name__ == "__main__":
    main()
