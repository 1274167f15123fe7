"""What an ONNX file says of the task that it was made for: in mjlab's keys, or in ours."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import BaseModel, FiniteFloat, ValidationError

from rtrl_ros.core.task import Task
from rtrl_ros.policies.onnx.model import Model
from rtrl_ros.policies.onnx.numbers import action_numbers, observed_numbers

_OURS = "rtrl_ros"
_VECTORS = ("base_lin_vel", "base_ang_vel", "projected_gravity")
_SYNONYMS = {"joint_pos_rel": "joint_pos", "joint_vel_rel": "joint_vel", "last_action": "actions"}
KNOWN_TERMS = (*_VECTORS, "joint_pos", "joint_vel", "actions")


class OwnNumbers(BaseModel):
    """Each number's name, offset and scale."""

    observation: list[tuple[str, FiniteFloat | None, FiniteFloat | None]]
    action: list[tuple[str, FiniteFloat | None, FiniteFloat | None]]


class Term(NamedTuple):
    """A part of the observation."""

    name: str
    size: int | None
    """With its history."""
    scale: list[float]
    history: int


@dataclass
class Metadata:
    """What the file does not say is empty."""

    dt: float | None = None
    joints: list[str] = field(default_factory=list)
    default_pose: list[float] = field(default_factory=list)
    action_scale: list[float] = field(default_factory=list)
    gains: dict[str, list[float]] = field(default_factory=dict)
    terms: list[Term] = field(default_factory=list)
    numbers: OwnNumbers | None = None


def metadata_of(task: Task) -> dict[str, str]:
    """For a policy of ours. The lists are for other readers."""
    observed, actions = observed_numbers(task), action_numbers(task)
    own = OwnNumbers(observation=[it[:3] for it in observed], action=[it[:3] for it in actions])
    lists = {"observation_names": [it.name for it in observed], "action_names": [it.name for it in actions]}
    if all(joints := [it.joint for it in actions]):
        lists["joint_names"] = joints
    texts = {key: ",".join(names) for key, names in lists.items()}
    return {"dt": repr(task.config.dt), _OURS: own.model_dump_json(), **texts}


def read_metadata(model: Model) -> Metadata:
    try:
        return _read(model)
    except ValueError as error:
        raise ValueError(f"{model.path} has damaged metadata: {error}") from None


def _read(model: Model) -> Metadata:
    given = model.metadata

    def numbers(key: str) -> list[float]:
        return _numbers(key, _items(given.get(key, "")))

    metadata = Metadata(next(iter(numbers("dt") or numbers("step_dt") or numbers("control_dt")), None))
    if _OURS in given:
        try:
            metadata.numbers = OwnNumbers.model_validate_json(given[_OURS])
        except ValidationError as error:
            raise ValueError(f"{_OURS}: {error.errors()[0]['msg']}") from None
        return metadata
    metadata.joints = _items(given.get("joint_names", ""))
    metadata.default_pose, metadata.action_scale = numbers("default_joint_pos"), numbers("action_scale")
    metadata.gains = {key: it for key in ("joint_stiffness", "joint_damping") if (it := numbers(key))}
    if metadata.joints and len(metadata.default_pose) not in (0, len(metadata.joints)):
        raise ValueError("default_joint_pos needs one number for each of joint_names")
    if model.action_size and len(metadata.action_scale) not in (0, 1, model.action_size):
        raise ValueError("action_scale needs one number, or one for each action")
    joint_count = len(metadata.joints or metadata.default_pose) or model.action_size
    metadata.terms = _sized(list(_terms(model, joint_count)), model.observation_size)
    return metadata


def _terms(model: Model, joint_count: int | None) -> Iterator[Term]:
    sizes = dict(zip(KNOWN_TERMS, (3, 3, 3, joint_count, joint_count, model.action_size), strict=True))
    keys = "observation_names", "observation_terms_scale", "observation_terms_history_length"
    names, scales, histories = (_items(model.metadata.get(key, "")) for key in keys)
    for index, name in enumerate(_SYNONYMS.get(name, name) for name in names):
        scale = _numbers(keys[1], scales[index].split(";")) if len(scales) == len(names) else []
        history = max(int(_numbers(keys[2], histories)[index]), 1) if len(histories) == len(names) else 1
        size = sizes.get(name)
        yield Term(name, size and size * history, scale, history)


def _sized(terms: list[Term], total: int | None) -> list[Term]:
    """A single term of unknown size has what the others leave. If they cannot add up, no size is known."""
    unknown = sum(term.size is None for term in terms)
    left = (total or 0) - sum(term.size or 0 for term in terms)
    if left < unknown or (left and not unknown):
        return [term._replace(size=None) for term in terms]
    return [term._replace(size=left) if term.size is None and unknown == 1 else term for term in terms]


def _items(text: str) -> list[str]:
    """mjlab writes `a,b`. Other exporters write a list as JSON or Python does."""
    return [item for each in text.split(",") if (item := each.strip(" \n[]\"'"))]


def _numbers(key: str, items: list[str]) -> list[float]:
    try:
        numbers = list(map(float, items))
        json.dumps(numbers, allow_nan=False)
    except ValueError:
        raise ValueError(f"{key} needs finite numbers, not {','.join(items)!r:.60}") from None
    return numbers
