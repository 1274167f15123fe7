"""A `Simulator` as a ROS 2 node that runs in real time, whether or not anyone commands it.

The environment starts it as a `process.Child`, with the settings `config` and `prefix`. By
`parent_topics` it can tell that it has discovered the environment.
"""

import select
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock

from rtrl_ros.config import TaskConfig
from rtrl_ros.robots.simulator import Output, Simulator, make_simulator
from rtrl_ros.ros.codec import Template, interface_class
from rtrl_ros.ros.context import open_node_near
from rtrl_ros.system.process import adopt
from rtrl_ros.system.scheduling import ask_for_short_slices

# Held up for longer than this, the world pauses: catching up would send a flood of old samples.
_MAX_LAG_NS = 100_000_000


class RealTimeRobot:
    """It wakes only when a message is due, and then places each command at the time that it was sent.

    Both ends share this host's clock, and not every middleware tells when a message arrived.
    """

    def __init__(self, simulator: Simulator, node: Node, prefix: str) -> None:
        def private(name: str) -> str:
            return f"{prefix}/{name.lstrip('/')}"

        self._simulator = simulator
        self._publishers = {
            output.topic: node.create_publisher(
                interface_class(output.type), private(output.topic), output.qos
            )
            for output in simulator.outputs
        }
        self._subscriptions = {
            entry.topic: node.create_subscription(
                interface_class(entry.type), private(entry.topic), _never_called, entry.qos, raw=True
            )
            for entry in simulator.inputs
        }
        self._services: dict[str, Any] = {
            entry.name: node.create_service(interface_class(entry.type), private(entry.name), _never_called)
            for entry in simulator.services
        }
        self._slow_work = ThreadPoolExecutor(1, "slow outputs")
        self._slow_jobs: dict[str, Future[None]] = {}

    def run(self, until_readable: Sequence[int]) -> None:
        simulator = self._simulator
        start_ns = time.monotonic_ns() - simulator.time_ns
        with self._slow_work:
            while True:
                due_ns = simulator.next_due_ns
                wait_s = max(start_ns + due_ns - time.monotonic_ns(), 0) / 1e9
                if select.select(until_readable, [], [], wait_s)[0]:  # poll() would round to milliseconds
                    return
                now_ns = time.monotonic_ns() - start_ns
                if now_ns - due_ns > _MAX_LAG_NS:
                    start_ns, now_ns = start_ns + now_ns - due_ns, due_ns
                self._catch_up(now_ns, wall_offset_ns=time.time_ns() - now_ns)

    def _catch_up(self, now_ns: int, wall_offset_ns: int) -> None:
        simulator = self._simulator
        stamp_offset_ns = 0 if simulator.config.use_sim_time else wall_offset_ns
        for sent_ns, topic, payload in sorted(self._take_commands(), key=lambda command: command[0]):
            next_step_ns = sent_ns - wall_offset_ns + simulator.timestep_ns - 1
            self._advance(min(next_step_ns, now_ns), stamp_offset_ns)
            simulator.receive(topic, payload)
        self._serve()  # before publishing, so that no sample from before a reset trails its answer
        self._advance(now_ns, stamp_offset_ns)

    def _take_commands(self) -> Iterator[tuple[int, str, bytes]]:
        for topic, subscription in self._subscriptions.items():
            while taken := subscription.handle.take_message(subscription.msg_type, True):
                yield taken[1]["source_timestamp"], topic, taken[0]

    def _serve(self) -> None:
        for name, service in self._services.items():
            _, header = service.handle.service_take_request(service.srv_type.Request)
            if header is not None:
                self._simulator.call(name)
                service.send_response(service.srv_type.Response(success=True), header)

    def _advance(self, until_ns: int, stamp_offset_ns: int) -> None:
        for time_ns, output, measurement in self._simulator.measure_until(until_ns):
            message = output, measurement, time_ns + stamp_offset_ns
            if not output.slow:
                self._publish(*message)
            elif (job := self._slow_jobs.get(output.topic)) is None or job.done():
                if job:
                    job.result()  # its failure is ours
                self._slow_jobs[output.topic] = self._slow_work.submit(self._publish, *message)

    def _publish(self, output: Output, measurement: Any, stamp_ns: int) -> None:
        self._publishers[output.topic].handle.publish_raw(output.encode(measurement, stamp_ns))


def _never_called(*_: Any) -> None:
    """rclpy wants a callback, but no executor runs here."""


def _add_clock(simulator: Simulator) -> None:
    template = Template(Clock(), ["clock.sec", "clock.nanosec"])
    clock = Output(
        "/clock",
        "rosgraph_msgs/msg/Clock",
        simulator.timestep_ns,
        QoSProfile(depth=1, reliability=ReliabilityPolicy.RELIABLE),
        measure=lambda: divmod(simulator.time_ns, 10**9),
        encode=template.encode,
    )
    simulator.outputs.insert(0, clock)  # first, so that no stamp lies in the future
    simulator.restart()


def main() -> None:
    parent = adopt()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    config, prefix = TaskConfig.model_validate(parent.settings["config"]), parent.settings["prefix"]

    def sees_parent(node: Node) -> bool:
        return all(map(node.count_publishers, parent.settings.get("parent_topics", ())))

    with closing(make_simulator(config)) as simulator:
        if config.use_sim_time:
            _add_clock(simulator)
        with open_node_near(
            sees_parent, "simulator", prefix, domain_id=config.domain_id, local=True, participant="robot"
        ) as node:
            ask_for_short_slices()
            RealTimeRobot(simulator, node, prefix).run([parent.socket.fileno(), *parent.pidfds])


if __name__ == "__main__":
    try:
        main()
    except (ValueError, OSError) as error:
        sys.exit(f"rtrl_ros simulator: {error}")
