"""BatchNorm and Scale. Where one follows the other in place, they run as a single pass."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from rankingcnn.engines.torch.kernels import as_pixels
from rankingcnn.engines.torch.steps import Builder
from rankingcnn.formats.schema import LayerParameter, Message

ZEROS = LayerParameter().scale_param.filler
ONES = LayerParameter(scale_param={"filler": {"value": 1}}).scale_param.filler


def batch_norm(net: Builder, layer: Message, source: int) -> int:
    """Caffe keeps decaying sums of the means and variances, and as a third blob their decaying count."""
    settings, channels = layer.batch_norm_param, net.shapes[source][0]
    statistics = [net.parameter(layer, shape, ZEROS, learns=False) for shape in ((channels,), (channels,), (1,))]
    stored = settings.use_global_stats if settings.HasField("use_global_stats") else not net.training
    compute = partial(_normalise, None if stored else settings.moving_average_fraction, settings.eps)
    result = net.step(compute, source, kind="batch norm")
    net.steps[-1].parameters += statistics
    return result


def scale(net: Builder, layer: Message, source: int) -> int:
    settings, shape = layer.scale_param, net.shapes[source][:1]
    learned = [net.parameter(layer, shape, settings.filler if settings.HasField("filler") else ONES)]
    if settings.bias_term:
        learned.append(net.parameter(layer, shape, settings.bias_filler))
    before = net.steps[-1] if net.steps else None
    if before and before.kind == "batch norm" and before.output == source and layer.top == layer.bottom:
        before.kind = "other"
    else:
        source = net.step(_scale, source)
    net.steps[-1].parameters += learned
    return source


def _normalise(
    decay: float | None, eps: float, x: Tensor, means: Tensor, variances: Tensor, count: Tensor, *learned: Tensor
) -> Tensor:
    flat, restore = as_pixels(x) if x.ndim == 4 and x.device.type == "cpu" else (x, lambda y: y)
    weight, bias = (*learned, None, None)[:2]
    if decay is None:
        share = torch.where(count == 0, 0, 1 / count)
        result = functional.batch_norm(flat, means * share, variances * share, weight, bias, False, 0.0, eps)
    else:
        mean, variance = torch.zeros_like(means), torch.zeros_like(variances)
        result = functional.batch_norm(flat, mean, variance, weight, bias, True, 1.0, eps)
        for total, new in ((means, mean), (variances, variance), (count, 1)):
            total.mul_(decay).add_(new)
    return restore(result)


def _scale(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    along_channels = (-1, *[1] * (x.ndim - 2))
    scaled = x * weight.to(x.dtype).view(along_channels)
    return scaled if bias is None else scaled + bias.to(x.dtype).view(along_channels)
