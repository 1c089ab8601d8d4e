"""Keeping a GPU busy with small nets: several at once, and no Python between their kernels."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from rankingcnn.engines.torch.device import Device

MAX_LANES = 4
BYTES_PER_LANE = 8e9  # a small card has room for one net's blobs, and one net fills it anyway
WARM_UP_STEPS = 2


def count_lanes(device: Device, members: int) -> int:
    if not device.is_gpu:
        return 1
    memory = torch.cuda.get_device_properties(device.where).total_memory
    return max(1, min(MAX_LANES, members, int(memory // BYTES_PER_LANE)))


class Lanes:
    """Runs the members of a group on a few CUDA streams, or in turn."""

    def __init__(self, device: Device, members: int) -> None:
        self._members, self.count = members, count_lanes(device, members)
        self._streams = [torch.cuda.Stream() for _ in range(self.count)] if self.count > 1 else []

    def map(self, work: Callable[[int], Tensor]) -> list[Tensor]:
        if not self._streams:
            return [work(index) for index in range(self._members)]
        main, results = torch.cuda.current_stream(), []
        for stream in self._streams:
            stream.wait_stream(main)
        for index in range(self._members):
            with torch.cuda.stream(self._streams[index % self.count]):
                results.append(work(index))
        for stream in self._streams:
            main.wait_stream(stream)
        return results


class Replay:
    """Records a step as a CUDA graph, once real steps have compiled and tuned its kernels."""

    def __init__(self, step: Callable[[Tensor, list[list[Tensor]]], Tensor]) -> None:
        self._step, self._calls = step, 0
        self._rate = torch.zeros((), device="cuda")
        self._inputs: list[list[Tensor]] = []
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream()

    def __call__(self, rate: float, drawn: list[list[Tensor]]) -> Tensor:
        self._inputs = self._inputs or [[torch.empty_like(t, device="cuda") for t in tensors] for tensors in drawn]
        self._rate.fill_(rate)
        for places, tensors in zip(self._inputs, drawn, strict=True):
            for place, tensor in zip(places, tensors, strict=True):
                place.copy_(tensor.pin_memory(), non_blocking=True)
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream), _tuning_convolutions():
                self._losses = self._step(self._rate, self._inputs)
            torch.cuda.synchronize()
            return self._losses
        if self._calls == WARM_UP_STEPS + 1:
            with torch.cuda.graph(self._graph, stream=self._stream), _tuning_convolutions():
                self._losses = self._step(self._rate, self._inputs)
        self._graph.replay()
        return self._losses.clone()


def _tuning_convolutions() -> AbstractContextManager[None]:
    """Only here, where shapes are fixed. Prediction's batches vary, and each new size would be tuned again."""
    return torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)
