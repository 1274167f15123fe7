"""Asks the node behind a command topic about itself, and waits for the answer."""

from contextlib import closing

from rtrl_ros.ros import graph
from rtrl_ros.ros.controllers import Controller, ControllerQuery, owner_of
from rtrl_ros.ros.queries import ANSWER_S
from rtrl_ros.tools.watch import Watch


def find_controller(watch: Watch, topic: str, type_name: str) -> Controller | None:
    """None if nobody listens."""
    if not (listeners := graph.listeners(watch.node, topic, type_name)[0]):
        return None
    if not (owner := owner_of(watch.node, topic, type_name)):
        return Controller(graph.full_name(listeners[0]))
    with closing(ControllerQuery(watch.node, owner, type_name)) as query:
        watch.run(ANSWER_S, query.is_over)
        return query.controller
