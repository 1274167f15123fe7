"""The actor, the critics and their gradient steps."""

import contextlib
import copy
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import get_ema_multi_avg_fn

from rtrl_ros.learn.algorithms._td3.replay import Batch
from rtrl_ros.learn.algorithms._td3.settings import Td3Settings
from rtrl_ros.learn.algorithms._torch import set_up_torch
from rtrl_ros.learn.interface import Interface
from rtrl_ros.learn.segment import Weights

_CRITICS = 2
_TARGET_NOISE = 0.2
_SATURATION_COST = 1.5e-3  # a saturated tanh has no gradient to come back by
_STILL = 0.01  # an action that is this near to zero is a pause
_CRITIC_GAIN = 0.1  # values lie within ±1, and a network resolves them better as ±10


@contextlib.contextmanager
def _without_denormals() -> Iterator[None]:
    """Adam's averages for an idle unit decay into them, and a CPU is many times slower with those."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class Mlps(nn.Module):
    """`count` networks of the same sizes. Each layer of them all is one batched product."""

    def __init__(self, count: int, sizes: list[int], layer_norm: bool) -> None:
        super().__init__()
        self._count, self._layer_norm = count, layer_norm
        self.layers: list[tuple[Tensor, Tensor]] = []
        for index, (inputs, outputs) in enumerate(pairwise(sizes)):
            spread = 0.0 if index == len(sizes) - 2 else inputs**-0.5  # so that a new one gives 0
            weight, bias = (
                nn.Parameter(torch.empty(count, rows, outputs).uniform_(-spread, spread))
                for rows in (inputs, 1)
            )
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))

    def forward(self, x: Tensor) -> Tensor:
        x = x.expand(self._count, -1, -1)
        for weight, bias in self.layers[:-1]:
            x = torch.baddbmm(bias, x, weight)
            x = (functional.layer_norm(x, x.shape[-1:]) if self._layer_norm else x).relu_()
        weight, bias = self.layers[-1]
        return torch.baddbmm(bias, x, weight)

    def follow(self, other: "Mlps", rate: float) -> None:
        """Move the weights by this share of the way to the other's."""
        own, others = ([it for layer in mlps.layers for it in layer] for mlps in (self, other))
        get_ema_multi_avg_fn(1 - rate)(own, others, None)


