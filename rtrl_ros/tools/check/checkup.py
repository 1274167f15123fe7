"""Whether a task can run on the robot that is there. It subscribes to sensors and publishes nothing."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from gymnasium.spaces import Dict, Space
from rclpy.serialization import deserialize_message

from rtrl_ros.config import TaskConfig
from rtrl_ros.core.clock import SECOND
from rtrl_ros.core.rings import make_buffer
from rtrl_ros.core.task import Task
from rtrl_ros.env.build import build_task
from rtrl_ros.errors import Hopeless
from rtrl_ros.ros import graph, names
from rtrl_ros.ros.clocks import CLOCK_TYPE, Clocks, why_clock_is_unfit
from rtrl_ros.ros.codec import interface_class, make_decoder, make_requirement
from rtrl_ros.ros.codec.paths import resolve
from rtrl_ros.ros.context import latches_of, open_node
from rtrl_ros.ros.preflight import Preflight
from rtrl_ros.safety.requirement import Requirement
from rtrl_ros.safety.sensor_monitor import SensorMonitor, add_value_bounds
from rtrl_ros.system.process import Child
from rtrl_ros.tools.check.commands import judge_actuator, why_no_takeover
from rtrl_ros.tools.check.report import Report, Row
from rtrl_ros.tools.check.timing import judge_rate, judge_stamps
from rtrl_ros.tools.rates import clock_speed, jitter_s, period_s
from rtrl_ros.tools.validity import invalid_parts, overlap
from rtrl_ros.tools.watch import Heard, Watch, describe_qos

_HOPELESS_S = 1.5  # discovery may show the wrong endpoint before the right one
_IF_NORMAL = "If that is normal, give it a longer `timeout`"


def check(config: TaskConfig, seconds: float, ros_args: Sequence[str] = ()) -> Report:
    """Wait up to `connect_timeout` for the robot, then listen for `seconds`. Raises `ConfigError`."""
    task = build_task(config)
    prefix = names.sim_prefix(config)
    with ExitStack() as stack:
        stack.callback(task.close)
        node = stack.enter_context(
            open_node(
                "rtrl_check",
                prefix or config.namespace,
                domain_id=config.domain_id,
                local=config.simulated,
                participant="watch",  # tuned as a run's is, or most of a camera's frames may be lost
                ros_args=() if prefix else ros_args,
            )
        )
        if prefix:
            simulator = Child("rtrl_ros.sim.main", {"config": config.as_plain(), "prefix": prefix})
            stack.callback(simulator.close)
            resolved = names.prefixed(config, prefix)
        else:
            resolved = names.rename(config, node.resolve_topic_name, node.resolve_service_name)
        watch = stack.enter_context(closing(Watch(node, Clocks(config))))
        has_reset = (
            bool(config.reset.service or config.reset.confirm or config.reset.to)
            or type(task).reset is not Task.reset
        )
        report = _Checkup(resolved, watch, node.resolve_topic_name(f"{prefix}/clock"), has_reset).run(seconds)
        scopes = [*names.stop_scopes(config, resolved), node.get_namespace()]
        if latched := latches_of(config, node).covering(scopes):
            report.problems.append(
                f"the emergency stop is latched for {', '.join(latched)}: see `rtrl stop --release`"
            )
    if not task.has_way_back:
        report.warnings.append(
            f"{type(task).__name__} has `actuate` but no `applied_action`. Learners get the action that was "
            "asked for, not what the limits let through, and steps that a person takes over are left out"
        )
    report.notes.append(f"observations: {_describe(task.observation_space)}")
    report.notes.append(f"actions: {_describe(task.action_space)}")
    return report


def _describe(space: Space) -> str:
    if isinstance(space, Dict):
        return ", ".join(f"{key} {_describe(part)}" for key, part in space.items())
    return f"{list(space.shape)} {space.dtype}" if space.shape else str(space)


class _Checkup:
    """Samples pass through the communicators' own `SensorMonitor`s, so it objects to what they would."""

    def __init__(self, config: TaskConfig, watch: Watch, clock_topic: str, has_reset: bool) -> None:
        self._config, self._watch, self._node, self._now = config, watch, watch.node, watch.clocks.now
        self._has_reset, self._report = has_reset, Report()
        self._preflight, self._hopeful_at = Preflight(watch.node, config), time.monotonic()
        self._heard: dict[str, Heard] = {}
        self._monitors: dict[str, SensorMonitor] = {}
        self._faults: dict[str, str] = {}
        """The first trouble of each sensor while it was listened to."""
        self._clock = watch.listen(clock_topic, CLOCK_TYPE)
        if config.use_sim_time:
            self._listen("clock", clock_topic, CLOCK_TYPE).sinks.append(watch.clocks.on_clock)
        for name, spec in config.sensors.items():
            if spec.topic and spec.type:
                decoder = make_decoder(config, name)
                monitor = SensorMonitor(config, name, decoder, make_buffer(config, name, decoder.layout))
                monitor.start_event(self._now())
                self._monitors[name] = monitor
                self._listen(f"sensor {name}", spec.topic, spec.type).feed(monitor)
        add_value_bounds(config, list(self._monitors.values()))
        self._requirements: list[Requirement] = []
        for index, need in enumerate(config.require):
            self._requirements.append(Requirement(need, make_requirement(config, index), config.dt))
            self._listen(f"require {index}", need.topic, need.type).require(self._requirements[-1])

    def _listen(self, role: str, topic: str, type_name: str) -> Heard:
        heard = self._heard[role] = self._watch.listen(topic, type_name)
        return heard

    def run(self, seconds: float) -> Report:
        config, report = self._config, self._report
        self._watch.run(config.connect_timeout, self._is_decided)
        if not self._why_not_ready():
            self._watch.run(seconds, self._note_faults)
        report.problems += [*self._why_not_ready(), *self._faults.values()]
        report.warnings += self._preflight.doubts

        speed = self._clock_speed()
        if on_other_clock := bool(speed and not config.use_sim_time):
            report.warnings.append(
                f"/clock runs, at {speed:.2g} × wall time, and the rates here are by it. But the task's "
                "steps and time-outs follow wall time: set `use_sim_time: true`"
            )
        for role, heard in self._heard.items():
            row = Row(role, heard.topic, heard.type_name)
            row.qos = describe_qos(graph.publishers(self._node, heard.topic, heard.type_name)[0])
            if heard.times_ns:
                monitor = self._monitors.get(role.removeprefix("sensor "))
                measured_ns = monitor.latest_ns if monitor and monitor.count else heard.times_ns[-1]
                row.age_s = (self._now() - measured_ns) / SECOND
                times_ns, stamps_ns = heard.of_busiest_sender()
                row.period_s = period_s(times_ns, stamps_ns, speed)
                row.jitter_s = row.period_s and jitter_s(times_ns) * (speed or 1)
            report.rows.append(row)
        for name in config.actuators:
            judge_actuator(self._node, config, name, report)
        for name in self._monitors:
            self._judge_sensor(name, on_other_clock)
        for name, part in (*config.sensors.items(), *config.actuators.items()):
            if getattr(part, "communicator", None):
                report.warnings.append(f"'{name}' is a device. Opening it could move it: it was not checked")
        report.problems, report.warnings = map(_distinct, (report.problems, report.warnings))
        return report

    def _is_decided(self) -> bool:
        problems = self._why_not_ready()
        if not all(isinstance(problem, Hopeless) for problem in problems):
            self._hopeful_at = time.monotonic()
        return not problems or time.monotonic() > self._hopeful_at + _HOPELESS_S

    def _why_not_ready(self) -> list[str]:
        config, node = self._config, self._node
        topics = {spec.topic: spec.type or "" for spec in config.actuators.values() if spec.topic}
        topics |= {heard.topic: heard.type_name for heard in self._heard.values()}
        explain = partial(graph.with_nearest_topics, node=node, types_by_topic=topics)
        problems = [explain(heard.problem) for heard in self._heard.values()]
        clock = self._watch.clocks.sim
        if clock and (problem := why_clock_is_unfit(clock, config.dt)):
            problems.append(problem)
        else:
            for name, monitor in self._monitors.items():
                monitor.update_rates()
                if not self._heard[f"sensor {name}"].problem and name not in self._faults:
                    problems.append(monitor.why_not_fresh(self._now()))
        problems += [requirement.problem(self._now()) for requirement in self._requirements]
        problems += [
            *map(explain, self._preflight.problems()),
            *why_no_takeover(node, config),
        ]
        return list(filter(None, problems))

    def _note_faults(self) -> None:
        for name, monitor in self._monitors.items():
            monitor.update_rates()
            if monitor.problem:
                self._faults.setdefault(name, monitor.problem)
            elif silence := monitor.silence(self._now(), patient=True):
                self._faults.setdefault(name, f"{silence}. {_IF_NORMAL}")
            elif monitor.silence(self._now()):
                self._report.warnings.append(f"{monitor.label} paused, which stops the robot. {_IF_NORMAL}")

    def _judge_sensor(self, name: str, on_other_clock: bool) -> None:
        monitor, report = self._monitors[name], self._report
        for bound in monitor.bounds:
            if bound.outside and self._has_reset:
                report.warnings.append(f"{bound.outside}. No episode begins unless the reset brings it back")
            elif bound.outside:
                report.problems.append(
                    f"{bound.outside}. Move the robot back, or give the task a reset that does"
                )
        heard = self._heard[f"sensor {name}"]
        if heard.payloads and monitor.count:
            cls = interface_class(heard.type_name)
            read = [".".join(step.field.name for step in resolve(cls, f).steps) for f in monitor.spec.fields]
            for path, why in invalid_parts(deserialize_message(heard.payloads[-1], cls)):
                if any(overlap(path, field) for field in read):
                    report.warnings.append(f"'{name}' reads {path}, but that is {why}. Leave it out")
        if monitor.never_stale:
            return
        if (offset_ns := monitor.clock_offset_ns) is not None and not on_other_clock:
            judge_stamps(self._config, name, offset_ns, report)
        speed = self._clock_speed()
        if rough := (monitor.pace.period_ns or 0) / SECOND * (speed or 1):
            exact = period_s(*heard.of_busiest_sender(), speed) or rough
            # The topic's busiest publisher may not be this sensor's.
            judge_rate(self._config, name, exact if abs(exact / rough - 1) < 0.3 else rough, report)

    def _clock_speed(self) -> float | None:
        """Of a live /clock, against the clock that arrivals are timed by."""
        return 1.0 if self._config.use_sim_time else clock_speed(self._clock, self._heard.values())


def _distinct(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(texts))
