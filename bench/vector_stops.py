"""How long after a fault the first and the last of many robots are sent their stop.

Usage: [FAULTS="agent_killed ..."] vector_stops.py [COUNT]. The watchdog and the sensors' time-out are 0.25 s.
"""

import logging
import multiprocessing
import os
import signal
import sys
import time

import gymnasium
import numpy as np
import psutil
import rclpy
from rclpy.serialization import serialize_message
from std_msgs.msg import Float64MultiArray as Array
from vector import ID, SENSOR_HZ, TASK

SIGNALS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
FAULTS = "agent_killed agent_frozen communicators_killed communicators_frozen sensor_silent driver_gone"
WATCHED_S = 3.5


def drive(namespaces, pipe):
    logging.getLogger("rtrl_ros").setLevel(logging.ERROR)
    task = {"dt": TASK["dt"]}
    for side in "sensors", "actuators":
        task[side] = {name: spec | {"timeout": 0.25} for name, spec in TASK[side].items()}
    with gymnasium.make_vec(ID, len(namespaces), config=task, namespaces=namespaces) as envs:
        envs.reset()
        try:
            for step in range(10**6):
                envs.step(np.ones((len(namespaces), 1), np.float32))
                if step == 25:
                    pipe.send("moving")
        except Exception as error:
            pipe.send(str(error))
            time.sleep(60)


def measure(fault, count):
    """In ms, for each robot that still has its driver, and what the agent was told."""
    namespaces = [f"/stops_{os.getpid()}_{fault}_{index}" for index in range(count)]
    node, state = rclpy.create_node("robots"), serialize_message(Array(data=[0.0, 0.0]))
    publishers = [node.create_publisher(Array, f"{name}/state", 10) for name in namespaces]
    motors = [node.create_subscription(Array, f"{name}/motor", print, 1000) for name in namespaces]
    pipe, far_end = multiprocessing.Pipe()
    agent = multiprocessing.get_context("spawn").Process(target=drive, args=(namespaces, far_end))
    agent.start()

    def publish_until(is_over):
        while not is_over():
            time.sleep(1 / SENSOR_HZ - time.monotonic() % (1 / SENSOR_HZ))
            for publisher in publishers:
                publisher.publish(state)

    publish_until(lambda: pipe.poll() or not agent.is_alive())
    news = pipe.recv() if pipe.poll() else "the agent has ended"
    assert news == "moving", news
    processes = [psutil.Process(agent.pid), *psutil.Process(agent.pid).children()]
    who, how = fault.split("_")
    began_ns = time.time_ns()
    if how in SIGNALS:
        processes[who == "communicators"].send_signal(SIGNALS[how])
    elif how == "silent":
        publishers.pop()
    else:
        node.destroy_publisher(publishers.pop())
        node.destroy_subscription(motors.pop())
    publish_until(lambda: time.time_ns() > began_ns + WATCHED_S * 1e9)

    stops_ms = []
    for motor in motors:
        stopped_ns = np.inf
        while taken := motor.handle.take_message(Array, False):
            stopped_ns = np.inf if taken[0].data[0] else min(stopped_ns, taken[1]["source_timestamp"])
        stops_ms.append((stopped_ns - began_ns) / 1e6)
    told = pipe.recv() if pipe.poll() else ""
    agent.kill()
    agent.join()
    psutil.wait_procs(processes[1:], 5)
    node.destroy_node()
    return stops_ms, told


if __name__ == "__main__":
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    rclpy.init()
    print("fault                 first ms   last ms")
    for fault in os.environ.get("FAULTS", FAULTS).split():
        stops_ms, told = measure(fault, int(sys.argv[1]) if sys.argv[1:] else 32)
        print(f"{fault:21} {min(stops_ms):8.0f} {max(stops_ms):9.0f}  {told:.150}", flush=True)
