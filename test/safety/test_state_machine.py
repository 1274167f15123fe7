"""Whatever happens in whatever order: a refused robot was last sent its stop, and no command is too large."""

import math

from hand_robot import BOUNDS, HOLD, TAKEOVER, robot
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from rtrl_ros import EmergencyStop, RobotFault
from rtrl_ros.core.clock import ns
from rtrl_ros.safety.supervisor import State

LIMITS = [(-1, 1), (0.5, 2)]
STOPS = [{"stop": [0, 0]}, {"stop": [0, 0], "max_rate": 5}, HOLD]
numbers = st.sampled_from([0.0, 0.7, -0.7, 9.0, -9.0, 0.3, math.nan, math.inf])


class Robot(RuleBasedStateMachine):
    @initialize(stop=st.sampled_from(STOPS))
    def start(self, stop):
        self.r = r = robot(BOUNDS, {"low": [-1, 0.5], **stop, **TAKEOVER})
        self.supervisor, self.now_s, self.holds = r.supervisor, 1.0, stop is HOLD
        self.is_pressed = self.has_failed = False
        self.last_was_stop, self.commanded_s = True, 0.0
        r.actuator._send, r.output.send_stop = self.on_command, self.on_stop
        self.sample(0.0, 0.7)
        self.sample(0.0, 0.7)

    @property
    def now(self):
        return ns(self.now_s)

    def on_stop(self, values):
        self.last_was_stop = True
        assert self.holds or list(values) == [0, 0]

    def on_command(self, values):
        assert not self.is_pressed and not self.has_failed
        assert self.supervisor.state in (State.RESETTING, State.RUNNING, State.OUT_OF_BOUNDS)
        for value, (low, high) in zip(values, LIMITS, strict=True):
            assert low <= value <= high
        self.last_was_stop, self.commanded_s = False, self.now_s

    @rule(a=st.sampled_from([0.0, 0.5, -1.0]), b=st.sampled_from([0.5, 0.7, 1.1, 1.5]))
    def sample(self, a, b):
        self.now_s += 0.01
        self.r.sense(self.now_s, a=a, b=b)

    @rule(a=numbers, b=numbers)
    def act(self, a, b):
        is_driven_by_person = self.supervisor.snapshot(0, 0).takeover
        self.supervisor.command([a, b], self.now)
        assert self.last_was_stop or self.supervisor.may_move or is_driven_by_person

    @rule(a=numbers, b=numbers)
    def take_over(self, a, b):
        self.supervisor.take_over(self.r.actuator, [a, b], self.now)

    @rule(seconds=st.sampled_from([0.02, 0.11, 0.3, 1.0]))
    def wait(self, seconds):
        self.now_s += seconds
        self.supervisor.check_deadlines(self.now)
        self.supervisor.check_silence(self.now)
        assert self.last_was_stop or seconds < 0.25  # nobody has spoken for longer than their time-out

    @rule()
    def pause(self):
        self.supervisor.stop_agent(self.now)
        assert self.last_was_stop or self.supervisor.snapshot(0, 0).takeover

    @rule(why=st.sampled_from(["", "cut"]))
    def suspend(self, why):
        self.supervisor.suspend("commands", why, self.now)

    @rule(runs=st.booleans())
    def clock(self, runs):
        self.supervisor.thaw(self.now, clock_runs=True) if runs else self.supervisor.freeze(self.now)
        assert runs or self.last_was_stop

    @rule(is_press=st.booleans())
    def fail(self, is_press):
        self.supervisor.fail((EmergencyStop if is_press else RobotFault)("any"), self.now)
        self.is_pressed, self.has_failed = self.is_pressed or is_press, True

    @rule()
    def release(self):
        self.supervisor.release_emergency_stop(self.now)
        self.is_pressed = False

    @rule()
    def disconnect(self):
        self.supervisor.disconnect(self.now)
        self.has_failed = self.is_pressed

    @rule()
    def reset(self):
        self.r.reset(self.now_s)
        self.has_failed = self.is_pressed

    @precondition(lambda self: self.supervisor.is_watching)
    @rule()
    def begin(self):
        self.supervisor.stop_agent(self.now)
        try:
            self.supervisor.begin_episode(self.now)
        except RobotFault:
            return
        assert not any(bound.outside for bound in self.supervisor.bounds)

    @invariant()
    def a_refused_robot_was_last_sent_its_stop(self):
        is_driven_back = (
            self.supervisor.state is State.OUT_OF_BOUNDS and self.supervisor.snapshot(0, 0).takeover
        )
        assert self.last_was_stop or self.supervisor.may_move or is_driven_back
        assert self.last_was_stop == (not self.r.actuator.moving)

    @invariant()
    def only_a_release_ends_the_emergency_stop(self):
        assert self.is_pressed == (self.supervisor.state is State.EMERGENCY_STOP)


TestRobot = Robot.TestCase
TestRobot.settings = settings(max_examples=120, stateful_step_count=30)
