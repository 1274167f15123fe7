"""The default: TD3 (Fujimoto et al., 2018) that also imitates a person, as in TD3+BC and RLPD."""

from typing import Any

import numpy as np

from rtrl_ros.learn.algorithm import Algorithm, Origin
from rtrl_ros.learn.algorithms._td3.policy import Td3Policy
from rtrl_ros.learn.algorithms._td3.replay import Batch, Replay
from rtrl_ros.learn.algorithms._td3.settings import Td3Settings
from rtrl_ros.learn.algorithms._td3.units import Units
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.segment import EpisodeNumbers, Pace, Segment, Weights
from rtrl_ros.learn.settings import MAX_BUFFER_BYTES

_UPDATES_AT_ONCE = 2
_FIRST_NOISE_FACTOR, _NOISE_DECAY_STEPS = 2.0, 2000
_FIRST_TRUST, _TRUSTED_STEPS = 0.1, 3000


class Td3(Algorithm):
    """A person's steps are kept apart and for good, and make up half of each batch."""

    settings_class, policy_class = Td3Settings, Td3Policy
    takes_images = False
    corrects_a_base = learns_offline = True

    def __init__(self, interface: Interface, settings: Td3Settings, seed: int, lockstep: bool) -> None:
        from rtrl_ros.learn.algorithms._td3.networks import Networks  # acting must not import torch

        sizes = interface.state_size, interface.action_size
        self._interface, self._settings, self._rng = interface, settings, np.random.default_rng(seed)
        self._networks = Networks(interface, settings, seed)
        self._units = Units(sizes[0], settings.gamma, settings.whiten)
        self.own = Replay(*sizes, capacity=min(settings.buffer_size, MAX_BUFFER_BYTES // (4 * sum(sizes))))
        self.shown = Replay(*sizes)
        self._unjudged: list[Segment] = []
        """Of a demonstration whose end is still to come."""
        self._given_steps = self._pretrained_steps = 0
        """Of `--from`."""
        self._is_guided = bool(interface.base)
        """Whether it starts from demonstrations or a base policy."""
        self._episodes = EpisodeNumbers()
        self._owed_updates = 0.0

    def add(self, segment: Segment, origin: Origin) -> None:
        usable, episode = segment.usable(), self._episodes.of(segment)
        self._units.add(segment, usable)
        if origin == "demonstration":
            self._add_demonstration(segment, episode)
        else:
            self._add_experience(segment, usable, episode)
        if origin == "fresh":
            self._owed_updates += usable.sum() * self._settings.updates_per_step
        elif origin != "recorded":
            self._given_steps += int(usable.sum())

    def pretrain(self) -> None:
        if self._given_steps > self._pretrained_steps:
            for _ in range(0, self._settings.pretraining, _UPDATES_AT_ONCE):
                self._learn()
        self._pretrained_steps = self._given_steps

    @property
    def pace(self) -> Pace:
        missing = self._settings.learning_starts - self.own.steps - self.shown.steps
        return Pace(self._settings.updates_per_step, max(missing, 0))

    @property
    def due(self) -> bool:
        return self._owed_updates >= _UPDATES_AT_ONCE and not self.pace.idle_steps

    def update(self) -> None:
        self._learn()
        self._owed_updates -= _UPDATES_AT_ONCE

    def weights(self) -> Weights:
        noise = np.full(1, self._settings.noise, np.float32)
        if not self._is_guided:  # with nothing to go by, it must search more widely, most of all at first
            early_factor = np.interp(self.own.steps, [0, _NOISE_DECAY_STEPS], [_FIRST_NOISE_FACTOR, 1])
            noise *= self._settings.unguided_noise_factor * early_factor
        weights, units = self._networks.actor_weights(), self._units
        if units.whitening is not None:  # so that acting pays nothing for it
            weights["weight0"] = units.whitening @ weights["weight0"]
        return weights | {"mean": units.mean, "scale": units.scale, "noise": noise}

    def figures(self) -> dict[str, float]:
        return dict(self._networks.figures)

    def state(self) -> dict[str, Any]:
        return self._networks.state() | {
            "units": self._units.state(),
            "pretrained_steps": self._pretrained_steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._networks.restore(state)
        self._units.restore(state["units"])
        self._pretrained_steps = int(state["pretrained_steps"])

    def _add_experience(self, segment: Segment, usable: np.ndarray, episode: int) -> None:
        for replay, is_persons in (self.own, False), (self.shown, True):
            replay.add(segment, usable & (segment.takeover == is_persons), episode, imitate=is_persons)
            if segment.is_discarded:
                replay.forget(episode)

    def _add_demonstration(self, segment: Segment, episode: int) -> None:
        """One that failed shows the critics what not to do, and is not imitated."""
        self._unjudged.append(segment)
        if segment.episode:
            imitate = segment.episode["is_success"] is not False
            self._is_guided |= imitate
            for piece in self._unjudged:
                self.shown.add(piece, piece.usable(), episode, imitate)
            self._unjudged = []

    def _learn(self) -> None:
        batch, units, actions = self._sample(), self._units, self._interface.action_size
        bases = (
            (batch.states[:, -actions:], batch.later_states[:, -actions:]) if self._interface.base else None
        )
        normalized = batch._replace(
            states=units.states(batch.states),
            returns=units.returns(batch.returns),
            later_states=units.states(batch.later_states),
        )
        # Until the policy has made mistakes of its own, the critics know only what went well.
        trust = np.interp(self.own.steps, [0, _TRUSTED_STEPS], [_FIRST_TRUST, 1]) if self._is_guided else 1
        self._networks.update(normalized, bases, float(trust))
        self.updates += _UPDATES_AT_ONCE
        actor_steps = self.updates // _UPDATES_AT_ONCE  # at first there is little to average over
        self._networks.average_actor(max(self._settings.averaging, 10 / (9 + actor_steps)))

    def _sample(self) -> Batch:
        settings = self._settings
        size = _UPDATES_AT_ONCE * settings.batch_size
        # A buffer with a handful of steps must not fill half of every batch.
        own, shown = (min(replay.steps, size) for replay in (self.own, self.shown))
        shown_rows = size * shown // (own + shown)
        lookahead = settings.switch_lookahead if self._interface.switches else 0
        parts = [
            replay.sample(rows, self._rng, settings.gamma, settings.return_steps, lookahead)
            for replay, rows in [(self.own, size - shown_rows), (self.shown, shown_rows)]
            if rows
        ]
        return Batch(*map(np.concatenate, zip(*parts, strict=True)))


ALGORITHM = Td3
