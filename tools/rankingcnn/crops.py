"""Test-time preprocessing, equal to that of Caffe's Data layer."""

import numpy as np

from rankingcnn.formats.databases import Planes
from rankingcnn.formats.weights import Floats
from rankingcnn.recipe import Crops

CROPS_PER_FACE = {"centre": 1, "mirror": 2, "ten": 10}


def crop_faces(faces: Planes, mean: Floats, size: int, protocol: Crops) -> Floats:
    """(faces x crops, channels, size, size), with each face's crops together.

    As in training, the mean is taken off at each pixel's own place, before any mirroring.
    """
    slack = faces.shape[-1] - size
    corners = [(slack // 2, slack // 2)]
    if protocol == "ten":
        corners += [(0, 0), (0, slack), (slack, 0), (slack, slack)]
    crops = np.empty((len(faces), CROPS_PER_FACE[protocol], len(mean), size, size), np.float32)
    for index, (top, left) in enumerate(corners):
        window = np.s_[..., top : top + size, left : left + size]
        np.subtract(faces[window], mean[window], out=crops[:, index])
    if protocol != "centre":
        crops[:, len(corners) :] = crops[:, : len(corners), ..., ::-1]
    return crops.reshape(-1, *crops.shape[2:])


def faces_per_chunk(size: int, protocol: Crops) -> int:
    """Enough faces that loading a ranker is a small cost, in a bounded amount of memory."""
    return max(1, min(4000, 250_000_000 // (12 * size * size * CROPS_PER_FACE[protocol])))
