"""Fuzz what reads users' files and requests: `python fuzz/documents.py TARGET [libFuzzer flags]`.

Each input must be accepted, or refused by a `raise` of our own. Each kind of finding is printed once, with
the file that holds its input, and the fuzzer goes on.
"""

import asyncio
import contextlib
import copy
import json
import linecache
import logging
import random
import re
import shutil
import sys
import traceback
import warnings
from pathlib import Path
from types import SimpleNamespace

import atheris
import msgpack
import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
from aiohttp.test_utils import TestClient, TestServer

sys.path.append(str(Path(__file__).parents[1] / "test/support"))
from onnx_models import MJLAB, linear_model

with atheris.instrument_imports(include=["rtrl_ros"]):
    import rtrl_ros.learn.trained
    import rtrl_ros.policies.onnx.policy
    import rtrl_ros.record.lerobot.reader  # noqa: F401
    from rtrl_ros import RealTimeEnv, RobotFault
    from rtrl_ros.cli import main as rtrl
    from rtrl_ros.config import load_config
    from rtrl_ros.env.build import build_task
    from rtrl_ros.learn.folder import RunFolder
    from rtrl_ros.learn.interface import Interface
    from rtrl_ros.learn.policy import load_policy
    from rtrl_ros.learn.recorded import foreign_segments, own_segments
    from rtrl_ros.policies import openpi
    from rtrl_ros.policies.onnx.metadata import metadata_of
    from rtrl_ros.policies.onnx.model import Model
    from rtrl_ros.record import Catalog, episodes
    from rtrl_ros.record.bag.reader import Bag
    from rtrl_ros.record.sources.plain import PlainBag
    from rtrl_ros.tools.console.progress import read_progress
    from rtrl_ros.tools.console.recorded import Recorded
    from rtrl_ros.tools.console.server import make_app
    from rtrl_ros.tools.init.policy import PolicyDraft
    from rtrl_ros.vision import Camera
    from rtrl_ros.vision.classifier import Classifier
    from rtrl_ros.vision.detector import Detector, load_detector
    from rtrl_ros.vision.encoder import Encoder, load_encoder

ROOT = Path(__file__).parents[1]
HOME = ROOT / "build/fuzz/documents"
CAPS = ["-max_total_time=60", "-timeout=20", "-rss_limit_mb=2000", "-max_len=30000"]
ODD = [None, True, 0, -1, 2, 1e-320, 1e308, 10**9, 2**63, 10**400, float("nan"), float("inf"), "", "\0", "é"]
ODD += ["\ud800", "a[9]", "a[:]", "x" * 5000, [], [[]], [0], [None], [0] * 999, {}, {"": 0}]
WORDS = [
    "0",
    "-1",
    "1e308",
    "1e-320",
    "nan",
    "inf",
    "9" * 30,
    "",
    ",",
    ";",
    "[",
    "[-1]",
    "[2:1]",
    "[0:9]",
    ".",
]


def made(name, *command):
    """What that command writes at its last argument. It is kept between runs."""
    if not (HOME / name).exists():
        assert not rtrl([*map(str, command), str(HOME / name)])
    return HOME / name


def bag(task="arm_pick"):
    return made(task, "run", task, "--lockstep", "--set", "episode_steps=4", "--episodes", 2, "--record")


def copied(folder):
    shutil.rmtree(HOME / "copy", ignore_errors=True)
    return shutil.copytree(folder, HOME / "copy")


def plain_task(source):
    return {k: v for k, v in load_config(source).as_plain().items() if k not in ("simulator", "agent")}


def try_task(task, source):
    if not (config := load_config(task)).task_code and "communicator" not in json.dumps(task):
        build_task(config)
        plain = PlainBag(source, config)
        list(plain.steps(plain.summaries))


def tasks():
    names = "arm_pick", "arm_insert", "base_navigate"
    bags = {name: Bag(bag(name)) for name in names}
    seeds = [[name, plain_task(name) | {"urdf": None}] for name in names]
    seeds.append(["", plain_task(ROOT / "examples/go1.yaml")])

    def check(document):
        name, task = document
        (file := HOME / "task.yaml").write_text(json.dumps(task))
        try_task(str(file), bags.get(str(name), bags["arm_pick"]))

    for _, task in seeds[:2]:
        task["urdf"] = str(ROOT / "config/ur5e.urdf")
    return seeds, check


def urdfs():
    task, source = plain_task("arm_pick"), Bag(bag())
    return [re.split('(")', task["urdf"])], lambda parts: try_task(
        task | {"urdf": "".join(map(str, parts))}, source
    )


