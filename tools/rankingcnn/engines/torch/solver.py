"""Caffe's solver arithmetic. It keeps the learning rate inside the momentum, which torch.optim does not."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from rankingcnn.engines.torch.steps import Parameter
from rankingcnn.errors import InputError
from rankingcnn.formats.schema import Message

HISTORIES = {"SGD": 1, "Nesterov": 1, "Adam": 2, "AdamW": 2}  # blobs kept for each parameter
WARM_UP_SHARE = 0.1  # of a one_cycle schedule
LATE_STEP = 1e9  # by which torch's own bias correction is 1


class Solver:
    def __init__(self, settings: Message, parameters: Sequence[Parameter]) -> None:
        for name, known in (("type", HISTORIES), ("regularization_type", ("L1", "L2"))):
            if getattr(settings, name) not in known:
                value = getattr(settings, name)
                raise InputError(
                    f"The torch engine does not support the solver's {name} {value}. ENGINE=caffe runs it."
                )
        self.settings, self.histories = settings, HISTORIES[settings.type]
        # Plain numbers, because torch.compile cannot read protobuf messages.
        self._type, self._l1 = str(settings.type), settings.regularization_type == "L1"
        self._momentum, self._momentum2, self._delta = settings.momentum, settings.momentum2, settings.delta
        self._clip, self._iter_size = settings.clip_gradients, settings.iter_size
        # The parameters that learn, by number. The others need no gradient, and nor do the layers below them.
        self.learning = {
            index: (each.lr_mult, each.decay_mult * settings.weight_decay)
            for index, each in enumerate(parameters)
            if each.lr_mult
        }

    def lr_step(self, iteration: int) -> int:
        """How often the rate has dropped. Caffe's multistep counter rises by at most one an iteration."""
        if self.settings.lr_policy == "step":
            return int(iteration // self.settings.stepsize)
        count, moment = 0, -1
        for value in self.settings.stepvalue if self.settings.lr_policy == "multistep" else ():
            moment = max(value, moment + 1)
            count += moment <= iteration
        return count

    def rate(self, t: int) -> float:
        s = self.settings
        policies: dict[str, Callable[[], float]] = {
            "fixed": lambda: 1,
            "step": lambda: s.gamma ** self.lr_step(t),
            "multistep": lambda: s.gamma ** self.lr_step(t),
            "exp": lambda: s.gamma**t,
            "inv": lambda: (1 + s.gamma * t) ** -s.power,
            "poly": lambda: (1 - t / s.max_iter) ** s.power,
            "sigmoid": lambda: (1 + math.tanh(s.gamma * (t - s.stepsize) / 2)) / 2,
            "one_cycle": lambda: (
                min(1, (t + 1) / (WARM_UP_SHARE * s.max_iter)) * (1 + math.cos(math.pi * t / s.max_iter)) / 2
            ),
        }
        factor = policies[s.lr_policy]()
        if self._type.startswith("Adam"):
            factor *= math.sqrt(1 - self._momentum2 ** (t + 1)) / (1 - self._momentum ** (t + 1))
        return float(s.base_lr * factor)

    def update(
        self, weights: Sequence[Tensor], gradients: list[Tensor], history: Sequence[Tensor], rate: float | Tensor
    ) -> None:
        """`gradients` are those of the parameters that learn, summed over iter_size batches."""
        if self._clip >= 0:
            norm = torch.stack([gradient.square().sum() for gradient in gradients]).sum().sqrt()
            gradients = [gradient * torch.where(norm > self._clip, self._clip / norm, 1) for gradient in gradients]
        if self._iter_size > 1:
            gradients = [gradient / self._iter_size for gradient in gradients]
        for gradient, (index, (lr_mult, decay)) in zip(gradients, self.learning.items(), strict=True):
            self._move(weights[index], gradient, history[index :: len(weights)], rate * lr_mult, decay)

    def _move(
        self, weight: Tensor, gradient: Tensor, history: Sequence[Tensor], rate: float | Tensor, decay: float
    ) -> None:
        velocity, momentum = history[0], self._momentum
        if gradient.stride() != weight.stride():
            gradient = torch.empty_like(weight).copy_(gradient)
        if isinstance(rate, float) and self._type == "SGD" and momentum and not self._l1:
            # One pass over memory. With lr = 1 and dampening = 1 - rate, torch's rule is Caffe's.
            rule: dict[str, Any] = {"lr": 1, "dampening": 1 - rate, "momentum": momentum, "weight_decay": decay}
            sgd([weight], [gradient], [velocity], nesterov=False, maximize=False, fused=True, **rule)
            return
        if isinstance(rate, float) and self._type.startswith("Adam") and not self._l1:
            rule = {"lr": rate, "beta1": momentum, "beta2": self._momentum2, "eps": self._delta, "weight_decay": decay}
            rule |= {"decoupled_weight_decay": self._type == "AdamW", "amsgrad": False, "maximize": False}
            adam([weight], [gradient], [velocity], [history[1]], [], [torch.tensor(LATE_STEP)], fused=True, **rule)
            return
        if self._type == "AdamW":  # the decay bypasses the moments
            weight.mul_(1 - rate * decay)
        elif decay:
            gradient = gradient + decay * (weight.sign() if self._l1 else weight)
        if self._type.startswith("Adam"):
            velocity.lerp_(gradient, 1 - momentum)
            history[1].lerp_(gradient.square(), 1 - self._momentum2)
            weight.addcdiv_(rate * velocity, history[1].sqrt().add_(self._delta), value=-1)
        else:
            velocity.mul_(momentum).add_(rate * gradient)
            weight.sub_(momentum * velocity + rate * gradient if self._type == "Nesterov" else velocity)
