"""The runs in a bag: their descriptions and their Steps."""

import json
import logging
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from gymnasium import Space

from rtrl_ros.config import TaskConfig, load_config
from rtrl_ros.core.step_spaces import space_from_plain, stored_size
from rtrl_ros.record.bag.definitions import definition
from rtrl_ros.record.bag.reader import STEP_TYPE, Bag
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.ros.steps import FORMAT_VERSION, TASK

MAX_DESCRIPTION_BYTES = 16 << 20

_log = logging.getLogger("rtrl_ros")


@dataclass
class Run:
    """One environment, from `make()` to `close()`."""

    id: str
    seed: int
    version: str
    config: TaskConfig
    """With absolute names. The code that it names must not be imported."""
    observation_space: Space
    action_space: Space


class Entry(NamedTuple):
    """A Step, with its run and where it lies in the bag."""

    run: Run
    step: Any
    """An `rtrl_ros/msg/Step`, with numpy arrays."""
    place: int
    log_time_ns: int
    is_last: bool = False
    """Of its run, in a bag of several."""


def read_runs(bag: Bag) -> dict[str, Run]:
    """By id. Raises `BagError` if the bag has none."""
    runs: dict[str, Run] = {}
    topics_by_text = {text: topic for topic, _, text in bag.texts(TASK)}  # each file repeats it
    for text, topic in topics_by_text.items():
        run = _parse_run(text, f"{bag.path}: the description on {topic}")
        runs.setdefault(run.id, run)
    if runs:
        return runs
    if bag.flaws:
        raise BagError(f"{bag.flaws[0]}: it is empty, or truncated before the description of its run")
    if not bag.topics:
        raise BagError(f"{bag.path} is empty: it has no messages")
    if bag.topics_of(STEP_TYPE):
        raise BagError(f"{bag.path} has Steps, but no description of their run: record the topic {TASK} too")
    names = ", ".join(sorted(bag.topics)[:10])
    raise BagError(f"{bag.path} holds no run of rtrl_ros: it has no rtrl/step and no {TASK}, only {names}")


def read_steps(bag: Bag, runs: dict[str, Run]) -> Iterator[Entry]:
    """Every Step of these runs, in the bag's order. What the bag lacks is logged at the end."""
    # A run must let go of its rings when it ends, so in a bag of several its Steps are counted first.
    left = Counter(step.run for step, _, _ in _steps(bag)) if len(runs) > 1 else Counter()
    sizes = {run.id: _Sizes.of(run) for run in runs.values()}
    strays = 0
    for step, place, time_ns in _steps(bag):
        if step.run not in runs:
            strays += 1
            continue
        if not sizes[step.run].fit(step):
            raise BagError(
                f"{bag.path} is damaged: step {step.index} does not fit the description of its run"
            )
        left[step.run] -= 1
        yield Entry(runs[step.run], step, place, time_ns, left[step.run] == 0)
    if strays:
        _log.warning("%s: %d Steps are left out, since their run has no description", bag.path, strays)
    for flaw in bag.flaws:
        _log.warning("%s; all that is whole was read. `rtrl repair` makes the bag standard again", flaw)


def no_steps(bag: Bag) -> BagError:
    reason = (
        f"{bag.flaws[0]}, before any" if bag.flaws else "its run took none, or rtrl/step was not recorded"
    )
    return BagError(f"{bag.path} has no steps: {reason}")


def _parse_run(text: str, where: str) -> Run:
    try:
        if len(text) > MAX_DESCRIPTION_BYTES:
            raise ValueError(f"it has more than {MAX_DESCRIPTION_BYTES} bytes")
        plain = json.loads(text)
        if plain["format"] != FORMAT_VERSION:
            raise ValueError(f"it has format version {plain['format']!r:.20}, which needs a newer rtrl_ros")
        return Run(
            str(plain["run"]),
            int(plain["seed"]),
            str(plain["version"]),
            load_config({**plain["task"]}),  # a text would be taken for a path
            space_from_plain(plain["observation_space"]),
            space_from_plain(plain["action_space"]),
        )
    except (ValueError, TypeError, KeyError, AssertionError, OverflowError, RuntimeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BagError(f"{where} cannot be read: {reason}") from None


def _steps(bag: Bag) -> Iterator[tuple[Any, int, int]]:
    from rosbags.serde import SerdeError

    deserialize = _typestore().deserialize_cdr
    for topic, place, time_ns, payload in bag.messages(bag.topics_of(STEP_TYPE)):
        try:
            step = deserialize(payload, STEP_TYPE)
        except (SerdeError, ValueError, IndexError, AssertionError, struct.error):
            raise BagError(f"{bag.path} is damaged: a message on {topic} is no Step") from None
        yield step, place, time_ns


@cache
def _typestore() -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition(STEP_TYPE)[1].decode(), STEP_TYPE))
    return store


class _Sizes(NamedTuple):
    """Of the arrays in a run's Steps. A Step that does not `fit` would break the code that trusts it."""

    observation: int
    action: int
    applied: int
    sensors: int

    @classmethod
    def of(cls, run: Run) -> "_Sizes":
        applied = run.config.command_size
        return cls(
            stored_size(run.observation_space),
            stored_size(run.action_space),
            applied,
            len(run.config.sensors),
        )

    def fit(self, step: Any) -> bool:
        snapshots = len(step.look_times)
        return (
            len(step.observation) == self.observation
            and len(step.action) in (0, self.action)
            and len(step.applied_action) in (0, self.action)
            and len(step.applied) == self.applied
            and len(step.look_applied) == snapshots * self.applied > 0
            and len(step.ages) == len(step.samples) == self.sensors
            and all(
                len(part.counts) == len(part.ends) == snapshots
                and len(part.times) == len(part.digests) == sum(part.counts.tolist())
                and max(part.ends.tolist()) < 1 << 62
                for part in step.samples
            )
        )