def labels():
    catalog = Catalog(folder := copied(bag()))
    catalog.label([1], True), catalog.drop([2])

    def check(document):
        (folder / "labels.json").write_text(json.dumps(document))
        catalog.read_labels()
        list(episodes(catalog)), catalog.drop([1])

    return [json.loads((folder / "labels.json").read_text())], check


def datasets():
    folder = copied(made("dataset", "export", bag("arm_pick_camera"), "--format", "lerobot", "--out"))
    task, files = build_task(load_config("arm_pick_camera")), sorted(folder.rglob("file-000.parquet"))
    tables = [{k: v for k, v in pq.read_table(it).to_pydict().items() if "stats/" not in k} for it in files]

    def check(document):
        (folder / "meta/info.json").write_text(json.dumps(document[0]))
        try:
            for file, table in zip(files, document[1:], strict=True):
                pq.write_table(pa.table(table), file)
        except Exception:  # no such file can exist
            return
        for segment in foreign_segments(folder, task):
            assert np.isfinite(segment.actions[segment.usable()]).all()

    return [[json.loads((folder / "meta/info.json").read_text()), *tables]], check


def onnx_metadata():
    env, file = RealTimeEnv(plain_task(ROOT / "examples/go1.yaml")), HOME / "policy.onnx"
    model = onnx.load(linear_model(file, np.zeros((*env.observation_space.shape, *env.action_space.shape))))
    joints = ",".join(next(iter(env.config.actuators.values())).joints)
    fitting = {
        "joint_names": joints,
        "default_joint_pos": ",".join("0" * 12),
        "action_scale": "0.5",
        "dt": "0.02",
    }
    ours, draft = metadata_of(env.task), json.dumps(plain_task(ROOT / "examples/go1.yaml"))

    def check(document):
        texts = {k: v if type(v) is str else json.dumps(v) for k, v in document[0].items()}
        with contextlib.suppress(ValueError):
            onnx.helper.set_model_props(model, texts)
        onnx.save(model, file)
        PolicyDraft(Model(file)).added_to(draft)
        load_policy(file, env)

    history = {"observation_terms_history_length": "1,1,1,1,1,1"}
    return [[ours | {"rtrl_ros": json.loads(ours["rtrl_ros"])}], [MJLAB | fitting | history]], check


def openpi_replies():
    class Server:
        close_code, send, socket = None, len, SimpleNamespace(shutdown=id)

    class Policy(openpi.OpenpiPolicy):
        def _connect(self):
            return server

    server, env = Server(), RealTimeEnv("arm_pick")

    def binary(value):
        if isinstance(value, dict):
            return {k[1:].encode() if k[:1] == "=" else k: binary(v) for k, v in value.items()}
        return value[1:].encode(errors="replace") if str(value)[:1] == "=" else value

    def check(document):
        try:
            reply = msgpack.packb(binary(document[1]))
        except (ValueError, OverflowError):
            return
        server.recv = lambda: reply
        with Policy(f"ws://unused.invalid?{document[0]}", env) as policy:
            assert np.isfinite(policy(env.observation_space.sample())).all()

    array = {"=__ndarray__": True, "=dtype": "<f4", "=shape": [2, 4], "=data": "=" + "0" * 32}
    return [["a.b=state[0:2]&timeout=1", {"actions": it}] for it in (array, [[0.5] * 4] * 3)], check


def detectors():
    folder, camera = HOME / "detector", Camera((32, 32, 3), False, ())
    weights = Classifier(*(np.ones(shape, "f4") for shape in Classifier.shapes(Encoder.size, 2)))
    Detector(encoder := load_encoder(), {"front": camera}, weights).save(folder, {})
    content = (folder / "detector.safetensors").read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")

    def check(document):
        (folder / "detector.json").write_text(json.dumps(document[0]))
        header = json.dumps(document[1]).encode()
        (folder / "detector.safetensors").write_bytes(
            len(header).to_bytes(8, "little") + header + content[end:]
        )
        detector = load_detector(folder)
        assert detector.encoder is encoder
        assert 0 <= detector.probability([np.zeros(camera.shape, "u1")] * len(detector.cameras)) <= 1

    return [[json.loads((folder / "detector.json").read_text()), json.loads(content[8:end])]], check


def runs():
    train = "train", "arm_pick", "--lockstep", "--set", "episode_steps=4", "--steps", 9, "--out"
    run, env = RunFolder(copied(made("run", *train))), RealTimeEnv("arm_pick")
    (file,), interface = run.path.glob("bags/*/steps-*"), Interface(env.observation_space, env.action_space)
    manifest = json.loads(run.manifest_file.read_text())
    manifest["resolved"]["config"] = {key: manifest["resolved"]["config"][key] for key in ("dt", "ends")}

    def check(document):
        run.manifest_file.write_text(json.dumps(document[0]))
        run.history_file.write_text("\n".join(",".join(map(ascii, row)) for row in document[1]))
        file.write_bytes(str(document[2]).encode("latin-1", "replace"))
        if not run.read_manifest().base:  # it may name a server
            load_policy(run.path, env)
        list(own_segments(file.parent, env.task, interface=interface)), read_progress(run.path)

    history = [[0], *([*row[:4], 1, 0.5, 0.0, 0] for row in run.read_history())]
    return [[manifest, history, file.read_bytes().decode("latin-1")]], check


