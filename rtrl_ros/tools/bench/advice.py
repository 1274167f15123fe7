"""What on this machine would make the loop quicker or steadier."""

import os
import resource
from pathlib import Path

from rtrl_ros.tools.bench.scenario import Scenario
from rtrl_ros.tools.bench.trial import Figures

_CPU = Path("/sys/devices/system/cpu")


def advise(scenario: Scenario, figures: Figures, load: float) -> list[str]:
    """`load` is the machine's load average from before the benchmark."""
    advice, cpus = [], sorted(os.sched_getaffinity(0))
    unsteady = figures.jitter_p99_us > 0.05 * scenario.dt * 1e6 or figures.late_percent > 0.5
    if load > len(cpus) / 2:
        advice.append(f"The machine is busy (load {load:.1f} on {len(cpus)} CPUs), which adds jitter.")
    if unsteady and not scenario.settings.get("priority"):
        permitted = os.geteuid() == 0 or resource.getrlimit(resource.RLIMIT_RTPRIO)[0] != 0
        how = "" if permitted else " It is not permitted yet: allow `rtprio` in /etc/security/limits.conf."
        advice.append(
            f"Steps are unsteady. Try `--priority 40`, which is `priority: 40` in a task file.{how}"
        )
    if unsteady and len(cpus) >= 4 and not scenario.settings.get("cpus"):
        advice.append(
            f"Try `--cpus {cpus[-2]} {cpus[-1]}` (`cpus:` in a task file), and keep other work off them."
        )
    governors = {file.read_text().strip() for file in _CPU.glob("cpu*/cpufreq/scaling_governor")} - {
        "performance"
    }
    if governors:
        names = ", ".join(sorted(governors))
        advice.append(f"The CPU governor is {names}. Try `sudo cpupower frequency-set -g performance`.")
    states = (
        state for state in _CPU.glob("cpu0/cpuidle/state*") if (state / "disable").read_text().strip() == "0"
    )
    if (wake_us := max((int((state / "latency").read_text()) for state in states), default=0)) > 50:
        advice.append(f"An idle CPU takes up to {wake_us} µs to wake. Try `sudo cpupower idle-set -D 50`.")
    return advice or ["Nothing to change: priority, pinning and the governor would gain little here."]
