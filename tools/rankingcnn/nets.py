"""From a recipe's one net to the nets that train and predict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rankingcnn.errors import InputError
from rankingcnn.formats.prototxt import parse_net
from rankingcnn.formats.schema import TEST, TRAIN, LayerParameter, Message, NetParameter
from rankingcnn.formats.sizes import check_size
from rankingcnn.heads import CERTAIN, Classes, Head, Regression, Thresholds

# Layers that only compute. Others can run code or touch files, which a stranger's model must not.
COMPUTING_LAYERS = frozenset(
    {"AbsVal", "BatchNorm", "Concat", "Convolution", "Dropout", "ELU", "Eltwise", "Flatten", "InnerProduct"}
    | {"LRN", "Pooling", "Power", "PReLU", "ReLU", "Reshape", "Scale", "Sigmoid", "Softmax", "Split", "TanH"}
)
BINARY_ENDINGS = {("Sigmoid", 1), ("Softmax", 2)}
LOSSES = {"Sigmoid": "SigmoidCrossEntropyLoss", "Softmax": "SoftmaxWithLoss", "Power": "EuclideanLoss"}
MAX_LAYERS = 2_000


@dataclass(frozen=True)
class Feed:
    """Where one phase finds its data, as paths from the job's folder."""

    images: str
    labels: str | None  # None where the images' own records hold the labels


def parse_deploy(text: str, source: object, binary: bool = False) -> Message:
    """A net of the form Input, trunk, InnerProduct head, and Sigmoid or Softmax. A `binary` one is a ranker."""
    net = parse_net(text, source)
    layers = list(net.layer)
    if len(layers) < 3 or layers[0].type != "Input" or len(layers[0].top) != 1:
        raise InputError(f"{source} must begin with an Input layer that has one top.")
    if len(layers) > MAX_LAYERS:
        raise InputError(f"{source} has more layers than a net may have ({MAX_LAYERS:,}).")
    for layer in layers[1:]:
        if layer.type not in COMPUTING_LAYERS or not layer.top or not layer.bottom or layer.blobs:
            raise InputError(f"{source}: layer {layer.name!r} of type {layer.type!r} is not supported in a ranker.")
    head, ending = layers[-2:]
    is_binary = (ending.type, head.inner_product_param.num_output) in BINARY_ENDINGS
    if head.type != "InnerProduct" or ending.type not in ("Sigmoid", "Softmax") or (binary and not is_binary):
        form = "one output and a Sigmoid, or two outputs and a Softmax" if binary else "a Sigmoid or a Softmax"
        raise InputError(f"{source} must end in an InnerProduct with {form}.")
    names = [layer.name for layer in layers]
    if len(set(names)) < len(names):
        raise InputError(f"{source} has layers that share a name, and Caffe matches weights by name.")
    return net


def head_of(net: Message) -> Message:
    return net.layer[-2]


def trunk_names(net: Message) -> list[str]:
    """In a training net, the convolutions and inner products that come before the head."""
    return [layer.name for layer in net.layer if layer.type in ("Convolution", "InnerProduct")][:-1]


def deploy_net(text: str, crop_size: int, head: Head | None = None, head_name: str | None = None) -> Message:
    """The net as written, or with another head."""
    net = parse_deploy(text, "The recipe's net")
    del net.layer[0].input_param.shape[:]
    net.layer[0].input_param.shape.add(dim=[1, 3, crop_size, crop_size])
    last, ending = net.layer[-2:]
    if head_name:
        last.name = last.top[0] = ending.bottom[0] = head_name
    if head:
        last.inner_product_param.num_output = head.outputs
        ending.type = {Classes: "Softmax", Thresholds: "Sigmoid", Regression: "Power"}[type(head)]
    if isinstance(head, Regression):
        ending.name = ending.top[0] = "age"
        ending.power_param.scale, ending.power_param.shift = head.spread, head.centre
    check_size(net, "The recipe's net")
    return net


def base_net(ranker: Message, groups: Classes) -> Message:
    """Its head has another name than a ranker's, so that it is never cloned."""
    net = NetParameter()
    net.CopyFrom(ranker)
    head, ending = net.layer[-2:]
    head.name = head.top[0] = ending.bottom[0] = f"{head.name}_groups"
    head.inner_product_param.num_output = groups.outputs
    for param, lr_mult in zip(head.param, (1, 2), strict=False):
        param.lr_mult = lr_mult  # all layers are new here, so this one need not catch up
    ending.type = "Softmax"
    return net


def freeze(net: Message, last: str) -> None:
    """Stop the learning of the layers up to and including `last`."""
    names = [layer.name for layer in net.layer[:-2]]
    if last not in names:
        raise InputError(f"frozen_until is {last!r}, but the net's trunk has no such layer.")
    for layer in net.layer[: names.index(last) + 1]:
        settings = {"Convolution": "convolution_param", "InnerProduct": "inner_product_param", "Scale": "scale_param"}
        if layer.type in settings:
            del layer.param[:]
            for _ in range(1 + getattr(layer, settings[layer.type]).bias_term):
                layer.param.add(lr_mult=0, decay_mult=0)
        if layer.type == "BatchNorm":
            layer.batch_norm_param.use_global_stats = True


def training_net(
    deploy: Message, feeds: Mapping[int, Feed], mean: str | Sequence[float], batch_size: int, head: Head | None = None
) -> Message:
    """The deploy net between Data layers and a loss. `mean` is a file, or a value for each channel."""
    image, crop_size = deploy.layer[0].top[0], deploy.layer[0].input_param.shape[0].dim[-1]
    net = NetParameter(name=deploy.name)
    for phase, feed in feeds.items():
        tops = [image] if feed.labels else [image, "label"]
        subtracted = {"mean_file" if isinstance(mean, str) else "mean_value": mean}
        # Caffe would mirror at random in the TEST phase too.
        transform = {"mirror": phase == TRAIN, "crop_size": crop_size, **subtracted}
        net.layer.append(_data_layer("images", tops, feed.images, phase, batch_size, transform))
        if feed.labels:
            scaling = _target_scaling(head)
            tops = ["label"] if scaling else ["no_image", "label"]
            net.layer.append(_data_layer("labels", tops, feed.labels, phase, batch_size, scaling))
    if feeds[TRAIN].labels and not _target_scaling(head):
        net.layer.add(name="drop_no_image", type="Silence", bottom=["no_image"])
    net.layer.extend(deploy.layer[1:-1])
    judged, ending = [head_of(deploy).top[0], "label"], deploy.layer[-1].type
    if ending == "Softmax":
        net.layer.add(name="accuracy", type="Accuracy", bottom=judged, top=["accuracy"], include=[{"phase": TEST}])
    net.layer.add(name="loss", type=LOSSES[ending], bottom=judged, top=["loss"])
    return net


def _target_scaling(head: Head | None) -> dict[str, object] | None:
    """A record has one whole number as its label, so other targets are stored as its pixels."""
    if isinstance(head, Regression):
        return {"mean_value": [head.centre], "scale": 1 / head.spread}
    return {"scale": 1 / CERTAIN} if isinstance(head, Thresholds) else None


def _data_layer(
    name: str, tops: list[str], source: str, phase: int, batch_size: int, transform: Mapping[str, object] | None
) -> Message:
    parameters = {"source": source, "batch_size": batch_size, "backend": "LMDB"}
    return LayerParameter(
        name=name, type="Data", top=tops, include=[{"phase": phase}], data_param=parameters, transform_param=transform
    )
