"""Step time, command skew, CPU and memory of many robots, beside Gymnasium's own vector environments.

Usage: [KINDS="rtrl_ros Sync Async"] vector.py [COUNT ...].
One plain rclpy process plays all the robots; it is not counted.
"""

import logging
import multiprocessing
import os
import sys
import time
from functools import partial

import gymnasium
import numpy as np
import psutil

from rtrl_ros import RobotFault

DT, SENSOR_HZ, SECONDS = 0.04, 100, 4
ID = "rtrl_ros:rtrl_ros/Task-v0"
ARRAY = {"type": "std_msgs/msg/Float64MultiArray", "fields": ["data"]}
TASK = {
    "dt": DT,
    "sensors": {"state": {"topic": "state", "shape": [2], "timeout": 10, **ARRAY}},
    "actuators": {
        "motor": {"topic": "motor", "low": [0], "high": [1e6], "stop": "zero", "timeout": 10, **ARRAY}
    },
}


def play_robots(namespaces, pipe):
    """Publishes until it is asked, then answers with when each step's commands were published."""
    import rclpy
    from rclpy.serialization import serialize_message
    from std_msgs.msg import Float64MultiArray as Array

    rclpy.init()
    node, state, sent_ns = rclpy.create_node("robots"), serialize_message(Array(data=[0.0, 0.0])), {}
    publishers = [node.create_publisher(Array, f"{name}/state", 10) for name in namespaces]
    motors = [node.create_subscription(Array, f"{name}/motor", print, 1000) for name in namespaces]
    pipe.send("ready")
    while not pipe.poll(1 / SENSOR_HZ - time.monotonic() % (1 / SENSOR_HZ)):
        for publisher in publishers:
            publisher.publish(state)
    for motor in motors:
        while taken := motor.handle.take_message(Array, False):
            sent_ns.setdefault(taken[0].data[0], []).append(taken[1]["source_timestamp"])
    pipe.send([times for step, times in sent_ns.items() if step and len(times) == len(namespaces)])


def make(kind, namespaces):
    if kind == "rtrl_ros":
        return gymnasium.make_vec(ID, len(namespaces), config=TASK, namespaces=namespaces)
    makers = [
        partial(gymnasium.make, ID, config=TASK, namespace=name, connect_timeout=60) for name in namespaces
    ]
    if kind == "Sync":
        return gymnasium.vector.SyncVectorEnv(makers)
    return gymnasium.vector.AsyncVectorEnv(makers, context="spawn")


def measure(kind, count):
    namespaces = [f"/bench_{os.getpid()}_{kind}{count}_{index}" for index in range(count)]
    pipe, far_end = multiprocessing.Pipe()
    robots = multiprocessing.get_context("spawn").Process(
        target=play_robots, args=(namespaces, far_end), daemon=True
    )
    robots.start()
    pipe.recv()
    envs = make(kind, namespaces)
    try:
        began = time.monotonic()
        envs.reset()
        start_s = time.monotonic() - began
        ours = [psutil.Process(), *(p for p in psutil.Process().children(True) if p.pid != robots.pid)]
        ends, cpu_s = [time.monotonic()], -sum(sum(process.cpu_times()[:2]) for process in ours)
        while ends[-1] - ends[0] < SECONDS:
            envs.step(np.full((count, 1), len(ends), np.float32))
            ends.append(time.monotonic())
        cpu_s += sum(sum(process.cpu_times()[:2]) for process in ours)
        megabytes = sum(process.memory_full_info().pss for process in ours) / 1e6
        pipe.send("done")
        skews_ms = [np.ptp(times) / 1e6 for times in pipe.recv()]
    finally:
        envs.close()
        robots.kill()
    step_s = np.diff(ends[1:]).mean()
    return (
        start_s,
        step_s * 1e3,
        *np.percentile(skews_ms, [50, 95]),
        100 * cpu_s / (ends[-1] - ends[0]),
        megabytes,
    )


if __name__ == "__main__":
    logging.getLogger("rtrl_ros").setLevel(logging.ERROR)  # Sync overruns by design
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    print(f"dt {DT * 1e3:g} ms\nkind     robots  start s  step ms  skew ms p50    p95  CPU %     MB")
    for count in map(int, sys.argv[1:] or (1, 8, 32)):
        for kind in os.environ.get("KINDS", "rtrl_ros Sync Async").split():
            row = "{:8} {:6} {:8.1f} {:8.2f} {:12.2f} {:6.2f} {:6.1f} {:6.0f}"
            try:
                print(row.format(kind, count, *measure(kind, count)), flush=True)
            except RobotFault as fault:  # dozens of processes that start at once may outlast the time-out
                print(f"{kind:8} {count:6} failed: {fault}", flush=True)
