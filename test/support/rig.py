"""A plain rclpy robot for tests. It knows nothing of rtrl_ros."""

import itertools
import os
import threading
import time

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from waiting import wait_for

RELIABLE = QoSProfile(depth=100)
BEST_EFFORT = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

_numbers = itertools.count()


class Stream:
    """Publishes `make(n)` at a steady rate, unless it is `silent` or `make` gives None."""

    def __init__(self, publisher, make, hz):
        self.publisher, self.make, self.hz = publisher, make, hz
        self.count, self.silent, self.ended = 0, False, False
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def _run(self):
        due = time.monotonic()
        while not self.ended:
            if not self.silent and (message := self.make(self.count)) is not None:
                self.publisher.publish(message)
                self.count += 1
            due = max(due + 1 / self.hz, time.monotonic())
            time.sleep(max(0.0, due - time.monotonic()))

    def end(self):
        self.ended = True
        self.thread.join()


class Rig:
    """A node with a DDS participant and a namespace of its own."""

    def __init__(self, namespace=None):
        self.namespace = namespace or f"/rig_{os.getpid()}_{next(_numbers)}"
        self.context = rclpy.Context()
        rclpy.init(args=[], context=self.context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("driver", namespace=self.namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.thread = threading.Thread(target=self.executor.spin, daemon=True)
        self.thread.start()
        self.streams, self._clients = [], {}

    def stream(self, topic, kind, make, hz=100, qos=RELIABLE):
        self.streams.append(Stream(self.node.create_publisher(kind, topic, qos), make, hz))
        return self.streams[-1]

    def publisher(self, topic, kind, qos=RELIABLE):
        return self.node.create_publisher(kind, topic, qos)

    def listen(self, topic, kind, qos=RELIABLE):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def call(self, service, kind):
        """Once. DDS drops a request, or its answer, until each side has found the other."""
        if service not in self._clients:
            client = self._clients[service] = self.node.create_client(kind, service)
            assert client.wait_for_service(20)
            time.sleep(0.3)  # nothing shows when the server has found the client
        future = self._clients[service].call_async(kind.Request())
        wait_for(future.done)
        return future.result()

    def close(self):
        if self.context.ok():
            for stream in self.streams:
                stream.end()
            self.executor.shutdown()
            self.thread.join()
            self.node.destroy_node()
            self.context.shutdown()


class Arm(Rig):
    """Joints `a` and `b` under a velocity controller that, like ros2_control's, never times out.

    The effort of each is the sample's number.
    """

    def __init__(self, hz=100, qos=RELIABLE, namespace=None):
        super().__init__(namespace)
        self.position, self.velocity, self.commands = [0.0, 0.0], [0.0, 0.0], []
        self.edit, self.is_active = lambda message: message, True
        self.node.create_subscription(Float64MultiArray, "commands", self.on_command, RELIABLE)
        self.joints = self.stream("joint_states", JointState, self._state, hz, qos)
        self._hz = hz

    def on_command(self, message):
        if self.is_active:
            self.velocity = list(message.data)
            self.commands.append(self.velocity)

    def _state(self, number):
        for joint in range(2):
            self.position[joint] += self.velocity[joint] / getattr(self, "_hz", 1)
        state = JointState(
            name=["a", "b"], position=self.position, velocity=self.velocity, effort=[number] * 2
        )
        return self.edit(state)

    def moves(self):
        return [command for command in self.commands if any(command)]

    def wait_for_samples(self, count):
        due = self.joints.count + count
        wait_for(lambda: self.joints.count >= due)

    def wait_until_stopped(self):
        """Sooner than any retry or time-out of DDS could explain. Exact deadlines are tested in `safety/`."""
        wait_for(self.moves)
        wait_for(lambda: not any(self.commands[-1]), timeout_s=2.5)

    def task(self, sensor=None, actuator=None, **top):
        """Its time-outs are long, so that only a test that means to trips them."""
        return {
            "dt": 0.02,
            "namespace": self.namespace,
            "connect_timeout": 30,
            "sensors": {
                "arm": {
                    "topic": "joint_states",
                    "type": "sensor_msgs/msg/JointState",
                    "joints": ["a", "b"],
                    "fields": ["position"],
                    "timeout": 10,
                    **(sensor or {}),
                },
                **top.pop("sensors", {}),
            },
            "actuators": {
                "arm": {
                    "topic": "commands",
                    "type": "std_msgs/msg/Float64MultiArray",
                    "fields": ["data"],
                    "low": [-1, -1],
                    "high": [1, 1],
                    "stop": "zero",
                    "timeout": 60,
                    **(actuator or {}),
                },
                **top.pop("actuators", {}),
            },
            **top,
        }
