"""What is published and recorded of a run: its description, and each `StepRecord` as a Step."""

import json
from array import array
from collections.abc import Mapping

from rtrl_ros import __version__
from rtrl_ros.config import TaskConfig
from rtrl_ros.core.step_record import StepRecord
from rtrl_ros.core.step_spaces import space_as_plain
from rtrl_ros.core.task import Task, number_names
from rtrl_ros.msg import Samples, Step
from rtrl_ros.ros.codec import serialize

STEP, TASK, STATUS, EVENTS = "rtrl/step", "rtrl/task", "rtrl/status", "rtrl/events"
FORMAT_VERSION = 1
"""Of the JSON on the task topic, and of what a bag's Steps mean."""


def describe(task: Task, resolved: TaskConfig, run: str, seed: int) -> str:
    """The JSON of the task topic. With the spaces in it, a bag can be read without the Task's code."""
    return json.dumps(
        {
            "format": FORMAT_VERSION,
            "version": __version__,
            "run": run,
            "seed": seed,
            "task": resolved.as_plain(),
            "observation_space": space_as_plain(task.observation_space),
            "action_space": space_as_plain(task.action_space),
            "names": number_names(task),
        }
    )


def serialize_step(record: StepRecord, run: str, topics: Mapping[str, str]) -> bytes:
    """`topics` has each sensor's, in file order."""
    reward, terminated, snapshots = record.reward, record.terminated, record.snapshots
    step = Step(
        run=run,
        episode=record.episode,
        index=record.step_index,
        observation=array("d", record.observation),
        action=array("d", record.action),
        applied=array("d", snapshots[-1].applied),
        applied_action=array("d", record.applied_action),
        reward=float(sum(reward)) if isinstance(reward, list) else reward,
        terminated=any(terminated) if isinstance(terminated, list) else terminated,
        truncated=record.truncated,
        rewards=array("d", reward if isinstance(reward, list) else ()),
        terminations=terminated if isinstance(terminated, list) else [],
        cause=record.cause,
        stalled=record.stalled,
        takeover=record.takeover,
        duration=record.duration,
        overrun=record.overrun,
        reaction=record.reaction,
        ages=array("d", record.ages),
        seed=record.seed,
        options=record.options,
        look_times=array("q", [snapshot.time_ns for snapshot in snapshots]),
        look_applied=array("d", [value for snapshot in snapshots for value in snapshot.applied]),
    )
    step.header.stamp.sec, step.header.stamp.nanosec = divmod(record.ros_time_ns, 10**9)
    for index, (sensor, topic) in enumerate(topics.items()):
        marks = [snapshot.sensors[index] for snapshot in snapshots]
        samples = Samples(
            sensor=sensor,
            topic=topic,
            counts=array("I", [len(mark.times) // 8 for mark in marks]),
            ends=array("Q", [mark.end for mark in marks]),
            times=array("q", b"".join(mark.times for mark in marks)),
            digests=array("Q", b"".join(mark.digests for mark in marks)),
        )
        step.samples.append(samples)
    return serialize(step)
