"""The console's ROS node: it finds environments, listens to them, and calls their services."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_msgs.msg import String
from std_srvs.srv import Trigger

from rtrl_ros.config.teleop import VERDICTS
from rtrl_ros.msg import Step
from rtrl_ros.record.bag.runs import parse_run
from rtrl_ros.ros import graph
from rtrl_ros.ros.codec import interface_class
from rtrl_ros.ros.context import open_node
from rtrl_ros.ros.steps import EVENTS, STATUS, STEP, TASK
from rtrl_ros.safety.latch import covers
from rtrl_ros.tools.console.robot_view import RobotView

ORDERS = (*VERDICTS, "confirm", "emergency_stop")
"""All the services below `rtrl/` that the console has a client for. The release is not among them."""
_DIAGNOSTICS_TYPE = "diagnostic_msgs/msg/DiagnosticArray"
_GRAPH_INTERVAL_S, _READY_POLL_S, _UNWATCHED_S = 0.2, 0.02, 3.0

_log = logging.getLogger("rtrl_ros")

Post = Callable[..., None]
"""Calls a function on the server's thread, with the given arguments and the time of this call."""


class _Environment:
    """The subscriptions and clients for one namespace. Only the node's thread uses them."""

    def __init__(self, node: Node, namespace: str, post: Post) -> None:
        self._node, self._namespace, self._post = node, namespace, post
        self.view: RobotView | None = None
        self.task_topic = self._name(TASK)
        self._own, self._of_run, self._of_cameras = ExitStack(), ExitStack(), ExitStack()
        self._has_cameras = False
        self.clients = {order: node.create_client(Trigger, self._name(f"rtrl/{order}")) for order in ORDERS}
        for client in self.clients.values():
            self._own.callback(node.destroy_client, client)
        self._listen(self._own, String, self.task_topic, self._on_description, graph.qos(True, True, 1))

    def _name(self, relative: str) -> str:
        return f"{self._namespace.rstrip('/')}/{relative}"

    def _listen(self, stack: ExitStack, *arguments: Any, raw: bool = False) -> None:
        stack.callback(self._node.destroy_subscription, self._node.create_subscription(*arguments, raw=raw))

    def _on_description(self, message: String) -> None:
        try:
            view = RobotView(self._namespace, parse_run(message.data, self.task_topic))
        except ValueError as error:
            return _log.warning("%s", error)
        if self.view and self.view.run.id == view.run.id:
            return
        self._leave_run()
        self.view, listen, post = view, partial(self._listen, self._of_run), self._post
        listen(Step, self._name(STEP), partial(post, view.on_step), graph.qos(True, False, 1000))
        listen(String, self._name(STATUS), lambda m: post(view.on_status, m.data), graph.qos(True, True, 1))
        listen(String, self._name(EVENTS), lambda m: post(view.on_event, m.data), graph.qos(True, False, 100))

    def follow_watchers(self) -> None:
        """Frames cost the camera's driver and its network, so they are asked for only while a page looks."""
        view = self.view
        if not view or time.monotonic() - view.watched_at_s > _UNWATCHED_S:
            self._of_cameras.close()
            self._has_cameras = False
        elif not self._has_cameras:
            self._has_cameras = True
            for name, camera in view.cameras.items():
                spec, receive = view.run.config.sensors[name], partial(self._post, camera.receive)
                if spec.topic and spec.type:  # best effort, so that no publisher ever waits for us
                    kind, qos = interface_class(spec.type), graph.qos(False, False, 1)
                    self._listen(self._of_cameras, kind, spec.topic, receive, qos, raw=True)

    def _leave_run(self) -> None:
        self._of_run.close()
        self._of_cameras.close()
        self._has_cameras = False

    def close(self) -> None:
        self._leave_run()
        self._own.close()


