"""What a remote agent adds to the reaction on loopback, through `rtrl serve`, with and without encryption.

The floor is a local agent that has one byte echoed by another Python process, over TCP, before it acts.
"""

import socket
import sys
from contextlib import ExitStack

import turns
from turns import RTRL, SCRIPTED, Subject

from rtrl_ros.remote.keys import make_keys

CLIENT = """import sys, rtrl_ros, scripted
with rtrl_ros.connect(sys.argv[1], keys=sys.argv[2] or None, timeout_s=60) as env:
    observation, _ = env.reset()
    while True:
        try:
            observation = env.step(scripted.act(observation))[0]
        except OSError:  # it was suspended with a request under way
            pass
"""
ECHOED = """import socket, subprocess, sys, scripted
with socket.create_server(("127.0.0.1", 0)) as server:
    near, far = socket.create_connection(server.getsockname()), server.accept()[0]
subprocess.Popen([sys.executable, "-c", "import os\\nwhile os.write(0, os.read(0, 1)): pass"], stdin=far)

def act(observation):
    near.send(b" ")
    near.recv(1)
    return scripted.act(observation)
"""


def echo(subject):
    (subject.folder / "echoed.py").write_text(ECHOED)
    return subject.start(*SCRIPTED[:-1], "echoed.py:act")


def serve(subject, keys=""):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    if keys:
        make_keys(subject.folder / keys)
    subject.start(*RTRL, "serve", "task.yaml", "--address", address, *(["--keys", keys] if keys else []))
    return subject.start(sys.executable, "-c", CLIENT, address, keys)


if __name__ == "__main__":
    parser = turns.parser(__doc__, dt=0.016)
    parser.add_argument("--camera", action="store_true", help="observe a 640×480 image too")
    args = parser.parse_args()
    with ExitStack() as stack:
        local, floor, plain, secure = (
            stack.enter_context(Subject(args.rate, args.dt, int(args.camera))) for _ in range(4)
        )
        subjects = {
            "local": local.start(*SCRIPTED),
            "a bare echo": echo(floor),
            "remote": serve(plain),
            "encrypted": serve(secure, "keys"),
        }
        turns.take_turns(subjects.values(), args.turns)
        turns.print_reactions(subjects)
