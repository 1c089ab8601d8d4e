"""The TRAIN or TEST phase of several jobs that differ only in their labels, so that they share each batch."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from agefaces.parallel import in_parallel
from rankingcnn.engines.torch.device import Device
from rankingcnn.engines.torch.feeds import ImageFeed, read_labels
from rankingcnn.engines.torch.net import Net, Values, layers_in_phase
from rankingcnn.engines.torch.steps import refusal
from rankingcnn.formats.databases import Planes
from rankingcnn.formats.schema import TRAIN, Message
from rankingcnn.jobs import Job


def _data_layers(net: Message, phase: int) -> tuple[Message, Message]:
    """The Data layer that gives the images, and the one that gives the labels. They may be the same."""
    layers = [layer for layer in layers_in_phase(net, phase) if layer.type == "Data"]
    tops = [len(layer.top) for layer in layers]
    if tops not in ([2], [1, 2], [1, 1]) or layers[0].data_param.batch_size != layers[-1].data_param.batch_size:
        raise refusal(net.layer[0], "other data than images and their labels, from Data layers in step")
    return layers[0], layers[-1]


class Phase:
    def __init__(self, jobs: Sequence[Job], phase: int, device: Device, dtype: torch.dtype) -> None:
        first = jobs[0]
        images, labels = _data_layers(first.net, phase)
        seed, augment = max(first.solver.random_seed, 0), first.augment if phase == TRAIN else None
        self.images = ImageFeed(images, first.folder, phase == TRAIN, device, augment, seed)
        sources = [job.folder / _data_layers(job.net, phase)[1].data_param.source for job in jobs]
        self.labels = torch.stack([read_labels(labels, source) for source in sources]).to(device.where)
        inputs = {images.top[0]: self.images.shape, labels.top[-1]: tuple(self.labels.shape[2:])}
        self.net = Net(first.net, phase, inputs, device.where)
        self._image, self.label = self.net.inputs.values()
        self._seed, self._dtype = [seed, phase], dtype

    def batches(self, first: int) -> Iterator[list[Tensor]]:
        """From that batch on. A GPU would wait for images that one core crops and augments, so all cores do."""
        stored = self.images.read(first)
        if self.net.device.type == "cpu" or self.images.is_on_device:
            return map(self._draw, stored)
        return in_parallel(self._draw, stored, at_once=1, turns=1)

    def _draw(self, stored: tuple[int, tuple[Planes, ...]]) -> list[Tensor]:
        """All that is random in a batch. It follows from the seed and the batch's number, so a resume is exact."""
        batch, size = stored[0], self.images.batch_size
        rng = np.random.default_rng([*self._seed, batch])
        drawn = [self.images.draw(*stored, rng), torch.from_numpy(self.images.records(batch, self.labels.shape[1]))]
        for mask, ratio in self.net.masks.items():
            kept = rng.random((size, *self.net.shapes[mask]), np.float32) >= ratio
            drawn.append(torch.from_numpy(kept * np.float32(1 / (1 - ratio))))
        return drawn

    def share(self, drawn: Sequence[Tensor]) -> tuple[Values, Tensor]:
        """The values that all the jobs share, and a row of labels for each."""
        images, records, *masks = drawn
        values = {self._image: self.images.blob(images, self._dtype), **dict(zip(self.net.masks, masks, strict=True))}
        return self.net.share(values), self.labels[:, records]
