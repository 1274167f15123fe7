"""The runs in a bag: their descriptions and their Steps."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from rtrl_ros.config import TaskConfig, load_config
from rtrl_ros.core.step_spaces import space_from_plain, stored_size
from rtrl_ros.core.terms.values import numbered
from rtrl_ros.record.bag.definitions import definition
from rtrl_ros.record.bag.reader import STEP_TYPE, Bag
from rtrl_ros.record.bag.storage import BagError
from rtrl_ros.ros.codec import make_decoder
from rtrl_ros.ros.codec.decoders import IMAGE_TYPES
from rtrl_ros.ros.steps import FORMAT_VERSION, TASK

MAX_DESCRIPTION_BYTES = 16 << 20
_MAX_STORED_VALUES = 1 << 22
_VERDICTS = {"success": True, "failure": False, "discard": None}


@dataclass(eq=False)
class Run:
    """One environment, from `make()` to `close()`."""

    id: str
    seed: int
    version: str
    config: TaskConfig
    """With absolute names. The code that it names must not be imported."""
    observation_space: Space
    action_space: Space
    names: dict[str, Any]
    """As `number_names` gives them."""
    is_of_first_release: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it only stands for the task that a plain bag is read with."""
        return not self.id

    @property
    def cameras(self) -> list[str]:
        """The sensors that give images."""
        images = [name for name, spec in self.config.sensors.items() if spec.type in IMAGE_TYPES]
        return [name for name in images if make_decoder(self.config, name).layout.is_image]

    def person_ended(self, cause: str) -> bool:
        return cause in _VERDICTS and cause not in self.config.ends

    def verdict(self, cause: str) -> bool | None:
        """A person's, on an episode with this cause."""
        return _VERDICTS[cause] if self.person_ended(cause) else None

    def info_of(self, step: Any) -> dict[str, Any]:
        """The part of a Step's `info` that `StepStats` counts."""
        return {
            "cause": step.cause,
            "is_success": self.config.is_success(step.cause),
            "overrun": step.overrun,
            "stalled": step.stalled,
            "takeover": step.takeover,
            "action_known": self.knows_action(step),
        }

    def knows_action(self, step: Any) -> bool:
        """Whether a Step's `applied_action` is true."""
        if not step.takeover or not len(step.applied_action):
            return not step.takeover
        if not (self.is_of_first_release and self.config.task):
            return True
        # Where a Task had no way back, that release wrote the agent's action for the person's.
        label, asked, space = (
            np.frombuffer(step.applied_action),
            np.frombuffer(step.action),
            self.action_space,
        )
        if isinstance(space, spaces.Box) and len(asked) == space.low.size:
            asked = asked.clip(space.low.ravel(), space.high.ravel())
        is_agents = len(asked) != len(label) or np.allclose(label, asked, 1e-6, 0)
        return not is_agents or np.array_equal(label, np.frombuffer(step.applied))


class Entry(NamedTuple):
    """A Step, with its run and where it lies in the bag."""

    run: Run
    step: Any
    """An `rtrl_ros/msg/Step`, with numpy arrays."""
    place: int
    log_time_ns: int


def read_runs(bag: Bag) -> dict[str, Run]:
    """By id. Raises `BagError` if the bag has none."""
    runs: dict[str, Run] = {}
    topics_by_text = {text: topic for topic, _, text in bag.texts(TASK)}  # each file repeats it
    for text, topic in topics_by_text.items():
        run = parse_run(text, f"{bag.path}: the description on {topic}")
        runs.setdefault(run.id, run)
    if runs:
        return runs
    if bag.flaws:
        raise BagError(f"{bag.flaws[0]}: it is empty, or truncated before the description of its run")
    if not bag.topics:
        raise BagError(f"{bag.path} is empty: it has no messages")
    advice = "Give its task file, as --task (in Python, task=), to cut it into steps"
    if bag.topics_of(STEP_TYPE):
        raise BagError(f"{bag.path} has Steps, but no description of their run: record the topic {TASK} too")
    names = ", ".join(sorted(bag.topics)[:10])
    raise BagError(f"{bag.path} holds no run of rtrl_ros, only {names}. {advice}")


def read_steps(bag: Bag, run: Run, since_ns: int = 0) -> Iterator[Entry]:
    """The Steps of a run, in the bag's order."""
    sizes = _Sizes.of(run)
    for step, place, time_ns in _steps(bag, since_ns, run.id.encode(errors="replace")):
        if step.run != run.id:
            continue
        if not sizes.fit(step):
            raise BagError(
                f"{bag.path} is damaged: step {step.index} does not fit the description of its run"
            )
        yield Entry(run, step, place, time_ns)


def no_steps(bag: Bag) -> BagError:
    reason = (
        f"{bag.flaws[0]}, before any" if bag.flaws else "its run took none, or rtrl/step was not recorded"
    )
    return BagError(f"{bag.path} has no steps: {reason}")


def parse_run(text: str, where: str) -> Run:
    try:
        if len(text) > MAX_DESCRIPTION_BYTES:
            raise ValueError(f"it has more than {MAX_DESCRIPTION_BYTES} bytes")
        plain = json.loads(text)
        if plain["format"] != FORMAT_VERSION:
            raise ValueError(f"it has format version {plain['format']!r:.20}, which needs a newer rtrl_ros")
        both = {part: space_from_plain(plain[f"{part}_space"]) for part in ("observation", "action")}
        names = dict(plain.get("names", {}))
        for part, space in both.items():
            given, size = list(map(str, names.get(part, ()))), stored_size(space)
            if size > _MAX_STORED_VALUES:
                raise ValueError(f"its {part} has more than {_MAX_STORED_VALUES} numbers")
            names[part] = given if len(given) == size else numbered(part, size)
        return Run(
            str(plain["run"]),
            int(plain["seed"]),
            str(plain["version"]),
            _recorded_config({**plain["task"]}),  # a text would be taken for a path
            both["observation"],
            both["action"],
            names,
            is_of_first_release="names" not in plain,
        )
    except (ValueError, TypeError, KeyError, AssertionError, OverflowError, RuntimeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BagError(f"{where} cannot be read: {reason}") from None


def _recorded_config(plain: dict[str, Any]) -> TaskConfig:
    if not str(plain.get("urdf") or "<").lstrip().startswith("<"):
        raise ValueError("its urdf names a file, and files that a bag names are never opened")
    return load_config(plain)


def _steps(bag: Bag, since_ns: int, holding: bytes) -> Iterator[tuple[Any, int, int]]:
    from rosbags.serde import SerdeError

    deserialize = _typestore().deserialize_cdr
    for topic, place, time_ns, payload in bag.messages(bag.topics_of(STEP_TYPE), since_ns):
        if holding not in payload:  # much quicker than reading another run's Step
            continue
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
