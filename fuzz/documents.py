"""Fuzz what reads users' files, and a policy server's replies: `python fuzz/documents.py TARGET [flags]`."""

import contextlib
import json
import re
import sys
from types import SimpleNamespace

import atheris
import msgpack
import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
from json_harness import HOME, ROOT, bag, copied, fuzz, made

sys.path.append(str(ROOT / "test/support"))
from onnx_models import MJLAB, linear_model

with atheris.instrument_imports(include=["rtrl_ros"]):
    import rtrl_ros.learn.trained
    import rtrl_ros.policies.onnx.policy
    import rtrl_ros.record.lerobot.reader  # noqa: F401
    from rtrl_ros import RealTimeEnv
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
    from rtrl_ros.tools.init.policy import PolicyDraft
    from rtrl_ros.vision import Camera
    from rtrl_ros.vision.classifier import Classifier
    from rtrl_ros.vision.detector import Detector, load_detector
    from rtrl_ros.vision.encoder import Encoder, load_encoder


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


if __name__ == "__main__":
    fuzz(tasks, urdfs, labels, datasets, onnx_metadata, openpi_replies, detectors, runs)
