"""3x3 convolution by Winograd's minimal filtering (Lavin and Gray, CVPR 2016), written as matrix products.

A tile of 4x4 outputs takes 36 multiplications instead of 144. The filters grow only to 6x6, where the frequency
domain would make them as large as the image. The transforms amplify rounding errors, so bfloat16 is too coarse.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

TILE, TAPS, POINTS = 4, 3, 6
FINITE_POINTS = np.array([0, 1, -1, 2, -0.5])  # the sixth is infinity; these round less than 0, 1, -1, 2, -2


def _powers(terms: int) -> NDArray[np.float64]:
    """Evaluates a polynomial of so many terms at the points."""
    return np.vstack([np.vander(FINITE_POINTS, terms, increasing=True), np.eye(terms)[-1]])


class Axis(NamedTuple):
    """The transforms of all the tiles along rows or columns, as (points x tiles, places)."""

    image: Tensor
    output: Tensor


@cache
def _axis(size: int, pad: int, dtype: torch.dtype) -> Axis:
    outputs = size + 2 * pad - TAPS + 1
    tiles = math.ceil(outputs / TILE)

    def tiled(transform: NDArray[np.floating], first: int, count: int) -> Tensor:
        whole = np.zeros((POINTS, tiles, TILE * tiles + POINTS))
        for tile in range(tiles):
            whole[:, tile, TILE * tile :][:, : transform.shape[1]] = transform
        return torch.tensor(whole[..., first : first + count].reshape(-1, count), dtype=dtype)

    return Axis(tiled(np.linalg.inv(_powers(POINTS)).T, pad, size), tiled(_powers(TILE), 0, outputs))


@cache
def _filter_transform(dtype: torch.dtype) -> Tensor:
    """As (column points, row points, taps)."""
    both = np.einsum("ar,bc->barc", _powers(TAPS), _powers(TAPS))
    return torch.tensor(both.reshape(POINTS, POINTS, -1), dtype=dtype)


def _across(transform: Tensor, planes: Tensor) -> Tensor:
    """(batch, channels, rows, columns) to (column points, rows, column tiles x batch x channels)."""
    flat = planes.permute(2, 3, 0, 1).flatten(2).contiguous()
    return (transform.expand(len(flat), -1, -1) @ flat).view(len(flat), POINTS, -1).transpose(0, 1)


def _back(transform: Tensor, half_done: Tensor, batch: int) -> Tensor:
    """The transpose of `_across`."""
    flat = half_done.transpose(0, 1).view(half_done.shape[1], len(transform), -1)
    return torch.unflatten(transform.T.expand(len(flat), -1, -1) @ flat, 2, (batch, -1)).permute(2, 3, 0, 1)


class _Convolution(torch.autograd.Function):
    """Work goes one column point at a time, which keeps its tiles and filters in the cache."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, rows: Axis, columns: Axis) -> Tensor:
        outputs, channels = weight.shape[:2]
        images, taps = _across(columns.image, x), weight.permute(2, 3, 0, 1).reshape(TAPS**2, -1)
        result = x.new_empty(rows.output.shape[1], POINTS, images.shape[2] // channels * outputs).transpose(0, 1)
        for image, transform, part in zip(images, _filter_transform(x.dtype), result, strict=True):
            tiles, filters = (
                (rows.image @ image).view(POINTS, -1, channels),
                (transform @ taps).view(POINTS, outputs, -1),
            )
            torch.mm(rows.output.T, (tiles @ filters.mT).view(len(rows.output), -1), out=part)
        ctx.saved = images, taps, rows, columns
        return _back(columns.output, result, len(x))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        images, taps, rows, columns = ctx.saved
        del ctx.saved
        (batch, outputs), for_taps = gradient.shape[:2], torch.zeros_like(taps)
        parts = _across(columns.output, gradient)
        for image, transform, part in zip(images, _filter_transform(taps.dtype), parts, strict=True):
            products = (rows.output @ part).view(POINTS, -1, outputs)
            for_tiles = products @ (transform @ taps).view(POINTS, outputs, -1)
            for_taps.addmm_(transform.T, (products.mT @ (rows.image @ image).view_as(for_tiles)).flatten(1))
            torch.mm(rows.image.T, for_tiles.view(len(rows.image), -1), out=image)  # it is not needed again
        for_weight = for_taps.view(TAPS, TAPS, outputs, -1).permute(2, 3, 0, 1)
        return _back(columns.image, images, batch), for_weight, None, None


def winograd_convolution(x: Tensor, weight: Tensor, pad: tuple[int, ...]) -> Tensor:
    """Equal to `conv2d(x, weight, padding=pad)`. The result lies in memory as (rows, columns, batch, channels)."""
    axes = (_axis(size, margin, x.dtype) for size, margin in zip(x.shape[2:], pad, strict=True))
    result: Tensor = _Convolution.apply(x, weight, *axes)
    return result


def pays_off(x: Tensor, weight: Tensor) -> bool:
    """Whether this beats a direct convolution on a CPU. A rule, not a timing, so that runs repeat exactly."""
    batch, channels, height, width = x.shape
    # Measured: with few channels the transforms cost what the products save, and few tiles do not repay the filters'.
    tiles = batch * (height * width) / TILE**2
    return min(channels, len(weight)) >= max(128, 4 * height, 4 * width) and tiles >= 16


def can_run(x: Tensor, weight: Tensor) -> bool:
    return x.dtype != torch.bfloat16 and weight.shape[2:] == (TAPS, TAPS)
