"""BatchNorm and Scale. Where one follows the other in place, they run as a single pass.

With stored statistics, that pass goes into the convolution before it.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from rankingcnn.engines.torch.kernels import as_pixels
from rankingcnn.engines.torch.steps import Builder, Step, StepKind
from rankingcnn.formats.schema import LayerParameter, Message

ZEROS = LayerParameter().scale_param.filler
ONES = LayerParameter(scale_param={"filler": {"value": 1}}).scale_param.filler


def batch_norm(net: Builder, layer: Message, source: int) -> int:
    """Caffe keeps decaying sums of the means and variances, and as a third blob their decaying count."""
    settings, channels = layer.batch_norm_param, net.shapes[source][0]
    statistics = [net.parameter(layer, shape, ZEROS, learns=False) for shape in ((channels,), (channels,), (1,))]
    stored = settings.use_global_stats if settings.HasField("use_global_stats") else not net.training
    compute = partial(_normalise, None if stored else settings.moving_average_fraction, settings.eps)
    if stored and (before := _made_just_before(net, layer, source, "convolution")):
        before.compute, before.kind = partial(_convolve_normalised, before.compute, settings.eps), "batch norm"
    else:
        source = net.step(compute, source, kind="batch norm")
    net.steps[-1].parameters += statistics
    return source


def scale(net: Builder, layer: Message, source: int) -> int:
    settings, shape = layer.scale_param, net.shapes[source][:1]
    learned = [net.parameter(layer, shape, settings.filler if settings.HasField("filler") else ONES)]
    if settings.bias_term:
        learned.append(net.parameter(layer, shape, settings.bias_filler))
    if before := _made_just_before(net, layer, source, "batch norm"):
        before.kind = "other"
    else:
        source = net.step(_scale, source)
    net.steps[-1].parameters += learned
    return source


def _made_just_before(net: Builder, layer: Message, source: int, kind: StepKind) -> Step | None:
    """The last step, if it is of that kind and the layer overwrites its result."""
    last = net.steps[-1] if net.steps else None
    return last if last and last.kind == kind and last.output == source and layer.top == layer.bottom else None


def _convolve_normalised(
    convolve: Callable[..., Tensor],
    eps: float,
    x: Tensor,
    filters: Tensor,
    means: Tensor,
    variances: Tensor,
    count: Tensor,
    *learned: Tensor,
) -> Tensor:
    if 2 * filters.numel() > x.numel():  # scaling the filters would be the longer pass
        return _normalise(None, eps, convolve(x, filters), means, variances, count, *learned)
    weight, bias = learned[0] if learned else 1, learned[1] if len(learned) > 1 else 0
    share = torch.where(count == 0, 0, 1 / count)
    gain = weight * torch.rsqrt(variances * share + eps)
    return convolve(x, filters * gain[:, None, None, None], (bias - means * share * gain).to(x.dtype))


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