def console_requests():
    recorded, loop = Recorded(str(copied(bag("arm_pick_camera"))), None), asyncio.new_event_loop()
    client = TestClient(TestServer(make_app("right", None, recorded)), loop=loop)
    loop.run_until_complete(client.start_server())

    async def ask(method, path, query, headers):
        try:  # the path is always one on the server above
            query, path = {k: str(v) for k, v in query.items()}, re.sub("/+", "/", f"/{path}")
            request = client.request(method, path, params=query, headers=headers, allow_redirects=False)
            async with request as response:
                status = response.status
        except (ValueError, TypeError):  # no client can send it
            return
        assert status < 500 and (status != 200 or query.get("token") == "right" or "token=right" in path)

    query = {"token": "right", "id": recorded.episodes()[0]["id"], "first": "0", "robot": ""}
    headers = {"Host": "localhost:1", "Origin": "http://localhost:1", "Sec-Fetch-Site": "none"}
    paths = {"GET": ["", "api/about", "api/progress", "api/episodes", "api/episode", "api/frames"]}
    paths["POST"] = ["api/episode/success", "api/episode/drop"]
    seeds = [[method, path, query, headers] for method in paths for path in paths[method]]
    return seeds, lambda document: loop.run_until_complete(ask(*document))


TARGETS = tasks, urdfs, labels, datasets, onnx_metadata, openpi_replies, detectors, runs, console_requests


def places(parent):
    for key in list(parent) if isinstance(parent, dict) else range(min(len(parent), 700)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from places(parent[key])


def mutate(data, max_size, seed):
    """Change one value of a JSON document: mutated bytes would seldom be JSON."""
    rng, document = random.Random(seed), json.loads(data or "[0]")
    everywhere = list(places(document)) or [([0], 0)]
    (parent, key), (other, other_key) = rng.choice(everywhere), rng.choice(everywhere)
    value, way = parent[key], rng.randrange(6)
    if way < 3 and isinstance(value, str):
        words = re.split(r"([\w.-]+|\[.*?\])", value)
        words[rng.randrange(len(words))] = rng.choice(WORDS)
        noisy = atheris.Mutate(value.encode(errors="replace"), len(value) + 8).decode(errors="replace")
        parent[key] = ["".join(words), value + rng.choice(WORDS), noisy][way]
    elif way == 3 and parent is not document:
        del parent[key]
    elif way == 4:
        parent[other_key if type(other_key) is type(key) is str and seed % 5 < 2 else key] = copy.deepcopy(
            other[other_key]
        )
    else:
        parent[key] = rng.choice(ODD)
    return changed if len(changed := json.dumps(document).encode()) <= max_size else data


def finding(error):
    """Where it comes from, unless it is a refusal of ours, or of this script."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if frame.filename.startswith(str(ROOT / "rtrl_ros"))]
    if not ours and not isinstance(error, AssertionError):
        return None
    is_raised = "raise " in linecache.getline(frames[-1].filename, frames[-1].lineno)
    if isinstance(error, ValueError | RobotFault) and is_raised and ours[-1] is frames[-1]:
        return None
    return type(error), (ours or frames)[-1].filename, (ours or frames)[-1].lineno


def main():
    targets = {target.__name__: target for target in TARGETS}
    if "".join(sys.argv[1:2]) not in targets:
        sys.exit(f"name one of {', '.join(targets)}")
    (corpus := HOME / "corpus" / sys.argv[1]).mkdir(parents=True, exist_ok=True)
    (seeds, check), found = targets[sys.argv[1]](), set()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_text(json.dumps(seed))
    logging.disable()
    check(seeds[0])  # or it would try only the first refusal
    warnings.simplefilter("ignore")

    def run(data):
        try:
            check(json.loads(data))
        except Exception as error:
            if (place := finding(error)) and place not in found:
                found.add(place)
                (file := HOME / f"finding-{sys.argv[1]}-{len(found)}.json").write_bytes(data)
                print(f"FINDING {file}\n{traceback.format_exc(-2)}", flush=True)

    arguments = [sys.argv[0], *CAPS, f"-artifact_prefix={HOME}/", *sys.argv[2:], str(corpus)]
    atheris.Setup(arguments, run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
