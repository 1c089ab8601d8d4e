"""Several nets of shared rankers as one Caffe net, in which each ranker's score is the mean of theirs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from agefaces.images import resize_face
from rankingcnn.formats.prototxt import to_text
from rankingcnn.formats.schema import Message, NetParameter
from rankingcnn.formats.sizes import check_size
from rankingcnn.formats.weights import Floats, Weights
from rankingcnn.heads import Head
from rankingcnn.nets import head_of, parse_deploy
from rankingcnn.recipe import Recipe

IMAGE, HEAD = "data", "rankers"
CHANNELS = 3


def joined_net(recipe: Recipe, head: Head) -> Message:
    """Each member's layers stand under its name, behind two that resize the face to its own input."""
    side, net, total = recipe.image_size, NetParameter(name=recipe.name), ""
    net.layer.add(name=IMAGE, type="Input", top=[IMAGE], input_param={"shape": [{"dim": [1, CHANNELS, side, side]}]})
    for member in recipe.members.values():
        own, prefix, crop = member.deploy(head), f"{member.name}/", member.crop_size
        _add_resizing(net, f"{prefix}resize/width", IMAGE, f"{prefix}resize/turned", side, (crop, side))
        image = prefix + own.layer[0].top[0]
        _add_resizing(net, f"{prefix}resize/height", f"{prefix}resize/turned", image, side, (crop, crop))
        for layer in own.layer[1:-1]:
            layer.name = prefix + layer.name
            for blobs in (layer.bottom, layer.top):
                blobs[:] = [prefix + name for name in blobs]
        net.layer.extend(own.layer[1:-1])
        if total:
            name = f"{prefix}sum/so_far"
            net.layer.add(name=name, type="Eltwise", bottom=[total, head_of(own).top[0]], top=[name])
        total = net.layer[-1].top[0]
    averaging = {"num_output": head.outputs, "bias_term": False}
    net.layer.add(name=HEAD, type="InnerProduct", bottom=[total], top=[HEAD], inner_product_param=averaging)
    net.layer.add(name="prob", type="Sigmoid", bottom=[HEAD], top=["prob"])
    source = f"The joined net of {recipe.name}"
    check_size(parse_deploy(to_text(net), source), source)
    return net


def joined_weights(recipe: Recipe, head: Head, trained: Mapping[str, Weights]) -> Weights:
    """`trained` has each member's weights under its name."""
    weights: Weights = {}
    for member in recipe.members.values():
        filters = np.tile(_resizing(recipe.image_size, member), (CHANNELS, 1))[:, None, None]
        other_mean = np.repeat(np.subtract(recipe.mean or 0, member.mean or 0, dtype=np.float32), member.crop_size)
        weights[f"{member.name}/resize/width"] = [filters, np.zeros_like(other_mean)]
        weights[f"{member.name}/resize/height"] = [filters, other_mean]
        weights |= {f"{member.name}/{layer}": blobs for layer, blobs in trained[member.name].items()}
    return weights | {HEAD: [np.diag(np.full(head.outputs, 1 / len(recipe.members), np.float32))]}


def _add_resizing(net: Message, name: str, bottom: str, top: str, width: int, result: tuple[int, int]) -> None:
    """Caffe cannot resize. A filter as wide as the image makes each new column, and those become the rows."""
    filters = {"num_output": CHANNELS * result[0], "kernel_h": 1, "kernel_w": width, "group": CHANNELS}
    net.layer.add(name=name, type="Convolution", bottom=[bottom], top=[name], convolution_param=filters)
    shape = {"shape": {"dim": [0, CHANNELS, *result]}}
    net.layer.add(name=f"{name}/turn", type="Reshape", bottom=[name], top=[top], reshape_param=shape)


def _resizing(side: int, member: Recipe) -> Floats:
    """The share that each pixel of a row has in each pixel of the member's centre crop."""
    stripes: Iterator[Any] = (np.tile(row, (side, 1)) for row in np.eye(side, dtype=np.float32))  # not rounded to bytes
    shares = np.array([resize_face(stripe, member.image_size)[0] for stripe in stripes], np.float32).T
    return shares[(member.image_size - member.crop_size) // 2 :][: member.crop_size]
