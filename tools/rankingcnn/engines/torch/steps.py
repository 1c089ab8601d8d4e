"""What a layer turns into: steps that compute, and the parameters that they use."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from rankingcnn.errors import InputError
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Floats

Shape = tuple[int, ...]  # of one image's blob, without the batch
StepKind = Literal["rising", "max pool", "convolution", "batch norm", "other"]

FILLERS = ("constant", "gaussian", "uniform", "xavier", "msra")


@dataclass(frozen=True)
class Parameter:
    layer: str
    shape: tuple[int, ...]
    filler: Message
    lr_mult: float
    decay_mult: float

    def draw(self, rng: np.random.Generator) -> Floats:
        filler, count = self.filler, math.prod(self.shape)
        fan_in, fan_out = count / self.shape[0], count / (*self.shape, 1)[1]
        fan = (fan_in, fan_out, (fan_in + fan_out) / 2)[filler.variance_norm]
        if filler.type == "constant":
            return np.full(self.shape, filler.value, np.float32)
        if filler.type in ("gaussian", "msra"):
            mean, std = (filler.mean, filler.std) if filler.type == "gaussian" else (0, math.sqrt(2 / fan))
            return rng.standard_normal(self.shape, np.float32) * np.float32(std) + np.float32(mean)
        low, high = (filler.min, filler.max) if filler.type == "uniform" else (-math.sqrt(3 / fan), math.sqrt(3 / fan))
        return rng.uniform(low, high, self.shape).astype(np.float32)


@dataclass
class Step:
    """`compute` takes the values that `inputs` names, and then the parameters."""

    compute: Callable[..., Tensor]
    inputs: list[int]
    output: int
    parameters: list[int]
    # A "rising" step works on each number alone and keeps their order, so a max pool can go before it.
    kind: StepKind = "other"


@dataclass
class Builder:
    """Collects a net's steps. Values are numbered, since in-place layers give several the same name."""

    device: torch.device
    training: bool
    shapes: list[Shape] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    masks: dict[int, float] = field(default_factory=dict)  # dropout's, with their ratios

    def value(self, shape: Shape) -> int:
        self.shapes.append(shape)
        return len(self.shapes) - 1

    def step(
        self,
        compute: Callable[..., Tensor],
        *inputs: int,
        shape: Shape | None = None,
        parameter: int | None = None,
        kind: StepKind = "other",
    ) -> int:
        output = self.value(self.shapes[inputs[0]] if shape is None else shape)
        self.steps.append(Step(compute, list(inputs), output, [] if parameter is None else [parameter], kind))
        return output

    def parameter(self, layer: Message, shape: tuple[int, ...], filler: Message, learns: bool = True) -> int:
        if filler.type not in FILLERS:
            raise refusal(layer, f"the filler {filler.type!r}")
        if min(shape) < 1 or math.prod(shape) >= 2**31:
            raise misfit(layer, f"its weights would have the shape {shape}")
        index = sum(parameter.layer == layer.name for parameter in self.parameters)
        rates = (layer.param[index].lr_mult, layer.param[index].decay_mult) if index < len(layer.param) else (1, 1)
        self.parameters.append(Parameter(layer.name, shape, filler, *(rates if learns else (0, 0))))
        return len(self.parameters) - 1


def refusal(layer: Message, what: str) -> InputError:
    return InputError(f"The torch engine does not support {what} (layer {layer.name!r}). ENGINE=caffe runs it.")


def misfit(layer: Message, problem: str) -> InputError:
    return InputError(f"Layer {layer.name!r} does not fit the net: {problem}.")
