"""Runs the fuzzers whose inputs are JSON. A target is a function that returns its seeds and its check.

Each input must be accepted, or refused by a `raise` of our own. Each kind of finding is printed once, with
the file that holds its input, and the fuzzer goes on.
"""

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

import atheris

with atheris.instrument_imports(include=["rtrl_ros"]):
    from rtrl_ros import RobotFault
    from rtrl_ros.cli import main as rtrl

ROOT = Path(__file__).parents[1]
HOME = ROOT / "build/fuzz/documents"
CAPS = ["-max_total_time=60", "-timeout=20", "-rss_limit_mb=2000", "-max_len=30000"]
ODD = [None, True, 0, -1, 2, 1e-320, 1e308, 10**9, 2**63, 10**400, float("nan"), float("inf"), "", "\0", "é"]
ODD += ["\ud800", "a[9]", "a[:]", "x" * 5000, [], [[]], [0], [None], [0] * 999, {}, {"": 0}]
WORDS = ["0", "-1", "1e308", "1e-320", "nan", "inf", "9" * 30]
WORDS += ["", ",", ";", ".", "[", "[-1]", "[2:1]", "[0:9]"]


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


def fuzz(*functions):
    """Runs the target that the command line names. Its other words are libFuzzer's flags."""
    targets = {function.__name__: function for function in functions}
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
