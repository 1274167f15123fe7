"""The communicators' part of a reset, as generators that yield whenever they have to wait."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from std_srvs.srv import Empty, Trigger

from rtrl_ros.communicators.operator_services import OperatorServices
from rtrl_ros.communicators.ownership import CommandOwnership
from rtrl_ros.communicators.wiring import Wiring
from rtrl_ros.core.clock import ns
from rtrl_ros.errors import EmergencyStop, RobotFault, did_you_mean
from rtrl_ros.ros import graph
from rtrl_ros.ros.clocks import why_clock_is_unfit
from rtrl_ros.ros.publishers import CommandPublisher

Job = Iterator[None]

_HOPELESS_S = 1.5  # discovery may show the wrong endpoint before the right one
_GRAPH_POLL_S = 0.02
_LATCHED_DELIVERY_S = 0.1
_ACKNOWLEDGEMENT_S = 2.0
_COAST_INTERVAL_NS = ns(0.1)
_LONGEST_COAST_S = 5.0
_LATE_OVERSHOOT_S = 1.5


class Resetter:
    def __init__(
        self,
        wiring: Wiring,
        operator: OperatorServices,
        ownership: CommandOwnership,
        is_stopping: Callable[[], bool],
    ) -> None:
        self._wiring, self._operator, self._ownership, self._is_stopping = (
            wiring,
            operator,
            ownership,
            is_stopping,
        )
        self._config, self._supervisor, self._now = wiring.config, wiring.supervisor, wiring.clocks.now
        self._client: Any = None
        self._needs_stop, self._rested_at = True, 0.0
        self._began_outside = self._waits_for_person = False

    def connect(self) -> Job:
        """Wait until every topic has its far end and every window is new. The robot is not watched yet."""
        self._needs_stop |= self._supervisor.fault is not None
        self._supervisor.stop_all(self._now())
        self._supervisor.clear_fault()
        if emergency := self._operator.emergency():
            raise emergency
        began = time.monotonic()
        deadline = began + self._config.connect_timeout
        yield from self._until(self._why_unconnected, deadline, _GRAPH_POLL_S, self._with_suggestions)
        has_events = any(sensor.event for sensor in self._config.sensors.values())
        if has_events and time.monotonic() - began > _GRAPH_POLL_S:
            yield from _sleep(
                _LATCHED_DELIVERY_S
            )  # a latched value must come before the initial one is shown
        yield from self._fresh_windows(deadline)

    def prepare(self, ask_person: Callable[[], None]) -> Job:
        supervisor, reset = self._supervisor, self._config.reset
        yield from self.connect()
        if self._needs_stop:  # whoever drove it last may have left it moving
            supervisor.stop_all(self._now(), even_at_rest=True)
            self._needs_stop = False
            yield from self._wait_until_heard()

        if reset.service:
            yield from self._call_service(reset.service)
        if reset.confirm:
            yield from self._wait_for_person(ask_person)
        if reset.service or reset.confirm:
            yield from self.connect()
        yield from self._come_to_rest()

    def _wait_until_heard(self) -> Job:
        """We may have found the driver before it has found us, and it would miss the first actions.

        Not for ever: a subscriber that was killed stays in the graph for a while.
        """
        outputs = [output for output in self._wiring.outputs.values() if isinstance(output, CommandPublisher)]
        deadline = time.monotonic() + _ACKNOWLEDGEMENT_S
        while not all(output.is_heard() for output in outputs) and time.monotonic() < deadline:
            yield

    def _wait_for_person(self, ask: Callable[[], None]) -> Job:
        yield from self._come_to_rest()  # they may drive it by takeover
        self._operator.confirmed, self._waits_for_person = False, True
        try:
            ask()
            while not self._operator.confirmed:
                yield
        finally:
            self._operator.confirmed, self._waits_for_person = True, False

    def outlasts(self, fault: RobotFault) -> bool:
        """A person who resets the robot may well switch its driver off. The reset then connects again."""
        return self._waits_for_person and not isinstance(fault, EmergencyStop)

    def settle(self) -> Job:
        """A robot that was inside its bounds when the reset began may have coasted out since."""
        if not self._began_outside and time.monotonic() < self._rested_at + _LATE_OVERSHOOT_S:
            yield from self._come_to_rest()

    def begin(self, refresh: bool) -> Job:
        self._supervisor.stop_agent(self._now())
        if refresh:
            yield from self._fresh_windows(time.monotonic() + self._config.connect_timeout)
        self._supervisor.enforce_bounds()

    def _why_unconnected(self) -> list[str]:
        if rival := self._ownership.take():
            return [rival]
        return [problem for end in self._wiring.ends if (problem := end.follow_graph())]

    def _with_suggestions(self, problem: str) -> str:
        for end in self._wiring.ends:
            topic, type_name = getattr(end, "topic", ""), getattr(end, "type_name", "")
            if topic and problem.endswith(f" {topic}"):
                return graph.with_nearest_topics(problem, self._wiring.node, topic, type_name)
        return problem

    def _fresh_windows(self, deadline: float) -> Job:
        monitors, sim_clock = self._supervisor.monitors, self._wiring.clocks.sim
        for monitor in monitors:
            monitor.require_fresh(self._now())

        def why_not() -> list[str]:
            if sim_clock and (problem := why_clock_is_unfit(sim_clock, self._config.dt)):
                return [problem]
            problems = list(self._supervisor.unmet.values())
            for monitor in monitors:
                monitor.update_rates()
                if problem := monitor.why_not_fresh(self._now()):
                    problems.append(problem if not monitor.spoiled else graph.Hopeless(problem))
            return problems

        yield from self._until(why_not, deadline)

    def _come_to_rest(self) -> Job:
        """Wait until a robot that is out of bounds no longer coasts outwards, then watch it."""
        supervisor, deadline = self._supervisor, time.monotonic() + _LONGEST_COAST_S
        supervisor.watching, is_coasting = False, True
        while supervisor.relax_bounds() and is_coasting and time.monotonic() < deadline:
            yield from self._later_samples(deadline)
            is_coasting = any(bound.has_grown() for bound in supervisor.bounds)
        for end in self._wiring.ends:
            end.remember_peers()
        supervisor.watching = True
        self._began_outside = any(bound.outside for bound in supervisor.bounds)
        self._rested_at = time.monotonic()

    def _later_samples(self, deadline: float) -> Job:
        """Of the sensors that are out of bounds. Until a slow one speaks again, any robot seems at rest."""
        awaited = {
            monitor: monitor.latest_ns + _COAST_INTERVAL_NS
            for monitor in self._supervisor.monitors
            if not monitor.never_stale and any(bound.outside for bound in monitor.bounds)
        }
        while time.monotonic() < deadline and any(c.latest_ns < due_ns for c, due_ns in awaited.items()):
            yield

    def _call_service(self, name: str) -> Job:
        while self._is_stopping():  # a repeated `hold` would fight the service
            yield
        yield from self._until(
            lambda: self._why_no_service(name), time.monotonic() + self._config.connect_timeout
        )
        future = self._client.call_async(self._client.srv_type.Request())
        try:
            waiting = [f"the reset service {name} does not answer"]
            yield from self._until(
                lambda: [] if future.done() else waiting, time.monotonic() + self._config.reset.timeout
            )
        finally:
            self._client.remove_pending_request(future)
        if not getattr(future.result(), "success", True):
            raise RobotFault(f"the reset service {name} failed: {future.result().message}")

    def _why_no_service(self, name: str) -> list[str]:
        if not self._client:
            services = dict(self._wiring.node.get_service_names_and_types())
            if name not in services:
                others = (other for other in services if "parameter" not in other and "/rtrl" not in other)
                return [f"nobody offers the reset service {name}." + did_you_mean(name, others)]
            kind = {"std_srvs/srv/Trigger": Trigger, "std_srvs/srv/Empty": Empty}.get(services[name][0])
            if not kind:
                return [
                    graph.Hopeless(
                        f"the reset service {name} is a {services[name][0]}, not a Trigger or Empty"
                    )
                ]
            self._client = self._wiring.spun_node.create_client(kind, name)
        return [] if self._client.service_is_ready() else [f"nobody offers the reset service {name}"]

    def _until(
        self,
        why_not: Callable[[], list[str]],
        deadline: float,
        poll_s: float = 0.0,
        explain: Callable[[str], str] = str,
    ) -> Job:
        began = hopeful_at = time.monotonic()
        while problems := why_not():
            now = time.monotonic()
            if not any(isinstance(problem, graph.Hopeless) for problem in problems):
                hopeful_at = now
            if now > min(deadline, hopeful_at + _HOPELESS_S):
                reasons = "\n".join(map(explain, dict.fromkeys(problems)))
                raise RobotFault(f"{reasons} (waited {now - began:.1f} s)")
            yield
            yield from _sleep(poll_s)


def _sleep(seconds: float) -> Job:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        yield
