"""The layers that the torch engine knows, and the fields that it knows of each."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rankingcnn.engines.torch import normalisation, spatial
from rankingcnn.engines.torch.steps import Builder, misfit, refusal
from rankingcnn.formats.schema import Message


def _inner_product(net: Builder, layer: Message, source: int) -> int:
    settings = layer.inner_product_param
    shape = (settings.num_output,)
    weight = net.parameter(layer, (*shape, math.prod(net.shapes[source])), settings.weight_filler)

    def multiply(x: Tensor, w: Tensor) -> Tensor:
        # A narrow layer is a head: it costs nothing, and its outputs decide the votes.
        dtype = x.dtype if len(w) > 128 else torch.float32
        return functional.linear(x.flatten(1).to(dtype), w.to(dtype))

    result = net.step(multiply, source, shape=shape, parameter=weight)
    if not settings.bias_term:
        return result
    return net.step(lambda x, b: x + b.to(x.dtype), result, parameter=net.parameter(layer, shape, settings.bias_filler))


def _relu(net: Builder, layer: Message, source: int) -> int:
    if slope := layer.relu_param.negative_slope:
        return net.step(lambda x: functional.leaky_relu(x, slope), source)
    return net.step(torch.relu, source, kind="rising")


def _dropout(net: Builder, layer: Message, source: int) -> int:
    if not 0 <= (ratio := layer.dropout_param.dropout_ratio) < 1:
        raise misfit(layer, f"dropout_ratio is {ratio}")
    if not net.training:
        return source
    mask = net.value(net.shapes[source])
    net.masks[mask] = ratio
    return net.step(lambda x, kept: (x * kept).to(x.dtype), source, mask)


def _softmax_loss(net: Builder, layer: Message, scores: int, labels: int) -> int:
    if len(net.shapes[scores]) != 1:
        raise refusal(layer, "a softmax loss at each pixel")
    return net.step(lambda x, y: functional.cross_entropy(x.float(), y.flatten().long()), scores, labels, shape=())


def _sigmoid_loss(net: Builder, layer: Message, scores: int, labels: int) -> int:
    def loss(x: Tensor, y: Tensor) -> Tensor:  # Caffe divides by the batch, not by the number of outputs
        total = functional.binary_cross_entropy_with_logits(x.float(), y.float().view_as(x), reduction="sum")
        return total / len(x)

    return net.step(loss, scores, labels, shape=())


def _euclidean_loss(net: Builder, layer: Message, outputs: int, targets: int) -> int:
    return net.step(lambda x, y: (x.float() - y.view_as(x)).square().sum() / (2 * len(x)), outputs, targets, shape=())


def _sum(net: Builder, layer: Message, one: int, other: int) -> int:
    if layer.eltwise_param.operation != layer.eltwise_param.SUM or layer.eltwise_param.coeff:
        raise refusal(layer, "an Eltwise layer other than a plain sum")
    if net.shapes[one] != net.shapes[other]:
        raise misfit(layer, f"its inputs have the shapes {net.shapes[one]} and {net.shapes[other]}")
    return net.step(torch.add, one, other)


def _accuracy(net: Builder, layer: Message, scores: int, labels: int) -> int:
    def accuracy(x: Tensor, y: Tensor) -> Tensor:  # Caffe gives a tie to the higher class
        return (x.shape[1] - 1 - x.flip(1).argmax(1) == y.flatten()).float().mean()

    return net.step(accuracy, scores, labels, shape=())


def _flatten(net: Builder, layer: Message, source: int) -> int:
    return net.step(lambda x: x.flatten(1), source, shape=(math.prod(net.shapes[source]),))


def _reshape(net: Builder, layer: Message, source: int) -> int:
    if math.prod(shape := tuple(layer.reshape_param.shape.dim[1:])) != math.prod(net.shapes[source]):
        raise misfit(layer, f"its input has the shape {net.shapes[source]}")
    return net.step(lambda x: x.reshape(-1, *shape), source, shape=shape)


def _each_number(function: Callable[[Tensor], Tensor]) -> Callable[..., int]:
    return lambda net, layer, source: net.step(function, source)


class Kind(NamedTuple):
    build: Callable[..., int]  # takes the builder, the layer and its bottoms, and gives its top
    settings: str = ""  # its own message in the layer; every field that the schema has there is supported
    bottoms: int = 1
    is_loss: bool = False


KINDS = {
    "Accuracy": Kind(_accuracy, bottoms=2),
    "BatchNorm": Kind(normalisation.batch_norm, "batch_norm_param"),
    "Convolution": Kind(spatial.convolution, "convolution_param"),
    "Dropout": Kind(_dropout, "dropout_param"),
    "Eltwise": Kind(_sum, "eltwise_param", bottoms=2),
    "EuclideanLoss": Kind(_euclidean_loss, bottoms=2, is_loss=True),
    "Flatten": Kind(_flatten),
    "InnerProduct": Kind(_inner_product, "inner_product_param"),
    "LRN": Kind(spatial.lrn, "lrn_param"),
    "Pooling": Kind(spatial.pooling, "pooling_param"),
    "ReLU": Kind(_relu, "relu_param"),
    "Reshape": Kind(_reshape, "reshape_param"),
    "Scale": Kind(normalisation.scale, "scale_param"),
    "Sigmoid": Kind(_each_number(torch.sigmoid)),
    "SigmoidCrossEntropyLoss": Kind(_sigmoid_loss, bottoms=2, is_loss=True),
    "Softmax": Kind(_each_number(lambda x: x.softmax(1))),
    "SoftmaxWithLoss": Kind(_softmax_loss, bottoms=2, is_loss=True),
    "TanH": Kind(_each_number(torch.tanh)),
}
COMMON_FIELDS = frozenset({"name", "type", "bottom", "top", "include", "exclude", "param"})


def check_fields(layer: Message, *own: str) -> None:
    for descriptor, _ in layer.ListFields():
        if descriptor.name not in COMMON_FIELDS and descriptor.name not in own:
            raise refusal(layer, f"the field {descriptor.name}")
    if any(param.name for param in layer.param):
        raise refusal(layer, "weights shared through param { name }")
