import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from own_network import require_own_network

from rtrl_ros.tools.bench import Figures, Scenario
from rtrl_ros.tools.bench.advice import advise

SOAK = Path(__file__).parents[2] / "bench/soak.py"


def test_bench_measures_every_subject_and_says_what_is_not_permitted():
    command = [sys.executable, "-m", "rtrl_ros", "bench", "--seconds=1", "--rate=100", "--cpus=999", "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    figures = json.loads(result.stdout)
    assert list(figures) == ["rtrl_ros", "plain rclpy", "bare DDS"]
    assert all(
        0 < row["reaction_us"] <= row["reaction_p99_us"] and row["cpu_percent"] > 0
        for row in figures.values()
    )
    assert "cpus [999] are not permitted" in result.stderr


def test_unsteady_steps_get_advice_on_priority():
    steady = Figures(300, 400, 100, 0, 0, 0, 5, 180)
    assert "--priority" not in " ".join(advise(Scenario(), steady, load=0))
    assert "--priority" in " ".join(advise(Scenario(), steady._replace(jitter_p99_us=900), load=0))


def test_a_short_soak():
    require_own_network()
    command = [sys.executable, SOAK, "--seconds=1", "--cycles=1", "--no-load"]
    command += ["--faults", "agent_frozen", "emergency_stop", "link_cut_and_agent_killed"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "| Link cut and agent killed | 1 |" in result.stdout


@pytest.mark.parametrize("key", ["MB", "descriptors", "threads", "shm files"])
def test_the_soak_tells_a_leak_from_a_warm_up(key):
    check_flat = runpy.run_path(str(SOAK))["check_flat"]
    steady = {"MB": 200, "descriptors": 40, "threads": 30, "shm files": 4}
    check_flat("warm-up", [steady | {key: 2 * min(count, 10)} for count in range(30)])
    with pytest.raises(AssertionError, match=f"{key} grow"):
        check_flat("leak", [steady | {key: 2 * count} for count in range(30)])
