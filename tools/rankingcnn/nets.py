"""From a recipe's one net to the nets that train and predict."""

from collections.abc import Mapping
from dataclasses import dataclass

from rankingcnn.errors import InputError
from rankingcnn.formats.prototxt import parse_net
from rankingcnn.formats.schema import TEST, TRAIN, LayerParameter, Message, NetParameter

# Layers that only compute. Others can run code or touch files, which a stranger's model must not.
COMPUTING_LAYERS = frozenset(
    {"AbsVal", "BatchNorm", "Concat", "Convolution", "Dropout", "ELU", "Eltwise", "Flatten", "InnerProduct"}
    | {"LRN", "Pooling", "Power", "PReLU", "ReLU", "Scale", "Sigmoid", "Softmax", "Split", "TanH"}
)
ENDINGS = {("Sigmoid", 1), ("Softmax", 2)}


@dataclass(frozen=True)
class Feed:
    """Where one phase finds its data, as paths from the job's folder."""

    images: str
    labels: str | None  # None where the images' own records hold the labels


def parse_ranker(text: str, source: object) -> Message:
    """A net of the form Input, trunk, InnerProduct head, and Sigmoid or Softmax."""
    net = parse_net(text, source)
    layers = list(net.layer)
    if len(layers) < 3 or layers[0].type != "Input" or len(layers[0].top) != 1:
        raise InputError(f"{source} must begin with an Input layer that has one top.")
    for layer in layers[1:]:
        if layer.type not in COMPUTING_LAYERS or not layer.top or not layer.bottom:
            raise InputError(f"{source}: layer {layer.name!r} of type {layer.type!r} is not supported in a ranker.")
    head, ending = layers[-2:]
    if head.type != "InnerProduct" or (ending.type, head.inner_product_param.num_output) not in ENDINGS:
        raise InputError(
            f"{source} must end in an InnerProduct with one output and a Sigmoid, or two outputs and a Softmax."
        )
    names = [layer.name for layer in layers]
    if len(set(names)) < len(names):
        raise InputError(f"{source} has layers that share a name, and Caffe matches weights by name.")
    return net


def head_of(net: Message) -> Message:
    return net.layer[-2]


def trunk_names(net: Message) -> list[str]:
    """In a training net, the convolutions and inner products that come before the head."""
    return [layer.name for layer in net.layer if layer.type in ("Convolution", "InnerProduct")][:-1]


def deploy_net(text: str, crop_size: int, groups: int | None = None) -> Message:
    """A ranker, or with `groups` the base net, whose head has another name so that it is never cloned."""
    net = parse_ranker(text, "The recipe's net")
    del net.layer[0].input_param.shape[:]
    net.layer[0].input_param.shape.add(dim=[1, 3, crop_size, crop_size])
    if groups is not None:
        head, ending = net.layer[-2:]
        head.name = head.top[0] = ending.bottom[0] = f"{head.name}_groups"
        head.inner_product_param.num_output = groups
        for param, lr_mult in zip(head.param, (1, 2), strict=False):
            param.lr_mult = lr_mult  # all layers are new here, so this one need not catch up
        ending.type = "Softmax"
    return net


def training_net(deploy: Message, feeds: Mapping[int, Feed], mean_file: str, batch_size: int) -> Message:
    """The deploy net between Data layers and a loss."""
    image, crop_size = deploy.layer[0].top[0], deploy.layer[0].input_param.shape[0].dim[-1]
    net = NetParameter(name=deploy.name)
    for phase, feed in feeds.items():
        tops = [image] if feed.labels else [image, "label"]
        images = _data_layer("images", tops, feed.images, phase, batch_size)
        # Caffe would mirror at random in the TEST phase too.
        images.transform_param.mirror = phase == TRAIN
        images.transform_param.crop_size, images.transform_param.mean_file = crop_size, mean_file
        net.layer.append(images)
        if feed.labels:
            net.layer.append(_data_layer("labels", ["no_image", "label"], feed.labels, phase, batch_size))
    if feeds[TRAIN].labels:
        net.layer.add(name="drop_no_image", type="Silence", bottom=["no_image"])
    net.layer.extend(deploy.layer[1:-1])
    judged = [head_of(deploy).top[0], "label"]
    if deploy.layer[-1].type == "Sigmoid":
        net.layer.add(name="loss", type="SigmoidCrossEntropyLoss", bottom=judged, top=["loss"])
    else:
        net.layer.add(name="accuracy", type="Accuracy", bottom=judged, top=["accuracy"], include=[{"phase": TEST}])
        net.layer.add(name="loss", type="SoftmaxWithLoss", bottom=judged, top=["loss"])
    return net


def _data_layer(name: str, tops: list[str], source: str, phase: int, batch_size: int) -> Message:
    parameters = {"source": source, "batch_size": batch_size, "backend": "LMDB"}
    return LayerParameter(name=name, type="Data", top=tops, include=[{"phase": phase}], data_param=parameters)
