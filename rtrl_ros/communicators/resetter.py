"""What a reset does with a live robot: find it, stop it, call its service and wait for a person."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from std_srvs.srv import Empty, Trigger

from rtrl_ros.communicators.operator_services import OperatorServices
from rtrl_ros.communicators.ownership import CommandOwnership
from rtrl_ros.communicators.wiring import Wiring
from rtrl_ros.errors import EmergencyStop, RobotFault
from rtrl_ros.ros import graph
from rtrl_ros.ros.clocks import why_clock_is_unfit
from rtrl_ros.ros.preflight import RESET_TYPES, why_unserved
from rtrl_ros.safety.reset import Job, ResetSequence

_GRAPH_POLL_S = 0.02
_LATCHED_DELIVERY_S = 0.1
_DISCOVERY_S = 4.0  # a peer announces itself every 3 s
_ACKNOWLEDGEMENT_S = 2.0
_VERDICT_S = 1.5
_CONFIRM = "press Enter, call rtrl/confirm, or run `rtrl stop --confirm`."


class Resetter(ResetSequence):
    """A fault that comes up meanwhile is thrown into the job. `ask` tells the user something."""

    def __init__(
        self,
        wiring: Wiring,
        operator: OperatorServices,
        ownership: CommandOwnership,
        ask: Callable[[str], None],
    ) -> None:
        super().__init__(wiring.config, wiring.supervisor, wiring.clocks.now, time.monotonic)
        self._wiring, self._operator, self._ownership, self._ask = wiring, operator, ownership, ask
        self._client: Any = None
        self._needs_stop = True
        """Whoever drove the robot last may have left it moving."""
        self.needs_person = False
        """Nothing may move until a person says so."""

    def connect(self) -> Job:
        """Wait until every topic has its far end and every window is new. The robot is not watched yet."""
        supervisor = self._supervisor
        self._operator.note_episode(False)
        self._operator.update(supervisor, self._now())
        self._needs_stop |= bool(supervisor.fault) and not isinstance(supervisor.fault, EmergencyStop)
        supervisor.disconnect(self._now())
        try:
            if supervisor.fault:
                yield  # to have it thrown
            yield from self._find_robot()
        except EmergencyStop as emergency:
            try:
                if self._needs_stop:
                    yield from self.stop_robot()
            except RobotFault as fault:
                raise EmergencyStop(f"{emergency}. The robot may not have its stop: {fault}") from None
            raise

    def begin(self, refresh: bool) -> Job:
        yield from super().begin(refresh)
        self._operator.note_episode(True)

    def stop_robot(self) -> Job:
        """Send the stop to as much of the robot as can be reached, whoever drives it."""
        supervisor, preflight = self._supervisor, self._wiring.preflight

        def why_not() -> list[str]:
            for subscriber in self._wiring.subscribers:
                subscriber.follow_graph()
            unreachable = {name: output.follow_graph() for name, output in self._wiring.outputs.items()}
            problems = [*unreachable.values(), *preflight.problems()]
            ready = [
                actuator
                for actuator in waiting
                if not unreachable[actuator.name]
                and actuator.name not in preflight.unfit
                and not supervisor.is_measurement_old(actuator, self._now())
            ]
            for actuator in ready:
                supervisor.stop_actuator(actuator, self._now())
                waiting.remove(actuator)
            unstopped = [f"{actuator.label} was not sent its stop" for actuator in waiting]
            return unstopped and [*unstopped, *filter(None, problems)]

        waiting, self._needs_stop = list(supervisor.actuators), False
        yield from self._until(why_not, min(_DISCOVERY_S, self._config.connect_timeout), _GRAPH_POLL_S)
        yield from self._until(self._wiring.stops.problems, _ACKNOWLEDGEMENT_S)

    def _reset_robot(self) -> Job:
        reset = self._config.reset
        yield from self.connect()
        if problem := self._operator.why_unsafe():
            raise RobotFault(problem)
        self._wiring.claim_robot()
        self._ownership.relieve_predecessor()
        if self._needs_stop:
            self._remember_peers()
            self._supervisor.stop_all(self._now(), even_at_rest=True)
            # We may have found the driver before it has found us, and it would miss the first actions.
            yield from self._stops_arrived()
            self._needs_stop = False
        yield from self.slowed_down()

        if self.needs_person:
            yield from self._wait_for_person(f"The robot stays stopped. To let it move again, {_CONFIRM}")
            self.needs_person = False
            yield from self.connect()
        if fatal := next((bound.name for bound in self._supervisor.bounds if bound.needs_person), ""):
            yield from self._come_to_rest()
            yield from self._wait_for_person(
                f"The robot is out of bounds ({fatal}). Put it right, then {_CONFIRM}"
            )
            yield from self.connect()
        if reset.service:
            yield from self._stops_arrived()  # a repeated `hold` would fight the service
            yield from self._call_service(reset.service)
        if reset.confirm:
            yield from self._come_to_rest()  # they may drive it by takeover
            yield from self._wait_for_person(f"Reset the robot, then {_CONFIRM}")
        if reset.service or reset.confirm:
            yield from self.connect()

    def slowed_down(self) -> Job:
        """A new command would hide that the robot has ignored its stop."""
        motion, deadline = self._wiring.motion, time.monotonic() + _VERDICT_S
        motion.check(self._now())
        while motion.is_undecided() and time.monotonic() < deadline:
            yield
            motion.check(self._now())
        if self._supervisor.fault:
            yield  # to have it thrown

    def _watch(self) -> None:
        self._remember_peers()
        super()._watch()

    def _remember_peers(self) -> None:
        for end in self._wiring.ends:
            end.remember_peers()

    def _stops_arrived(self) -> Job:
        yield from self._until(self._wiring.stops.problems, self._config.connect_timeout)

    def _find_robot(self) -> Job:
        began, timeout_s = time.monotonic(), self._config.connect_timeout
        topics = {getattr(end, "topic", ""): getattr(end, "type_name", "") for end in self._wiring.ends}
        explain = partial(graph.with_nearest_topics, node=self._wiring.node, types_by_topic=topics)
        yield from self._until(self._why_unconnected, timeout_s, _GRAPH_POLL_S, explain)
        has_events = any(sensor.event for sensor in self._config.sensors.values())
        if has_events and time.monotonic() - began > _GRAPH_POLL_S:
            yield from self._sleep(_LATCHED_DELIVERY_S)  # a latched value must come before `initial` is shown
        yield from self._fresh_windows(began)
        if self._needs_stop:  # a controller's name, or its manager, may be discovered after its topic
            yield from self._until(self._wiring.preflight.problems, timeout_s, _GRAPH_POLL_S, began=began)

    def _why_unconnected(self) -> list[str]:
        if rival := self._ownership.take():
            return [rival]
        problems = [problem for end in self._wiring.ends if (problem := end.follow_graph())]
        return [*problems, *self._wiring.preflight.problems()]

    def _why_not_fresh(self) -> list[str]:
        clock = self._wiring.clocks.sim
        if clock and (problem := why_clock_is_unfit(clock, self._config.dt)):
            return [problem]
        return super()._why_not_fresh()

    def _wait_for_person(self, request: str) -> Job:
        self._operator.confirmed = False
        try:
            self._ask(request)
            while not self._operator.confirmed:
                try:
                    yield
                except RobotFault as fault:  # they may well switch the driver off; the reset connects again
                    if isinstance(fault, EmergencyStop):
                        raise
        finally:
            self._operator.confirmed = True

    def _call_service(self, name: str) -> Job:
        yield from self._until(lambda: self._why_no_service(name), self._config.connect_timeout)
        future = self._client.call_async(self._client.srv_type.Request())
        try:
            waiting = [f"the reset service {name} does not answer"]
            yield from self._until(lambda: [] if future.done() else waiting, self._config.reset.timeout)
        finally:
            self._client.remove_pending_request(future)
        if not getattr(future.result(), "success", True):
            raise RobotFault(f"the reset service {name} failed: {future.result().message}")

    def _why_no_service(self, name: str) -> list[str]:
        if not self._client:
            if problem := why_unserved(self._wiring.node, name, RESET_TYPES):
                return [problem]
            is_empty = RESET_TYPES[1] in dict(self._wiring.node.get_service_names_and_types()).get(name, ())
            self._client = self._wiring.spun_node.create_client(Empty if is_empty else Trigger, name)
        return [] if self._client.service_is_ready() else [f"nobody serves {name}"]
