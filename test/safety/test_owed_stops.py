"""The stop as a debt, the way to the robot, and what the robot makes of its stop, on a handed clock."""

import pytest
from hand_robot import HOLD, robot

from rtrl_ros.core.clock import SimClock, ns
from rtrl_ros.safety.delivery import DeliveryMonitor
from rtrl_ros.safety.frozen_clock import FrozenClockMonitor
from rtrl_ros.safety.motion import MotionMonitor
from rtrl_ros.safety.stops import OwedStops
from rtrl_ros.safety.supervisor import State


class StoppedRobot:
    """A robot that was stopped at 1 s. `arrivals` has the times at which a stop got through."""

    def __init__(self, acknowledges=True):
        self.r, self.told, self.arrivals, self.samples = robot(), [], [], 0
        self.stops = OwedStops(self.r.outputs, lambda a: a.stop(), lambda: self.samples, self.told.append)
        self.r.supervisor.on_stop, self.ms = self.stops.owe, 1000
        self.r.output.heard = 0 if acknowledges else None
        self.r.supervisor.command([1, 1], 0)
        self.r.supervisor.stop_all(0)

    def run(self, seconds, up=True, matched=True):
        output, output.matched = self.r.output, matched
        for _ in range(round(seconds * 1000)):
            count = len(output.sent)
            self.stops.run(ns(self.ms / 1e3))
            self.ms += 1
            self.samples += up
            if up and len(output.sent) > count:
                self.arrivals.append(self.ms / 1e3)
                output.heard = None if output.heard is None else ns(self.ms / 1e3)


@pytest.mark.parametrize("acknowledges", [True, False])
def test_a_stop_that_arrives_is_sent_four_times_and_then_the_topic_is_left_free(acknowledges):
    stopped = StoppedRobot(acknowledges)
    stopped.run(0.05)
    assert stopped.r.sent[1:] == [[0, 0]] * 4 and not stopped.stops.problems()
    stopped.run(2)
    assert len(stopped.r.sent) == 5 and not stopped.told


@pytest.mark.parametrize("acknowledges", [True, False])
@pytest.mark.parametrize("given_up_s", [0, 10])
def test_a_stop_is_owed_through_a_drop_even_after_dds_has_given_the_robot_up(acknowledges, given_up_s):
    stopped = StoppedRobot(acknowledges)
    stopped.run(20, up=False)
    stopped.run(given_up_s, up=False, matched=False)
    assert stopped.stops.is_pressing() and len(stopped.told) == 1 and "MAY STILL BE MOVING" in stopped.told[0]
    stopped.run(1)
    assert len(stopped.arrivals) > 1 and stopped.arrivals[0] - (21 + given_up_s) <= 0.11
    assert not stopped.stops.problems() and "has now arrived" in stopped.told[1]


def test_a_driver_that_says_goodbye_is_not_waited_for_but_its_successor_gets_the_stop():
    stopped = StoppedRobot()
    stopped.run(0.2, up=False)
    stopped.run(5, up=False, matched=False)
    assert not stopped.stops.is_pressing() and not stopped.told
    stopped.run(1)
    assert stopped.arrivals and not stopped.stops.problems()


def test_a_short_lease_is_no_goodbye():
    stopped = StoppedRobot()
    stopped.run(0.5, up=False)
    stopped.run(5, up=False, matched=False)
    assert stopped.stops.is_pressing() and stopped.told


def test_where_nothing_acknowledges_a_stop_it_is_owed_until_the_robot_slows_down():
    r, position, owed = robot(actuator={"topic": "velocity_controller/commands"}), 0.0, {}
    motion, r.output.heard = MotionMonitor(r.supervisor, lambda _: None), None
    stops = OwedStops(
        r.outputs, lambda a: a.stop(), r.supervisor.sample_count, lambda _: None, motion.goes_on
    )
    r.supervisor.on_stop = stops.owe
    for tick in range(700):
        at_s = tick / 100
        position += 0.005 * (1 <= at_s < 6)
        r.sense(at_s, a=position, b=0.0)
        r.monitor.update_rates()
        r.supervisor.command([0.5, 0], ns(at_s)) if 1 <= at_s < 2 else r.supervisor.stop_agent(ns(at_s))
        motion.check(ns(at_s))
        stops.run(ns(at_s))
        owed[at_s] = stops.is_pressing()
    assert (owed[2.5], owed[5.9], owed[6.3]) == (True, True, False)


def test_a_new_command_ends_the_debt():
    stopped = StoppedRobot()
    stopped.run(0.02, up=False)
    stopped.r.supervisor.command([1, 1], 0)
    stopped.run(1, up=False)
    assert stopped.r.sent[-1] == [1, 1] and not stopped.stops.problems()