class Listener:
    """Spins on a thread of its own. Its views change only on the thread of `loop`."""

    def __init__(self, node: Node, scope: str, loop: asyncio.AbstractEventLoop) -> None:
        self.scope, self.domain_id = scope, node.context.get_domain_id()
        self.views: dict[str, RobotView] = {}
        """By namespace, the newest last. One that has left stays until another comes."""
        self.namespaces: list[str] = []
        """Of all that are there, also those whose description is missing or cannot be read."""
        self._node, self._loop = node, loop
        self._environments: dict[str, _Environment] = {}
        self._diagnostics_topics: set[str] = set()
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        node.create_timer(_GRAPH_INTERVAL_S, self._follow_graph)
        self._is_closing = False
        self._thread = threading.Thread(target=self._spin, name="rtrl console", daemon=True)
        self._thread.start()

    async def call(self, namespace: str, order: str, timeout_s: float) -> tuple[bool, str] | None:
        """Once, since a second verdict would end the next episode. None if there is no answer."""
        answers: asyncio.Queue[tuple[bool, str]] = asyncio.Queue()

        def on_answer(future: Any) -> None:
            if answer := future.result():
                self._loop.call_soon_threadsafe(answers.put_nowait, (answer.success, answer.message))

        def ask() -> None:
            environment = self._environments.get(namespace)
            if not environment or time.monotonic() > deadline_s:
                return
            if (client := environment.clients[order]).service_is_ready():
                client.call_async(Trigger.Request()).add_done_callback(on_answer)
            else:
                self._loop.call_soon_threadsafe(
                    self._loop.call_later, _READY_POLL_S, self._executor.create_task, ask
                )

        deadline_s = time.monotonic() + timeout_s
        self._executor.create_task(ask)
        try:
            return await asyncio.wait_for(answers.get(), timeout_s)
        except asyncio.TimeoutError:
            return None

    def _spin(self) -> None:
        while not self._is_closing:
            self._executor.spin_once()

    def _post(self, function: Callable[..., None], *arguments: Any) -> None:
        self._loop.call_soon_threadsafe(partial(function, *arguments, time.monotonic()))

    def _follow_graph(self) -> None:
        node, found = self._node, set()
        for topic, types in node.get_topic_names_and_types():
            if topic.endswith(f"/{TASK}") and covers(self.scope, topic) and node.count_publishers(topic):
                found.add(topic.removesuffix(f"/{TASK}") or "/")
            elif types == [_DIAGNOSTICS_TYPE] and topic not in self._diagnostics_topics:
                self._diagnostics_topics.add(topic)  # whatever it was remapped to
                node.create_subscription(
                    DiagnosticArray,
                    topic,
                    partial(self._post, self._on_diagnostics),
                    graph.qos(False, False, 20),
                )
        for namespace in self._environments.keys() - found:
            self._environments.pop(namespace).close()
        for namespace in sorted(found - self._environments.keys()):
            self._environments[namespace] = _Environment(node, namespace, self._post)
        for environment in self._environments.values():
            environment.follow_watchers()
        views = {namespace: environment.view for namespace, environment in self._environments.items()}
        self._loop.call_soon_threadsafe(self._update_views, views)

    def _update_views(self, present: dict[str, RobotView | None]) -> None:
        self.namespaces = list(present)
        views = {namespace: view for namespace, view in present.items() if view}
        for namespace, view in self.views.items():
            view.has_left = views.get(namespace) is not view
        if any(self.views.get(namespace) is not view for namespace, view in views.items()):
            self.views = views

    def _on_diagnostics(self, message: DiagnosticArray, now_s: float) -> None:
        for view in self.views.values():
            view.on_diagnostics(message.status, now_s)

    def close(self) -> None:
        self._is_closing = True
        self._executor.wake()
        self._thread.join()
        self._executor.shutdown()


@contextmanager
def listening(scope: str, domain_id: int | None, local: bool) -> Iterator[Listener]:
    """Within a running event loop. With `local`, discovery stays on this host."""
    with open_node("rtrl_console", domain_id=domain_id, local=local, participant="console") as node:
        listener = Listener(node, scope, asyncio.get_running_loop())
        try:
            yield listener
        finally:
            listener.close()
