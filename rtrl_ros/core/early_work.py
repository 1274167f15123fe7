"""Which parts of a step may be done before its tick too, and so more than once."""

from typing import NamedTuple

from rtrl_ros.core.task import Task, overrides


class EarlyWork(NamedTuple):
    applied_action: bool
    observation: bool
    outcome: bool


def early_work(task: Task) -> EarlyWork:
    """None runs the user's code, which may count its calls, or a network on frames, which takes too long."""
    config, terms = task.config, task._file_terms
    signals = [terms.scope.sources[name] for name in terms.scope.signals]
    if any(signal.runs_own_code for signal in signals):
        return EarlyWork(applied_action=False, observation=False, outcome=False)
    reads_frames = any(task.layouts[name].is_image for signal in signals for name in signal.sensors)
    own_action = terms.action and any(part.own for part in terms.action.parts)
    own_ends = any(end.code for end in config.ends.values())
    return EarlyWork(
        applied_action=not (own_action or overrides(task, "applied_action")),
        observation=not (reads_frames or overrides(task, "observe") or overrides(task, "observation_space")),
        outcome=not (reads_frames or own_ends or overrides(task, "evaluate")),
    )
