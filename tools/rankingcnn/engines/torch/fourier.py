"""Stride-1 convolution in the frequency domain, written as matrix products.

It takes a sixth of the multiplications of a direct 5x5 convolution. Unlike Winograd's, the transform is
orthogonal, so it adds only ordinary rounding error and is safe in bfloat16. Work goes one row of
frequencies at a time, which keeps the filters' large spectrum in the cache and out of memory.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Gauss's complex product: (a + ib)(c + id) from the three real ones (a + b)c, a(d - c) and b(c + d).
IMAGE_PARTS = np.array([[1, 1], [1, 0], [0, 1]])
FILTER_PARTS = np.array([[1, 0], [-1, 1], [1, 1]])
PRODUCT_PARTS = np.array([[1, 1], [0, 1], [-1, 0]])


class Transform(NamedTuple):
    """A 2-D Fourier transform in two real steps."""

    down: Tensor  # (row frequencies x 2, rows): real to complex
    across: Tensor  # (column frequencies x 3, 2 x columns): complex to Gauss's parts


class Plan(NamedTuple):
    image: Transform
    filter: Transform
    output: Transform  # its transpose is the inverse transform


def _transform(places: list[NDArray[Any]], periods: list[int], parts: NDArray[Any], inverse: bool) -> list[Any]:
    (rows, columns), (height, width) = places, periods
    frequencies = np.arange(height // 2 + 1)  # the others mirror these, since images are real
    down = np.exp(-2j * np.pi * np.outer(frequencies, rows) / height)
    if inverse:
        down *= np.where(2 * frequencies % height, 2, 1)[:, None] / (height * width)
    wave = np.exp(-2j * np.pi * np.outer(np.arange(width), columns) / width)
    as_real = np.array([[wave.real, -wave.imag], [wave.imag, wave.real]])
    across = np.einsum("pa,abvw->vpbw", parts, as_real)
    return [np.stack([down.real, down.imag], 1).reshape(-1, len(rows)), across.reshape(3 * width, -1)]


@cache
def make_plan(size: tuple[int, ...], kernel: tuple[int, ...], pad: tuple[int, ...], dtype: torch.dtype) -> Plan:
    outputs = [s + 2 * p - k + 1 for s, k, p in zip(size, kernel, pad, strict=True)]
    # The convolution wraps around, so one margin of zeros pads both ends.
    periods = [max(s + p, o) for s, p, o in zip(size, pad, outputs, strict=True)]
    taps = [p - np.arange(k) for k, p in zip(kernel, pad, strict=True)]
    transforms = (
        _transform([np.arange(s) for s in size], periods, IMAGE_PARTS, inverse=False),
        _transform(taps, periods, FILTER_PARTS, inverse=False),
        _transform([np.arange(o) for o in outputs], periods, PRODUCT_PARTS, inverse=True),
    )
    return Plan(*(Transform(*(torch.tensor(step, dtype=dtype) for step in steps)) for steps in transforms))


def _down(transform: Transform, planes: Tensor) -> Tensor:
    """(a, b, rows, columns) to (row frequencies, 2 x columns, a x b)."""
    a, b, rows, columns = planes.shape
    flat = planes.permute(2, 3, 0, 1).reshape(rows, -1)
    return (transform.down @ flat).view(-1, 2 * columns, a * b)


def _up(transform: Transform, half_done: Tensor, a: int) -> Tensor:
    """The transpose of `_down`."""
    planes = transform.down.T @ half_done.view(len(transform.down), -1)
    return planes.view(len(planes), half_done.shape[1] // 2, a, -1).permute(2, 3, 0, 1)


def _across(transform: Transform, row: Tensor, a: int) -> Tensor:
    """One row frequency to (column frequencies x 3, a, b)."""
    return (transform.across @ row).view(len(transform.across), a, -1)


def _back(transform: Transform, spectrum: Tensor, row: Tensor) -> None:
    """The transpose of `_across`, into `row`."""
    torch.mm(transform.across.T, spectrum.flatten(1), out=row)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, plan: Plan) -> Tensor:
        batch, outputs = len(x), len(weight)
        images, filters = _down(plan.image, x), _down(plan.filter, weight)
        result = x.new_empty(len(images), plan.output.across.shape[1], batch * outputs)
        for image, filter_, row in zip(images, filters, result, strict=True):
            product = _across(plan.image, image, batch) @ _across(plan.filter, filter_, outputs).mT
            _back(plan.output, product, row)
        ctx.saved = images, filters, plan
        return _up(plan.output, result, batch)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        images, filters, plan = ctx.saved
        del ctx.saved
        batch, outputs = gradient.shape[:2]
        for image, filter_, row in zip(images, filters, _down(plan.output, gradient), strict=True):
            spectrum = _across(plan.output, row, batch)
            for_image = spectrum @ _across(plan.filter, filter_, outputs)
            for_filter = spectrum.mT @ _across(plan.image, image, batch)
            _back(plan.image, for_image, image)  # these rows are not needed again, so they take the gradients
            _back(plan.filter, for_filter, filter_)
        return _up(plan.image, images, batch), _up(plan.filter, filters, outputs), None


def fourier_convolution(x: Tensor, weight: Tensor, pad: tuple[int, ...]) -> Tensor:
    """Equal to `conv2d(x, weight, padding=pad)`. The result lies in memory as (rows, columns, batch, channels)."""
    plan = make_plan(tuple(x.shape[2:]), tuple(weight.shape[2:]), pad, x.dtype)
    result: Tensor = _Convolution.apply(x, weight, plan)
    return result


def pays_off(x: Tensor, weight: Tensor) -> bool:
    """Whether this beats a direct convolution on a CPU. A rule, not a timing, so that runs repeat exactly."""
    (batch, channels, height, width), (rows, columns) = x.shape, weight.shape[2:]
    if min(channels, len(weight)) < 64 or max(height, width) > 64 or max(rows, columns) <= 3:
        return False
    if x.dtype == torch.bfloat16 and torch.cpu.get_capabilities().get("amx_bf16"):
        return False  # matrix units make the multiplications cheap, and the transforms no cheaper
    products = 3 * ((height + rows // 2) // 2 + 1) * (width + columns // 2)
    # Measured: transforming the filters costs as much as 40 images, and these thin products run at half speed.
    return 2 * products * (batch + 40) < batch * height * width * rows * columns
