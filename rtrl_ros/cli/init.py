"""`rtrl init`: write a task file from the live ROS graph."""

import argparse
import itertools
import os
import shlex
from pathlib import Path

from rtrl_ros.cli.options import add_listening_time
from rtrl_ros.system.extras import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="task.yaml", metavar="FILE", help="a new file (default: %(default)s)"
    )
    parser.add_argument("--namespace", default="", help="only the topics below it, with relative names")
    parser.add_argument(
        "--policy", type=Path, metavar="FILE.onnx", help="draft the observation and the action that it needs"
    )
    add_listening_time(parser)


def run(args: argparse.Namespace) -> None:
    from rich.console import Console

    path = Path(args.file)
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists, and is never overwritten: name another file")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    if args.policy:
        require_extra("onnx", "onnxruntime")
        from rtrl_ros.policies.onnx.model import Model
        from rtrl_ros.tools.init.policy import PolicyDraft

        policy = PolicyDraft(Model(args.policy.expanduser()))
    with Console(stderr=True).status("Listening to the robot"):
        from rtrl_ros.config.document import FILL_IN
        from rtrl_ros.tools.init.draft import draft_task
        from rtrl_ros.tools.init.scene import look_around

        scene = look_around(args.namespace, args.seconds)
    names = (f"{path.stem}{f'_{n}' if n > 1 else ''}.urdf" for n in itertools.count(1))
    urdf = next(free for name in names if not os.path.lexists(free := path.with_name(name)) and free != path)
    texts = {path: draft_task(scene, urdf.name if scene.urdf else ""), urdf: scene.urdf}
    if args.policy:
        texts[path] = policy.added_to(texts[path])
    written = [each for each, text in texts.items() if text]
    for each in written:
        with each.open("x", encoding="utf-8") as file:
            file.write(texts[each])
    print(
        f"Wrote {' and '.join(map(str, written))}. Delete what the task does not need, "
        f"replace each {FILL_IN}, and then run:\n"
        f"  rtrl check {shlex.quote(str(path))}"
    )
