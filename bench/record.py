"""What recording costs, and how fast a bag is read: `python bench/record.py [--seconds S] [--hour]`."""

import argparse
import contextlib
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from sensor_msgs.msg import Image

from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.ros.codec import FieldReader

sys.path.append(str(Path(__file__).parents[1] / "test/support"))
from rig import Arm

# The arm's rate, dt, and the camera's rate: 640 × 480 × 3 at 30 Hz is 27.6 MB/s.
WORKLOADS = {"fast": (1000, 0.002, 0), "camera": (125, 0.04, 30)}
IMAGE = "sensor_msgs/msg/Image"


def serve_robot(workload: str, pipe) -> None:
    arm_hz, dt, camera_hz = WORKLOADS[workload]
    with contextlib.closing(Arm(arm_hz)) as arm:
        sensors = {}
        if camera_hz:
            frame = Image(height=480, width=640, encoding="rgb8", step=1920, data=os.urandom(480 * 1920))

            def stamped(number: int) -> Image:
                frame.header.stamp.nanosec = number
                return frame

            arm.stream("image", Image, stamped, camera_hz)
            sensors["camera"] = {
                "topic": "image",
                "type": IMAGE,
                "shape": [480, 640, 3],
                "timeout": 10,
            }
        pipe.send(arm.task(sensors=sensors, dt=dt))
        pipe.recv()


def drive(task: dict, seconds: float, record: Path | None) -> tuple[float, str]:
    """The median reaction in ms, and what the recorder used."""
    with gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=task, record=record).unwrapped as env:
        env.reset()
        recorders = [child for child in psutil.Process().children() if "recorder" in child.cmdline()[-1]]
        reactions_s, readings = [], []
        for _ in range(2):
            end_s = time.monotonic() + seconds / 2
            while time.monotonic() < end_s:
                reactions_s.append(env.step([0.0, 0.0])[4]["reaction"])
            readings += [(sum(p.cpu_times()[:2]), p.memory_info().rss / 1e6) for p in recorders]
    usage = ""
    if record:
        (cpu_half_s, rss_half), (cpu_s, rss) = readings
        usage = f"recorder: {(cpu_s - cpu_half_s) / (seconds / 2):.0%} CPU, {rss_half:.0f} → {rss:.0f} MB"
        usage += f", {Bag(record).dropped_messages()} dropped, {missing_frames(Bag(record))} frames missing"
    return np.median(reactions_s) * 1e3, usage


def missing_frames(bag: Bag) -> int:
    """By the numbers in their stamps, so that a slow camera does not pass for a lossy recording."""
    read = FieldReader(IMAGE, ["header.stamp.nanosec"]).read
    numbers = [int(read(payload)[0]) for *_, payload in bag.messages(bag.topics_of(IMAGE))]
    return numbers[-1] - numbers[0] + 1 - len(numbers) if numbers else 0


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="of each live run")
    parser.add_argument("--hour", action="store_true", help="read an hour of the pendulum, not a minute")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MINARI_DATASETS_PATH"] = scratch
        for name in WORKLOADS:
            pipe, far_end = multiprocessing.Pipe()
            robot = multiprocessing.get_context("spawn").Process(
                target=serve_robot, args=(name, far_end), daemon=True
            )
            robot.start()
            task = pipe.recv()
            off_ms, _ = drive(task, args.seconds, None)
            on_ms, usage = drive(task, args.seconds, Path(scratch, name))
            pipe.send("end")
            robot.join()
            change = on_ms / off_ms - 1
            print(f"{name}: median reaction {off_ms:.3f} ms off, {on_ms:.3f} on ({change:+.0%}); {usage}")
        time_readers("camera", Path(scratch, "camera"), args.seconds)
        robot_s, bag = 3600 if args.hour else 60, Path(scratch, "pendulum")
        rtrl("run", "double_pendulum", "--lockstep", "--episodes", robot_s // 2, "--record", bag)
        time_readers("pendulum", bag, robot_s)


if __name__ == "__main__":
    main()
