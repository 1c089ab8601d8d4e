"""The layers that slide over an image: Convolution, Pooling and LRN."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from rankingcnn.engines.torch import fourier, winograd
from rankingcnn.engines.torch.device import has_slow_products
from rankingcnn.engines.torch.kernels import as_pixels, max_pool, normalise_across_channels, window_sums
from rankingcnn.engines.torch.steps import Builder, misfit, refusal
from rankingcnn.formats.schema import Message
from rankingcnn.formats.windows import pair, window

PATCH_MULTIPLE = 16  # matrix units want rows of such a length


def convolution(net: Builder, layer: Message, source: int) -> int:
    settings, (channels, *size) = layer.convolution_param, _image_shape(net, layer, source)
    kernel, stride, pad = window(layer, settings)
    dilation, groups, outputs = pair(list(settings.dilation), 1), settings.group, settings.num_output
    reach = [d * (k - 1) + 1 for d, k in zip(dilation, kernel, strict=True)]
    rows, columns = ((n + 2 * p - r) // s + 1 for n, p, r, s in zip(size, pad, reach, stride, strict=True))
    if min(rows, columns, groups, *dilation) < 1 or channels % groups or outputs % groups:
        raise misfit(layer, f"its input has the shape {net.shapes[source]}")
    weight = net.parameter(layer, (outputs, channels // groups, *kernel), settings.weight_filler)
    plain, shape = groups == 1 and dilation == (1, 1), (outputs, rows, columns)
    filling = (0, -channels * math.prod(kernel) % PATCH_MULTIPLE)

    def cut_patches(x: Tensor) -> Tensor:
        padded = functional.pad(x, (pad[1], pad[1], pad[0], pad[0])) if any(pad) else x
        windows = padded.unfold(2, kernel[0], stride[0]).unfold(3, kernel[1], stride[1])
        return functional.pad(windows.permute(0, 2, 3, 4, 5, 1).flatten(3), filling)

    def multiply_patches(patches: Tensor, w: Tensor) -> Tensor:
        flat = functional.pad(w.permute(0, 2, 3, 1).flatten(1), filling).to(patches.dtype)
        return functional.linear(patches, flat).permute(0, 3, 1, 2)

    def convolve(x: Tensor, w: Tensor, b: Tensor | None = None) -> Tensor:
        as_products = plain and stride == (1, 1) and x.device.type == "cpu"
        if as_products and not (max(kernel) <= winograd.TAPS and has_slow_products(x.dtype)):
            if kernel == (1, 1) and not any(pad):
                flat, restore = as_pixels(x)
                return restore(functional.linear(flat, w.flatten(1).to(x.dtype), b))
            if winograd.can_run(x, w) and winograd.pays_off(x, w):
                return _biased(winograd.winograd_convolution(x, w, pad), b)
            if fourier.pays_off(x, w):
                return _biased(fourier.fourier_convolution(x, w.to(x.dtype), pad), b)
        x, w = (tensor.to(x.dtype).contiguous(memory_format=torch.channels_last) for tensor in (x, w))
        return functional.conv2d(x, w, b, stride, pad, dilation, groups)

    if plain and not net.steps and channels <= 4 and min(stride) > 2:
        # Libraries convolve three channels slowly. Cut into patches, once for all rankers, it is one product.
        # At a smaller stride, the patches would be many times the size of the image.
        patches = net.step(cut_patches, source, shape=(rows, columns, channels * math.prod(kernel) + filling[1]))
        result = net.step(multiply_patches, patches, shape=shape, parameter=weight)
    else:
        result = net.step(convolve, source, shape=shape, parameter=weight, kind="convolution")
    if not settings.bias_term:
        return result
    bias = net.parameter(layer, (outputs,), settings.bias_filler)
    return net.step(_biased, result, parameter=bias, kind="rising")


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias.to(x.dtype)[:, None, None]


def pooling(net: Builder, layer: Message, source: int) -> int:
    settings, (channels, height, width) = layer.pooling_param, _image_shape(net, layer, source)
    if settings.pool == settings.STOCHASTIC:
        raise refusal(layer, "pool: STOCHASTIC")
    whole = (height, width)
    kernel, stride, pad = (whole, whole, (0, 0)) if settings.global_pooling else window(layer, settings)
    counts, margins = [], []
    for n, k, s, p in zip(whole, kernel, stride, pad, strict=True):
        count = math.ceil((n + 2 * p - k) / s) + 1  # Caffe rounds up
        count -= any(pad) and (count - 1) * s >= n + p
        if count < 1 or p >= k or (count - 1) * s >= n + p:
            raise misfit(layer, f"a window would lie wholly outside its input of {height}x{width}")
        counts.append(count)
        margins.append((p, (count - 1) * s + k - n - p))
    size, around = (counts[0], counts[1]), (*margins[1], *margins[0])

    def maximum(x: Tensor) -> Tensor:
        if any(pad) and all(2 * p <= k for p, k in zip(pad, kernel, strict=True)):  # PyTorch pads so much itself
            return functional.max_pool2d(x, kernel, stride, pad, ceil_mode=True)
        return max_pool(functional.pad(x, around, value=-math.inf) if any(pad) else x, kernel, stride, size)

    if settings.pool == settings.MAX:
        return net.step(maximum, source, shape=(channels, *size), kind="max pool")
    # The divisor counts the padding, but not what overhangs it.
    padded = torch.ones(1, 1, height + 2 * pad[0], width + 2 * pad[1], device=net.device)
    areas = window_sums(padded, kernel, stride, (0, around[1] - pad[1], 0, around[3] - pad[0]))
    return net.step(
        lambda x: window_sums(x, kernel, stride, around) / areas.to(x.dtype), source, shape=(channels, *size)
    )


def lrn(net: Builder, layer: Message, source: int) -> int:
    settings, channels = layer.lrn_param, _image_shape(net, layer, source)[0]
    if settings.norm_region == settings.WITHIN_CHANNEL:
        raise refusal(layer, "norm_region: WITHIN_CHANNEL")
    if settings.local_size % 2 == 0:
        raise misfit(layer, f"local_size is {settings.local_size}, but must be odd")
    index = torch.arange(channels, device=net.device)
    band = ((index[:, None] - index).abs() <= settings.local_size // 2).float()
    k, alpha, beta = settings.k, settings.alpha / settings.local_size, settings.beta
    return net.step(lambda x: normalise_across_channels(x, band, k, alpha, beta), source)


def _image_shape(net: Builder, layer: Message, source: int) -> tuple[int, ...]:
    if len(net.shapes[source]) != 3:
        raise misfit(layer, f"it needs an image, and its input has the shape {net.shapes[source]}")
    return net.shapes[source]
