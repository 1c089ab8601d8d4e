"""Pooling and LRN, in forms that are several times faster than PyTorch's own."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rankingcnn.formats.windows import Pair


def max_pool(x: Tensor, kernel: Pair, stride: Pair, size: Pair) -> Tensor:
    """Windows may overhang the far edges. As in Caffe, the first maximum in row order takes the gradient."""
    if x.device.type == "cpu" and not x.requires_grad:  # PyTorch would also find where each maximum lies
        return _slide_maximum(_slide_maximum(x, 2, kernel[0], stride[0], size[0]), 3, kernel[1], stride[1], size[1])
    if _planes_first(x):
        result: Tensor = _MaxPoolOfPlanes.apply(x, kernel, stride)
        return result
    return functional.max_pool2d(x, kernel, stride, ceil_mode=True)


def _slide_maximum(x: Tensor, axis: int, kernel: int, stride: int, size: int) -> Tensor:
    def taps(offset: int) -> Tensor:
        return x[(slice(None),) * axis + (slice(offset, offset + (size - 1) * stride + 1, stride),)]

    first = 2 if kernel > 1 and taps(1).shape[axis] == size else 1
    result = torch.maximum(taps(0), taps(first - 1))
    for offset in range(first, kernel):
        inside = result.narrow(axis, 0, taps(offset).shape[axis])
        torch.maximum(inside, taps(offset), out=inside)
    return result


class _MaxPoolOfPlanes(torch.autograd.Function):
    """Pools the batch as one image with many channels."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Pair, stride: Pair) -> Tensor:
        image = x.permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)
        pooled, places = functional.max_pool2d(image, kernel, stride, ceil_mode=True, return_indices=True)
        ctx.places, ctx.shape = places[0].permute(1, 2, 0).flatten(0, 1), x.shape
        result: Tensor = torch.unflatten(pooled[0], 0, x.shape[:2])
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # PyTorch's own backward pass would give a single image a single thread.
        batch, channels, rows, columns = ctx.shape
        spread = gradient.new_zeros(rows * columns, batch * channels)
        spread.scatter_add_(0, ctx.places, gradient.permute(2, 3, 0, 1).reshape(ctx.places.shape))
        return spread.view(rows, columns, batch, channels).permute(2, 3, 0, 1), None, None


def window_sums(x: Tensor, kernel: Pair, stride: Pair, margin: tuple[int, ...]) -> Tensor:
    x = functional.pad(x, margin) if any(margin) else x
    if _planes_first(x) and stride == kernel:  # PyTorch's own would change the layout, and so slow all that follows
        rows, columns, *rest = (planes := x.permute(2, 3, 0, 1)).shape
        tiles = planes.view(rows // kernel[0], kernel[0], columns // kernel[1], kernel[1], *rest)
        return reduce(torch.add, reduce(torch.add, tiles.unbind(1)).unbind(2)).permute(2, 3, 0, 1)  # quicker than sum
    return functional.avg_pool2d(x, kernel, stride, divisor_override=1)


def _planes_first(x: Tensor) -> bool:
    """Whether its memory is in (rows, columns, batch, channels) order, as the fast convolutions leave it."""
    return x.device.type == "cpu" and x.permute(2, 3, 0, 1).is_contiguous()


def as_pixels(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Images as (pixels, channels) in the order of their memory, and the way back."""
    order, back = ((2, 3, 0, 1), (2, 3, 0, 1)) if _planes_first(x) else ((0, 2, 3, 1), (0, 3, 1, 2))
    pixels = x.permute(order)
    return pixels.flatten(0, 2), lambda flat: flat.view(*pixels.shape[:3], -1).permute(back)


def normalise_across_channels(x: Tensor, band: Tensor, k: float, alpha: float, beta: float) -> Tensor:
    """x (k + alpha sum(x^2))^-beta. The sum over neighbouring channels is a product with a banded matrix."""
    flat, restore = as_pixels(x)
    return restore(_Normalise.apply(flat, band.to(x.dtype), k, alpha, beta))


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, band: Tensor, k: float, alpha: float, beta: float) -> Tensor:
        scale = torch.addmm(x.new_full(x.shape[1:], k), x * x, band, alpha=alpha)
        factor = scale.log().mul_(-beta).exp_()  # quicker than pow
        y = x * factor
        ctx.save_for_backward(x, y, scale, factor, band)
        ctx.slope = -2 * alpha * beta
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, None]:
        x, y, scale, factor, band = ctx.saved_tensors
        from_neighbours = (gradient * y).div_(scale) @ band
        return (gradient * factor).addcmul_(x, from_neighbours, value=ctx.slope), None, None, None, None
