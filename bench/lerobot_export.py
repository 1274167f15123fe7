"""Our LeRobot writer against LeRobot's own, on the same frames.

    python bench/lerobot_export.py BAG --lerobot-python ~/lerobot/bin/python

Each writer runs in a process of its own, and gets the episodes from memory: imports and the reading of the
bag are not counted. The quality is the PSNR of the decoded videos against the frames.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

THEIRS = {
    "LeRobot, by default": {},
    "LeRobot, streaming": {"streaming_encoding": True},
    "LeRobot, streaming with our codec": {"streaming_encoding": True, "rgb_encoder": "h264"},
}


def timed(write):
    before, began_s = sum(os.times()[:4]), time.perf_counter()
    write()
    print(json.dumps({"wall_s": time.perf_counter() - began_s, "cpu_s": sum(os.times()[:4]) - before}))


def write_ours(bag, out):
    from rtrl_ros.record import episodes
    from rtrl_ros.record.export import Request, lerobot

    found = list(episodes(bag, known_only=True))
    timed(lambda: lerobot.write(iter(found), Request("bench", Path(out))))


def write_theirs(name, frames_file, out):
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    features, episodes = pickle.loads(Path(frames_file).read_bytes())
    options = dict(THEIRS[name])
    video = next(feature["info"] for feature in features.values() if "info" in feature)
    if "rgb_encoder" in options:
        options["rgb_encoder"] = RGBEncoderConfig(
            "h264", crf=video["video.crf"], preset=video["video.preset"]
        )
    features = {
        key: {"dtype": feature["dtype"], "shape": tuple(feature["shape"]), "names": feature["names"]}
        for key, feature in features.items()
    }

    def write():
        dataset = LeRobotDataset.create("local/bench", video["video.fps"], features, root=out, **options)
        for episode in episodes:
            for index in range(len(episode["action"])):
                dataset.add_frame({key: rows[index] for key, rows in episode.items()} | {"task": "bench"})
            dataset.save_episode()
        dataset.finalize()

    timed(write)


def same_frames(bag, ours):
    """The features of our dataset, and each episode's values, with the images as the bag has them."""
    import pyarrow.parquet as pq

    from rtrl_ros.record import episodes

    features = json.loads((ours / "meta/info.json").read_text())["features"]
    for key in ("timestamp", "frame_index", "episode_index", "index", "task_index"):
        del features[key]
    found = []
    for index, episode in enumerate(episodes(bag, known_only=True)):
        table = pq.read_table(ours / "data", filters=[("episode_index", "=", index)])
        found.append(
            {
                key: episode.observations[key.rpartition(".")[2]][:-1]
                if feature["dtype"] == "video"
                else np.array(table[key].to_pylist(), feature["dtype"]).reshape(len(table), -1)
                for key, feature in features.items()
            }
        )
    return features, found


def psnr_db(folder, episodes):
    import av

    errors = []
    for camera in (folder / "videos").iterdir():
        files = (av.open(str(file)) for file in sorted(camera.rglob("*.mp4")))
        decoded = (frame.to_ndarray(format="rgb24") for file in files for frame in file.decode(video=0))
        frames = (frame for episode in episodes for frame in episode[camera.name])
        errors += [np.mean((a.astype(np.float32) - b) ** 2) for a, b in zip(decoded, frames, strict=True)]
    return 10 * np.log10(255**2 / np.mean(errors))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bag", help="with RGB cameras, each with a window of one")
    parser.add_argument("--lerobot-python", required=True, help="a Python that has LeRobot")
    args = parser.parse_args()

    def run(python, *arguments):
        result = subprocess.run([python, __file__, *map(str, arguments)], capture_output=True, text=True)
        if result.returncode:
            sys.exit(result.stderr)
        return json.loads(result.stdout.splitlines()[-1])

    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, str(index)) for index, name in enumerate(["rtrl_ros", *THEIRS])}
        times = {"rtrl_ros": run(sys.executable, "--ours", args.bag, folders["rtrl_ros"])}
        features, episodes = same_frames(args.bag, folders["rtrl_ros"])
        (frames_file := Path(scratch, "frames")).write_bytes(pickle.dumps((features, episodes)))
        for name in THEIRS:
            times[name] = run(args.lerobot_python, "--theirs", name, frames_file, folders[name])
        print(f"{len(episodes)} episodes, {sum(len(episode['action']) for episode in episodes)} steps")
        for name, folder in folders.items():
            size_mb = sum(file.stat().st_size for file in folder.rglob("*.mp4")) / 1e6
            print(
                f"{name:<34} wall {times[name]['wall_s']:6.2f} s   CPU {times[name]['cpu_s']:6.2f} s   "
                f"PSNR {psnr_db(folder, episodes):.1f} dB   video {size_mb:.2f} MB"
            )


if __name__ == "__main__":
    if writer := {"--ours": write_ours, "--theirs": write_theirs}.get("".join(sys.argv[1:2])):
        writer(*sys.argv[2:])
    else:
        main()
