"""A prototxt as a function of its inputs and parameters. One serves every ranker."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from rankingcnn.engines.torch.layers import KINDS, check_fields
from rankingcnn.engines.torch.steps import Builder, Shape, Step, misfit, refusal
from rankingcnn.formats.schema import TRAIN, Message
from rankingcnn.formats.weights import Floats, Shapes, Weights

Values = dict[int, Tensor]


def layers_in_phase(net: Message, phase: int) -> list[Message]:
    def matches(rules: Sequence[Message]) -> bool:
        return any(not rule.HasField("phase") or rule.phase == phase for rule in rules)

    return [layer for layer in net.layer if (matches(layer.include) if layer.include else not matches(layer.exclude))]


class Net:
    """`inputs` gives the shapes of the tops of the Input and Data layers."""

    def __init__(self, net: Message, phase: int, inputs: Mapping[str, Shape], device: torch.device) -> None:
        built = Builder(device, training=phase == TRAIN)
        self.inputs = {name: built.value(shape) for name, shape in inputs.items()}
        self.blobs = dict(self.inputs)  # each name's last value
        self.losses: list[int] = []
        for layer in layers_in_phase(net, phase):
            if layer.type in ("Input", "Data", "Silence"):
                check_fields(layer, "input_param", "data_param", "transform_param")
            else:
                self._add(built, layer)
        self.device, self.parameters, self.shapes = device, built.parameters, built.shapes
        self.masks = built.masks
        self.parameter_count = sum(math.prod(parameter.shape) for parameter in built.parameters)
        self.numbers_per_image = sum(map(math.prod, built.shapes))
        steps = _pool_early(built.steps)
        first_own = next((index for index, step in enumerate(steps) if step.parameters), len(steps))
        self._shared, self._own = steps[:first_own], steps[first_own:]

    def share(self, values: Values) -> Values:
        """Run the steps before the first parameter, whose results hold for all rankers."""
        needed = {value for step in self._own for value in step.inputs}
        return _run(self._shared, values, (), sorted(needed & {*values, *(step.output for step in self._shared)}))

    def run(self, shared: Values, parameters: Sequence[Tensor], wanted: Sequence[int]) -> list[Tensor]:
        return list(_run(self._own, shared, parameters, wanted).values())

    def parameter_shapes(self) -> Shapes:
        return self.by_layer([parameter.shape for parameter in self.parameters])

    def by_layer[Item](self, items: Sequence[Item]) -> dict[str, list[Item]]:
        """One item a parameter, grouped as in a caffemodel."""
        layers: dict[str, list[Item]] = {}
        for parameter, item in zip(self.parameters, items, strict=True):
            layers.setdefault(parameter.layer, []).append(item)
        return layers

    def tensors(self, weights: Weights) -> list[Tensor]:
        return [self.tensor(array) for layer in self.parameter_shapes() for array in weights[layer]]

    def tensor(self, array: Floats) -> Tensor:
        """A copy on the device. Filters lie in memory as the convolutions there want them."""
        order = ((2, 3, 0, 1) if self.device.type == "cpu" else (0, 2, 3, 1)) if array.ndim == 4 else range(array.ndim)
        moved = torch.tensor(array, device=self.device).permute(*order).contiguous()
        return moved.permute(np.argsort(order).tolist())

    def _add(self, built: Builder, layer: Message) -> None:
        if (kind := KINDS.get(layer.type)) is None:
            raise refusal(layer, f"the layer type {layer.type}")
        check_fields(layer, kind.settings)
        if len(layer.bottom) != kind.bottoms or len(layer.top) != 1 or not set(layer.bottom) <= set(self.blobs):
            raise misfit(layer, f"it needs one top, and {kind.bottoms} bottom(s) that earlier layers made")
        self.blobs[layer.top[0]] = kind.build(built, layer, *(self.blobs[name] for name in layer.bottom))
        if kind.is_loss:
            self.losses.append(self.blobs[layer.top[0]])


def _run(steps: Sequence[Step], given: Values, parameters: Sequence[Tensor], wanted: Sequence[int]) -> Values:
    values = dict(given)
    last_use = {value: index for index, step in enumerate(steps) for value in step.inputs}
    for index, step in enumerate(steps):
        arguments = [values[value] for value in step.inputs] + [parameters[number] for number in step.parameters]
        values[step.output] = step.compute(*arguments)
        for value in step.inputs:
            if last_use[value] == index and value not in wanted:
                values.pop(value, None)  # its memory, still in the cache, serves the next step
    return {value: values[value] for value in wanted}


def _pool_early(steps: list[Step]) -> list[Step]:
    """Move each max pool ahead of the bias and ReLU before it, which then have a quarter of the work."""
    readers = Counter(value for step in steps for value in step.inputs)
    for start in range(1, len(steps)):
        for index in range(start, 0, -1):
            before, pool = steps[index - 1], steps[index]
            chained = pool.inputs == [before.output] and readers[before.output] == 1
            if not (pool.kind == "max pool" and before.kind == "rising" and chained):
                break
            before.inputs, pool.inputs = pool.inputs, before.inputs
            before.output, pool.output = pool.output, before.output
            steps[index - 1], steps[index] = pool, before
    return steps
