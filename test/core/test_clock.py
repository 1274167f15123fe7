import bisect
import random

import numpy as np
import pytest

from rtrl_ros.core.clock import Allowance, Pacer, Rate, SimClock, ns


def run(dt_s, hz, steps=600, think=lambda step: 0.0002, jitter_s=2e-5):
    """The ticks, in seconds, and the index of the newest sample at each."""
    noise = random.Random(0)
    samples = [
        ns(index / hz + noise.uniform(0, jitter_s)) for index in range(int((steps * 3 * dt_s + 9) * hz))
    ]
    rate, pacer, now = Rate(), Pacer(ns(dt_s)), ns(2.3)
    ticks, used, overruns = [], [], []
    for step in range(steps):
        for sample in samples[rate.count : bisect.bisect(samples, now)]:
            rate.add(sample)
        rate.estimate()
        overruns.append(pacer.skip_missed(now) / 1e9)
        pacer.plan(now, rate.period_ns, rate.times[-1])
        now = max(now, min(samples[bisect.bisect_left(samples, pacer.earliest_ns)], pacer.give_up_ns))
        used.append(bisect.bisect(samples, now) - 1)
        pacer.tick(samples[used[-1]])
        ticks.append(now / 1e9)
        now += ns(think(step))
    ages = np.array(ticks) - np.array(samples)[used] / 1e9
    return np.array(ticks), np.array(used), ages, overruns


@pytest.mark.parametrize(
    ("dt", "hz"), [(0.04, 125), (0.01, 501.5), (0.001, 997), (0.1, 10.02), (0.04, 475.9)]
)
def test_a_whole_number_of_periods_is_followed_without_a_slip(dt, hz):
    _, used, ages, _ = run(dt, hz)
    assert set(np.diff(used)) == {round(dt * hz)}
    assert ages.max() < 1e-9


@pytest.mark.parametrize(("dt", "hz"), [(0.04, 30), (0.02, 125), (0.01, 4), (0.04, 126), (0.033, 770)])
def test_any_other_rate_holds_dt(dt, hz):
    ticks = run(dt, hz)[0]
    assert np.diff(ticks).mean() == pytest.approx(dt, rel=1e-3)
    assert abs(np.diff(ticks) - dt).max() < 0.05 * dt


def test_many_periods_tick_on_the_nearest_sample():
    assert run(0.033, 770)[2].max() < 1e-9


@pytest.mark.parametrize("hz", [100, 30])
def test_missed_ticks_are_skipped_and_reported(hz):
    ticks, _, _, overruns = run(0.02, hz, steps=20, think=lambda step: 0.07 if step == 10 else 0.001)
    assert np.round(np.diff(ticks) / 0.02).tolist() == [1] * 10 + [4] + [1] * 8
    assert overruns == pytest.approx([0] * 11 + [0.05] + [0] * 8, abs=1e-3)


@pytest.mark.parametrize(("jitter_s", "longest_wait_s"), [(0, 0.0006), (0.0005, 0.0016), (0.003, 0.0056)])
def test_the_wake_comes_as_late_as_the_sensors_jitter_allows(jitter_s, longest_wait_s):
    noise, pacer, period, lead = random.Random(0), Pacer(ns(0.04)), ns(0.008), ns(0.0005)
    sample, waits = 0, []
    for step in range(1, 400):
        pacer.plan(sample, period, sample)
        sample = ns(step * 0.04 + noise.uniform(0, jitter_s))
        waits.append((sample - pacer.wake_ns(lead)) / 1e9)
        pacer.tick(sample)
    assert min(waits[30:]) > 0 and max(waits) < longest_wait_s


def test_a_pause_does_not_change_the_rate():
    rate = Rate()
    for index in range(200):
        rate.add(index * 1000 + (10**6 if index > 90 else 0))
    rate.estimate()
    assert rate.period_ns == 1000


def test_an_allowance_learns_a_slow_job_but_not_one_pause():
    allowance = Allowance()
    for _ in range(20):
        allowance.add(ns(0.003))
    assert allowance.ns == pytest.approx(ns(0.003), rel=0.01)
    allowance.add(ns(5))
    assert allowance.ns < ns(0.005)


def test_the_sim_clock_leaves_out_offsets_rewinds_and_leaps():
    clock, seen = SimClock(ns(0.01)), []
    for ros_s in (500, 500.25, 3, 3.5, 9000, 9000.25):
        clock.set(ns(ros_s), 0)
        seen.append(clock.now() / 1e9)
    assert seen == [0, 0.25, 0.25, 0.75, 0.75, 1]


def test_a_sim_clock_that_only_jumps_has_not_advanced():
    clock = SimClock(ns(0.01))
    for index in range(10):
        clock.set(ns(index % 2 * 1000), monotonic_ns=index + 1)
    assert (clock.now(), clock.advanced_at_ns) == (0, 1)
