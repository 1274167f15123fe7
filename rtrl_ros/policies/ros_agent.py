"""Lets another ROS node be the agent: it is sent each `Step`, and answers with an `Action`."""

import time
import uuid
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from rclpy.executors import SingleThreadedExecutor
from std_srvs.srv import Trigger

from rtrl_ros.config.ros_parameters import ros_arguments
from rtrl_ros.core.step_spaces import from_numbers, numbers, stored_size
from rtrl_ros.core.task import StepResult
from rtrl_ros.env import RealTimeEnv
from rtrl_ros.errors import EmergencyStop, RobotFault
from rtrl_ros.msg import Action, Step
from rtrl_ros.ros import graph
from rtrl_ros.ros.context import open_node
from rtrl_ros.system.process import warn

STEP, ACTION, RESET = "rtrl/agent/step", "rtrl/agent/action", "rtrl/agent/reset"
_WARNING_INTERVAL_S = 10.0


class RosAgentBridge:
    """An action counts once, and only until `dt` after its Step. Then the next step begins without it.

    The first action of an episode has no deadline, and neither has any in lock-step.
    """

    def __init__(self, env: RealTimeEnv, seed: int | None = None) -> None:
        self._env, self._seed, config = env, seed, env.config
        self._run, self._episode, self._index = uuid.uuid4().hex, -1, 0
        self._action: Any = None
        self._is_open = self._has_begun = self._was_stopped = False
        self._warned_at = -_WARNING_INTERVAL_S
        with ExitStack() as stack:
            options: Any = {"domain_id": config.domain_id, "local": config.simulated}
            self._node = node = stack.enter_context(
                open_node("rtrl_agent_bridge", config.namespace, ros_args=ros_arguments(), **options)
            )
            # Latched, for an agent that calls the reset before DDS has connected its subscription.
            self._steps = node.create_publisher(Step, STEP, graph.qos(True, True, 1))
            node.create_subscription(Action, ACTION, self._on_action, graph.qos(False, False, 10))
            self.reset_service = node.create_service(Trigger, RESET, self._on_reset).service_name
            self._executor = SingleThreadedExecutor(context=node.context)
            self._executor.add_node(node)
            stack.callback(self._executor.shutdown)
            self.close = stack.pop_all().close

    def wait_for_reset(self) -> None:
        while not self._has_begun:
            self._executor.spin_once(0.1)
        self._has_begun = False

    def play(self) -> Iterator[StepResult]:
        """The steps of the episode that has just been reset, until its end, a fault or another reset."""
        while self._is_open:
            is_timed = self._index and not self._env.config.lockstep
            deadline = time.monotonic() + (self._env.dt if is_timed else float("inf"))
            while (
                self._action is None and not self._has_begun and (left_s := deadline - time.monotonic()) > 0
            ):
                self._executor.spin_once(min(left_s, 0.1))
            if self._has_begun:
                return
            action, self._action = self._action, None
            self._index += 1
            try:
                if action is None:
                    self._warn(f"no action came within dt of step {self._index - 1}")
                result = self._env.sense_wait() if action is None else self._env.step(action)
            except (RobotFault, ValueError) as error:
                self._was_stopped |= isinstance(error, EmergencyStop)
                warn(str(error))
                return self._publish(Step(truncated=True, cause=f"fault: {error}"))
            self._publish_result(*result)
            yield result

    def _on_reset(self, _: Any, response: Any) -> Any:
        self._is_open = False
        try:
            self._env.check()
        except (RobotFault, ResetNeeded) as fault:  # it may have been pressed and released between episodes
            self._was_stopped |= isinstance(fault, EmergencyStop)
        try:
            options = {"wait_for_person": True} if self._was_stopped else None  # a node may retry by itself
            observation, info = self._env.reset(seed=self._seed, options=options)
        except RobotFault as fault:
            self._was_stopped |= isinstance(fault, EmergencyStop)
            return Trigger.Response(success=False, message=str(fault))
        self._seed, self._action, self._was_stopped, self._has_begun = None, None, False, True
        self._episode, self._index = self._episode + 1, 0
        self._publish_result(observation, 0.0, False, False, info)
        return Trigger.Response(success=True)

    def _on_action(self, message: Any) -> None:
        is_due = (message.run, message.episode, message.index) == (self._run, self._episode, self._index)
        space, values = self._env.action_space, np.array(message.action)
        if not (is_due and self._is_open and self._action is None):
            self._warn(f"an action for step {message.index} was late or repeated, and was dropped")
        elif len(values) != stored_size(space) or not np.isfinite(values).all():
            self._warn(f"an action needs {stored_size(space)} finite values, not {values.tolist()!s:.80}")
        else:
            self._action = from_numbers(space, values, exact=True)

    def _publish_result(
        self, observation: Any, reward: Any, terminated: Any, truncated: bool, info: dict[str, Any]
    ) -> None:
        step = Step(
            observation=array("d", numbers(self._env.observation_space, observation)),
            applied=array("d", info["applied"]),
            reward=float(np.sum(reward)),
            terminated=bool(np.any(terminated)),
            truncated=truncated,
            ages=array("d", info["age"].values()),
            **{key: info[key] for key in ("cause", "stalled", "takeover", "overrun", "reaction")},
        )
        self._publish(step)

    def _publish(self, step: Any) -> None:
        step.run, step.episode, step.index = self._run, self._episode, self._index
        step.header.stamp = self._node.get_clock().now().to_msg()
        self._is_open = not step.cause
        self._steps.publish(step)

    def _warn(self, text: str) -> None:
        if time.monotonic() > self._warned_at + _WARNING_INTERVAL_S:
            self._warned_at = time.monotonic()
            warn(text)
