"""Caffe's Data layers. Batch n is always the same records, with the same crops and the same dropout.

Each feed works in two parts: `draw` makes small tensors on the host, and `blobs` turns them into the
layer's tops on the device, where a CUDA graph can replay it.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rankingcnn.augmentation import Augmentation
from rankingcnn.engines.torch.device import Device
from rankingcnn.engines.torch.steps import misfit, refusal
from rankingcnn.formats.databases import Planes, count_records, pick_images, read_database
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import read_mean
from rankingcnn.sampling import EvenOrder

ENDLESS = 2**62


class ImageFeed:
    """The images of a Data layer: read as needed and cropped on the host, or all kept on the device."""

    def __init__(
        self, layer: Message, folder: Path, training: bool, device: Device, augment: Augmentation | None, seed: int
    ) -> None:
        settings = layer.transform_param
        if layer.data_param.backend != layer.data_param.LMDB:
            raise refusal(layer, "backend: LEVELDB")
        self.path, self.batch_size = folder / layer.data_param.source, layer.data_param.batch_size
        self.count, self._stored = count_records(self.path), next(read_database(self.path, count=1))[0].shape
        self.shape = (self._stored[0], *(settings.crop_size or side for side in self._stored[1:]))
        mean = np.array(settings.mean_value or [0], np.float32)[:, None, None]
        if settings.mean_file:
            mean = read_mean(folder / settings.mean_file)
        mean_fits = mean.shape in (self._stored, (1, 1, 1), (self._stored[0], 1, 1))
        if settings.crop_size > min(self._stored[1:]) or not mean_fits:
            raise misfit(layer, f"its crop or mean does not suit images of shape {self._stored}")
        self._mean = np.broadcast_to(mean, self._stored)
        self._scale, self._mirror, self._training = settings.scale, settings.mirror, training
        self._device, self._augment = device.where, augment
        self._resident: tuple[Tensor, Tensor] | None = None
        self._order: EvenOrder | None = None
        if augment and augment.even_until:
            self._order = EvenOrder([age for _, age in read_database(self.path)], augment.even_until, seed)

    @property
    def is_on_device(self) -> bool:
        return self._resident is not None

    @property
    def stored_bytes(self) -> int:
        return self.count * int(np.prod(self._stored))

    def keep_on_device(self) -> None:
        images = torch.empty(self.count, *self._stored, dtype=torch.uint8, device=self._device)
        for index, (image, _) in enumerate(read_database(self.path)):
            images[index] = torch.tensor(image)
        self._resident = images, torch.tensor(self._mean, device=self._device)

    def read(self, first: int) -> Iterator[tuple[int, tuple[Planes, ...]]]:
        """Each batch's number and stored images, without end. Those that are on the device need no reading."""
        if self._resident:
            return ((batch, ()) for batch in itertools.count(first))
        if self._order:
            return (
                (batch, pick_images(self.path, self.records(batch, self.count))) for batch in itertools.count(first)
            )
        images = (image for image, _ in read_database(self.path, first * self.batch_size, ENDLESS))
        return enumerate(itertools.batched(images, self.batch_size), first)

    def records(self, batch: int, count: int) -> np.ndarray:
        """A batch's numbers in a database of that many records. Caffe reads in order, and wraps inside a batch."""
        places = batch * self.batch_size + np.arange(self.batch_size)
        return self._order.records(places) if self._order else places % count

    def draw(self, batch: int, images: tuple[Planes, ...], rng: np.random.Generator) -> Tensor:
        slack = np.subtract(self._stored[1:], self.shape[1:])[:, None]
        random = rng.integers(0, slack + 1, (2, self.batch_size))
        tops, lefts = random if self._training else np.broadcast_to(slack // 2, random.shape)
        flips = rng.integers(0, 1 + self._mirror, self.batch_size)
        if self._resident:
            return torch.from_numpy(np.stack([self.records(batch, self.count), tops, lefts, flips]))
        crops = np.empty((self.batch_size, *self.shape), np.float32)
        for crop, image, top, left, flip in zip(crops, images, tops, lefts, flips, strict=True):
            window = np.s_[:, top : top + self.shape[1], left : left + self.shape[2]]
            if self._augment:
                image = self._augment.apply(image, rng)
            np.subtract(image[window], self._mean[window], out=crop[..., ::-1] if flip else crop)
        return torch.from_numpy(crops)

    def blob(self, drawn: Tensor, dtype: torch.dtype) -> Tensor:
        if self._resident:
            images, mean = self._resident
            record, top, left, flip = drawn[..., None, None, None]
            channel, row, column = (torch.arange(size, device=self._device) for size in self.shape)
            place = (
                channel[:, None, None],
                top + row[:, None],
                left + torch.where(flip > 0, len(column) - 1 - column, column),
            )
            drawn = images[record, *place] - mean[place]
        scaled = drawn if self._scale == 1 else drawn * self._scale
        return scaled.to(dtype, memory_format=torch.channels_last)


def read_labels(layer: Message, path: Path) -> Tensor:
    """Each record's label or, where the layer has a single top, the targets that its pixels hold."""
    if len(layer.top) == 2:
        return torch.tensor([label for _, label in read_database(path)])
    settings = layer.transform_param
    pixels = np.stack([targets.ravel() for targets, _ in read_database(path)]).astype(np.float32)
    return torch.from_numpy((pixels - np.array(settings.mean_value or [0], np.float32)) * np.float32(settings.scale))
