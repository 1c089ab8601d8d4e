"""A bound on a net's memory, taken before any engine allocates it."""

import math

from rankingcnn.errors import InputError
from rankingcnn.formats.schema import Message
from rankingcnn.formats.windows import window

MAX_NUMBERS_PER_IMAGE = 200_000_000  # VGG-16's blobs hold 30 million
MAX_PARAMETERS = 2**29  # as many as a caffemodel can hold
MAX_CHANNELS = 16_384
MAX_WINDOW = 1024


def check_size(net: Message, source: object) -> None:
    """Sizes are rounded up. Whether the layers fit one another exactly is for the engines to say."""
    shapes = {net.layer[0].top[0]: tuple(net.layer[0].input_param.shape[0].dim[1:])}
    numbers = parameters = 0
    for layer in net.layer[1:]:
        if unknown := [name for name in layer.bottom if name not in shapes]:
            raise InputError(f"{source}: layer {layer.name!r} reads {unknown[0]!r}, which no earlier layer makes.")
        shape, weights, scratch = _output(layer, [shapes[name] for name in layer.bottom])
        shapes |= dict.fromkeys(layer.top, shape)
        numbers, parameters = numbers + math.prod(shape) * len(layer.top), parameters + weights
        too_wide = layer.type == "LRN" and max(shape[0], layer.lrn_param.local_size) > MAX_CHANNELS
        if numbers + scratch > MAX_NUMBERS_PER_IMAGE or parameters > MAX_PARAMETERS or too_wide:
            raise InputError(
                f"{source} is too large at layer {layer.name!r}. A net may have {MAX_PARAMETERS:,} parameters, "
                f"and blobs of {MAX_NUMBERS_PER_IMAGE:,} numbers an image."
            )


def _output(layer: Message, inputs: list[tuple[int, ...]]) -> tuple[tuple[int, ...], int, int]:
    """Its shape, its weights, and the numbers that it needs while it works."""
    channels, *sides = first = inputs[0]
    if layer.type == "InnerProduct":
        return (outputs := layer.inner_product_param.num_output, 1, 1), outputs * math.prod(first), 0
    if layer.type == "Reshape":
        batch, *shape = layer.reshape_param.shape.dim or [-1]
        if batch or len(shape) != 3 or min(shape) < 1:
            raise InputError(f"Layer {layer.name!r} must give its shape as 0, channels, height and width.")
        return tuple(shape), 0, 0
    if layer.type == "Concat":
        return (sum(math.prod(shape) for shape in inputs) // max(1, math.prod(sides)) + 1, *sides), 0, 0
    if layer.type == "Pooling" and layer.pooling_param.global_pooling:
        return (channels, 1, 1), 0, 0
    if layer.type not in ("Convolution", "Pooling"):
        return first, 0, 0
    kernel, stride, pad = window(layer, layer.pooling_param if layer.type == "Pooling" else layer.convolution_param)
    if max(*kernel, *stride, *pad, *layer.convolution_param.dilation) > MAX_WINDOW:
        raise InputError(f"Layer {layer.name!r} has a kernel, stride, pad or dilation of over {MAX_WINDOW}.")
    size = [max(1, math.ceil((n + 2 * p - k) / s) + 1) for n, k, s, p in zip(sides, kernel, stride, pad, strict=True)]
    outputs, patch = layer.convolution_param.num_output, channels * math.prod(kernel)
    if layer.type == "Pooling":
        return (channels, *size), 0, patch * math.prod(size)
    return (outputs, *size), outputs * patch // max(1, layer.convolution_param.group), patch * math.prod(size)