class Networks:
    """Layer norm keeps the critics from promising much for actions that nobody has tried."""

    def __init__(self, interface: Interface, settings: Td3Settings, seed: int) -> None:
        state_size, action_size = interface.state_size, interface.action_size
        set_up_torch(settings)
        torch.manual_seed(seed)
        self._settings, hidden, device = settings, settings.layers, settings.device
        self._is_switch = self._tensor(np.isin(np.arange(action_size), list(interface.switches)))
        self._still_action = self._tensor(interface.to_unit(np.zeros(action_size, np.float32)))
        self._actor = Mlps(1, [state_size, *hidden, action_size], layer_norm=False).to(device)
        self._critics = Mlps(_CRITICS, [state_size + action_size, *hidden, 1], layer_norm=True).to(device)
        self._targets = copy.deepcopy(self._critics).requires_grad_(False)
        self._average_actor = copy.deepcopy(self._actor).requires_grad_(False)
        """The one that drives the robot. The actor itself jitters with each batch."""
        self._actor_optimizer, self._critic_optimizer = (
            torch.optim.AdamW(
                network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
            )
            for network in (self._actor, self._critics)
        )
        self._parts: dict[str, Any] = {
            "actor": self._actor,
            "average_actor": self._average_actor,
            "critics": self._critics,
            "targets": self._targets,
            "actor_optimizer": self._actor_optimizer,
            "critic_optimizer": self._critic_optimizer,
        }
        self.figures: dict[str, float] = {}

    @_without_denormals()
    def update(self, batch: Batch, bases: tuple[np.ndarray, np.ndarray] | None, trust: float) -> None:
        """Two steps of the critics, each on every other row, and one of the actor.

        `bases` are the base policy's actions in the batch's states and later states. `trust`, up to 1, is
        how far the actor follows the critics.
        """
        states, actions, returns, later_states, discounts, imitate, coming = map(self._tensor, batch)
        base, later_base = map(self._tensor, bases) if bases else (None, None)
        if self._settings.reinforcement:
            with torch.no_grad():
                later_actions = self._squashed(self._actor(later_states)[0], later_base)
                later_actions = (later_actions + _TARGET_NOISE * torch.randn_like(actions)).clamp_(-1, 1)
                later_values = self._values(self._targets, later_states, later_actions).amin(0)
                goals = returns + discounts * later_values
            for half in slice(0, None, 2), slice(1, None, 2):
                self._update_critics(states[half], actions[half], goals[half])
            self._targets.follow(self._critics, 2 * self._settings.tau)
        # A person's button comes late, and at no sure step. Copied as it is, it would never seem due.
        shown = torch.where(self._is_switch, coming, actions)
        self._update_actor(states[::2], shown[::2], imitate[::2], None if base is None else base[::2], trust)

    @_without_denormals()
    def average_actor(self, rate: float) -> None:
        self._average_actor.follow(self._actor, rate)

    def actor_weights(self) -> Weights:
        return {
            name: tensor.cpu().numpy()[(0, 0) if name.startswith("bias") else 0]
            for name, tensor in self._average_actor.state_dict().items()
        }

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(copy.deepcopy(state[name]))
        for optimizer in self._actor_optimizer, self._critic_optimizer:  # `--hyper` may have changed these
            optimizer.param_groups[0].update(
                lr=self._settings.learning_rate, weight_decay=self._settings.weight_decay
            )

    def _update_critics(self, states: Tensor, actions: Tensor, goals: Tensor) -> None:
        loss = functional.mse_loss(self._values(self._critics, states, actions), goals.expand(_CRITICS, -1))
        _descend(self._critic_optimizer, loss)
        self.figures["train/critic_loss"] = loss.item()

    def _update_actor(
        self, states: Tensor, shown: Tensor, imitate: Tensor, base: Tensor | None, trust: float
    ) -> None:
        settings, output = self._settings, self._actor(states)[0]
        actions = self._squashed(output, base)
        loss = _SATURATION_COST * output.square().mean()
        if imitate.any():
            cloning_loss = self._cloning_loss(actions[imitate], shown[imitate])
            loss = loss + settings.cloning * cloning_loss
            self.figures["train/cloning_loss"] = cloning_loss.item()
            # Wherever a gripper's position hardly matters, the critics' noise would make it flap.
            actions = torch.where(self._is_switch, actions.detach(), actions)
        if settings.reinforcement:
            value = self._values(self._critics, states, actions).mean()
            loss = loss - trust * settings.reinforcement * value
            self.figures["train/value"] = value.item()
        _descend(self._actor_optimizer, loss)

    def _cloning_loss(self, actions: Tensor, shown: Tensor) -> Tensor:
        """A pause counts little, but for its switches. A policy that copies pauses stays still once it is."""
        pauses = (((shown - self._still_action).abs() < _STILL) | self._is_switch).all(1, keepdim=True)
        weights = torch.where(pauses & ~self._is_switch, self._settings.pause_weight, 1.0)
        return (weights * (actions - shown).square()).mean()

    def _squashed(self, output: Tensor, base: Tensor | None) -> Tensor:
        if base is None:
            return output.tanh()
        return (base + self._settings.correction * output.tanh()).clamp(-1, 1)

    def _values(self, critics: Mlps, states: Tensor, actions: Tensor) -> Tensor:
        return _CRITIC_GAIN * critics(torch.cat([states, actions], 1)).squeeze(2)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._settings.device)


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    weights = optimizer.param_groups[0]["params"]
    for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
        weight.grad = gradient
    optimizer.step()
