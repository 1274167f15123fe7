"""`rtrl collect`, by a scripted agent and by a node that plays the gamepad."""

import os
import pty
import signal
import subprocess
import sys
import termios
import tty
from pathlib import Path

from gamepad import Gamepad
from waiting import wait_for

from rtrl_ros.cli import main
from rtrl_ros.record import Catalog, episodes


def test_scripted_demonstrations_resume_and_refuse_another_task(tmp_path, capsys):
    command = ["collect", "arm_pick", "--out", str(tmp_path), "--lockstep", "--seed", "0", "--episodes"]
    scripted = ["--agent", "scripted"]
    assert main([*command, "1", *scripted]) == 0
    for more, message in (
        (["--resume"], "a person cannot drive in lock-step"),
        (scripted, "add to it with --resume"),
        ([*scripted, "--resume", "--dt", "0.05"], "recorded with another dt"),
    ):
        assert main([*command, "2", *more]) == 2 and message in capsys.readouterr().err
    assert main([*command, "2", *scripted, "--resume"]) == 0
    assert "2/2 kept" in capsys.readouterr().out
    assert [(it.seed, it.success) for it in episodes(tmp_path, "arm_pick")] == [(1, True), (2, True)]


def test_a_person_demonstrates_and_a_kill_loses_no_finished_episode(tmp_path, closing):
    pad, out = closing(Gamepad()), tmp_path / "demos"
    arguments = ["collect", "base_navigate", "--out", str(out), "--namespace", pad.namespace]
    keyboard, terminal = (closing(open(fd, "r+b", buffering=0)) for fd in pty.openpty())  # noqa: SIM115
    process = subprocess.Popen(
        [sys.executable, "-m", "rtrl_ros", *arguments, "--set", "ends={}", "--set", "episode_steps=null"],
        stdin=terminal,
        stdout=subprocess.PIPE,
        text=True,
    )

    def episode_runs():
        return not termios.tcgetattr(terminal)[tty.LFLAG] & termios.ICANON

    try:
        pad.hold(axes={0: 0.5}, buttons=[4])
        wait_for(episode_runs, timeout_s=60)
        keyboard.write(b"d")
        assert process.stdout.readline().startswith("0/20 kept")
        wait_for(episode_runs)
        pad.hold(axes={0: 0.5}, buttons=[4, 0])
        assert process.stdout.readline().startswith("1/20 kept")
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        for pid in (*children, process.pid):
            os.kill(int(pid), signal.SIGKILL)
    finally:
        process.kill()
        process.communicate()

    assert main([*arguments, "--episodes", "1", "--resume"]) == 0
    assert [it.cause for it in Catalog(out).summaries[:2]] == ["discard", "success"]
    (episode,) = episodes(out)
    assert episode.success and episode.takeover.all() and episode.actions[0].tolist() == [0, 1]
