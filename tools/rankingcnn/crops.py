"""Test-time preprocessing, equal to that of Caffe's Data layer."""

import numpy as np

from rankingcnn.formats.databases import Planes
from rankingcnn.formats.weights import Floats
from rankingcnn.recipe import Crops

CROPS_PER_FACE = {"centre": 1, "mirror": 2, "ten": 10}


def corners(slack: int, protocol: Crops) -> list[tuple[int, int]]:
    """The top and left of each crop. Every protocol but `centre` adds their mirror images."""
    return [(slack // 2, slack // 2), *[(0, 0), (0, slack), (slack, 0), (slack, slack)] * (protocol == "ten")]


def crop_faces(faces: Planes, mean: Floats, size: int, protocol: Crops) -> Floats:
    """(faces x crops, channels, size, size), with each face's crops together.

    As in training, the mean is taken off at each pixel's own place, before any mirroring.
    """
    places = corners(faces.shape[-1] - size, protocol)
    crops = np.empty((len(faces), CROPS_PER_FACE[protocol], len(mean), size, size), np.float32)
    for index, (top, left) in enumerate(places):
        window = np.s_[..., top : top + size, left : left + size]
        np.subtract(faces[window], mean[window], out=crops[:, index])
    if protocol != "centre":
        crops[:, len(places) :] = crops[:, : len(places), ..., ::-1]
    return crops.reshape(-1, *crops.shape[2:])


def faces_per_chunk(size: int, protocol: Crops) -> int:
    """Enough faces that loading a ranker is a small cost, in a bounded amount of memory."""
    return max(1, min(4000, 250_000_000 // (12 * size * size * CROPS_PER_FACE[protocol])))
