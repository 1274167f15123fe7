"""What recording adds to the reaction, or with `--read` how fast a bag is read."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import turns
from turns import SCRIPTED, Subject

from rtrl_ros.record.bag.reader import Bag


def rtrl(*arguments: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MB of one command, start-up included."""
    began_s = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "rtrl_ros", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    memory, peak_mb = Path(f"/proc/{process.pid}/status"), 0.0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:  # its ru_maxrss would include our own memory
        if peak := re.search(r"VmHWM:\s*(\d+)", memory.read_text()):
            peak_mb = int(peak[1]) / 1e3
        time.sleep(0.02)
    _, status, usage = ended
    assert status == 0, arguments
    return time.monotonic() - began_s, usage.ru_utime + usage.ru_stime, peak_mb


def time_readers(name: str, bag: Path, robot_s: float) -> None:
    size_mb = sum(file.stat().st_size for file in bag.iterdir()) / 1e6
    for command in ("replay", "export", "report"):
        wall_s, cpu_s, peak_mb = rtrl(command, bag, *(["-o", f"{bag}.html"] if command == "report" else []))
        print(
            f"{command} of {robot_s:.0f} s of {name} ({size_mb:.0f} MB): {wall_s:.1f} s, "
            f"{robot_s / wall_s:.0f}× real time, {cpu_s:.1f} s of CPU, peak {peak_mb:.0f} MB"
        )


def time_recording(args) -> None:
    cameras = int(not args.no_camera)
    with Subject(args.rate, args.dt, cameras) as off, Subject(args.rate, args.dt, cameras) as on:
        subjects = {
            "not recording": off.start(*SCRIPTED),
            "recording": on.start(*SCRIPTED, "--record", "bag"),
        }
        turns.take_turns(subjects.values(), args.turns)
        turns.print_reactions(subjects)
        print(f"{Bag(on.folder / 'bag').dropped_messages()} messages were dropped")


def time_reading(args) -> None:
    with tempfile.TemporaryDirectory() as scratch, Subject(args.rate, args.dt, cameras=1) as camera:
        os.environ["MINARI_DATASETS_PATH"] = scratch
        camera.start(*SCRIPTED, "--record", "bag", "--set", f"episode_steps={round(8 / args.dt)}")
        camera.commands[0].wait()
        time_readers("camera", camera.folder / "bag", 8)
        robot_s, bag = 3600 if args.hour else 60, Path(scratch, "pendulum")
        rtrl("run", "double_pendulum", "--lockstep", "--episodes", robot_s // 2, "--record", bag)
        time_readers("pendulum", bag, robot_s)


if __name__ == "__main__":
    parser = turns.parser(__doc__, dt=0.04)
    parser.add_argument(
        "--no-camera", action="store_true", help="by default there is one of 640×480 at 30 Hz"
    )
    parser.add_argument("--read", action="store_true", help="8 s of the camera, and a minute of the pendulum")
    parser.add_argument("--hour", action="store_true", help="as --read, with an hour of the pendulum")
    args = parser.parse_args()
    (time_reading if args.read or args.hour else time_recording)(args)