@pytest.mark.parametrize(("cut_s", "state"), [(0.3, State.RUNNING), (0.6, State.RUNNING), (0.9, State.FAULT)])
def test_a_cut_way_to_the_robot_is_a_stall_and_then_a_fault_within_a_second(cut_s, state):
    stopped = StoppedRobot()
    r, stalls = stopped.r, []
    monitor = DeliveryMonitor(r.supervisor, stopped.stops, r.outputs, dt=0.02)
    for at_s in (step / 20 for step in range(20, 80)):
        r.supervisor.command([1, 1], ns(at_s))
        if not 2 < at_s < 2 + cut_s:
            r.output.heard = ns(at_s)
        monitor.check(ns(at_s), ns(at_s))
        if r.supervisor.stalled:
            stalls.append(at_s)
            assert r.sent[-1] == [0, 0]
        r.supervisor.end_step()
    assert r.supervisor.state is state
    assert stalls[:1] == ([2.45] if cut_s > 0.4 else [])


def move(r, speed_after, seconds=1.5):
    """Drives `a` at 0.5 a second, stops it at 2 s, and lets it go on at `speed_after(seconds since)`."""
    monitor, told, position = MotionMonitor(r.supervisor, (told := []).append), told, 0.0
    for tick in range(round((2 + seconds) * 100)):
        at_s = tick / 100
        position += (0 if at_s < 1 else 0.5 if at_s < 2 else speed_after(at_s - 2)) / 100
        r.sense(at_s, a=position, b=at_s)  # `b` is a counter, which never rests
        r.monitor.update_rates()
        r.supervisor.command([0.5, 0], ns(at_s)) if 1 <= at_s < 2 else r.supervisor.stop_agent(ns(at_s))
        if tick % 5 == 0:
            monitor.check(ns(at_s))
    assert not monitor.is_undecided()
    return told


@pytest.mark.parametrize(
    ("topic", "is_told", "is_fault"),
    [("velocity_controller/commands", True, True), ("c", True, False), ("effort_controller/c", False, False)],
)
def test_a_robot_that_goes_on_after_its_stop_is_reported(topic, is_told, is_fault):
    r = robot(actuator={"topic": topic})
    assert ["STILL MOVES" in text for text in move(r, lambda _: 0.5)] == [True] * is_told
    assert bool(r.supervisor.fault) == is_fault


@pytest.mark.parametrize("braking_s", [0.01, 1, 4])
def test_a_robot_that_brakes_is_not(braking_s):
    r = robot(actuator={"topic": "velocity_controller/commands"})
    assert not move(r, lambda since_s: 0.5 * max(0, 1 - since_s / braking_s))


def test_a_position_never_runs_away_from_an_arm_that_does_not_follow_and_that_is_said_once():
    r = robot(actuator=HOLD | {"joints": ["a", "b"]})
    monitor = MotionMonitor(r.supervisor, (told := []).append)
    for at_s in (step / 50 for step in range(1, 300)):
        r.sense(at_s, a=0.0, b=min(at_s, 2.0))
        r.supervisor.command([1, 2], ns(at_s))
        monitor.check(ns(at_s))
    assert r.sent[-1] == pytest.approx([0.5, 2]) and max(a for a, _ in r.sent) <= 0.5
    assert len(told) == 1 and told[0].startswith("a of actuator 'arm' (c) is commanded to 0.5, but does not")


@pytest.mark.parametrize("runs_on", [False, True])
def test_a_clock_that_pauses_loses_no_action(runs_on):
    r, clock = robot(actuator={"max_rate": 10}), SimClock(ns(0.02))
    monitor = FrozenClockMonitor(r.supervisor, clock, timeout_s=10)

    def stand_still(from_s, to_s, is_awaited=False):
        for at_s in (step / 20 for step in range(from_s * 20, to_s * 20)):
            if runs_on or at_s == 29.9:  # a simulator may send a sample just before its clock
                r.sense(0.02, a=0.0, b=0.0)
            monitor.check(ns(at_s), is_awaited)

    for time_s in (0, 0.02):
        clock.set(ns(time_s), 0)
    r.supervisor.command([1, 1], clock.now())
    stand_still(0, 30)
    assert r.sent == [[0.2, 0.2], [0, 0]] and not r.supervisor.fault
    clock.set(ns(0.04), ns(30))
    monitor.on_tick()
    assert r.sent[-1] == [0.2, 0.2] and r.supervisor.stalled == runs_on

    r.supervisor.stop_agent(clock.now())
    stand_still(30, 60)
    clock.set(ns(0.06), ns(60))
    monitor.on_tick()
    assert r.sent[-1] == [0, 0] and not r.supervisor.fault
    stand_still(60, 71, is_awaited=True)
    assert "/clock has not advanced for 10" in str(r.supervisor.fault)
