"""Pretrained nets from timm's safetensors files, converted to Caffe's blobs and Caffe's pixels."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rankingcnn.errors import InputError, RunError
from rankingcnn.extras import require
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Floats, Shapes, Weights, fit_weights

HUB_FILE = "model.safetensors"
SCALE_SUFFIX = ".scale"  # Caffe needs a Scale layer for what PyTorch's BatchNorm learns


def fetch_backbone(name: str) -> Path:
    """A safetensors file, or the name of a model on the Hugging Face Hub, which is downloaded once."""
    if name.endswith(".safetensors"):
        return Path(name)
    require("backbones")
    import huggingface_hub

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, HUB_FILE), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(name, HUB_FILE))
    except Exception as error:  # its HTTP client's errors share no base class with its own
        reason = str(error).strip().partition("\n")[0]
        raise RunError(
            f"The backbone {name} could not be downloaded: {reason} A recipe can also name a .safetensors file."
        ) from None


def convert_backbone(file: Path, net: Message, shapes: Shapes, deviations: Sequence[float]) -> Weights:
    """The blobs for the layers in `shapes`. The first divides by `deviations`, since the net takes BGR of 0-255."""
    require("backbones")
    import safetensors.numpy

    try:
        tensors = safetensors.numpy.load_file(file)
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{file} is not a safetensors file that can be read: {error}") from None
    layers = [layer for layer in net.layer if layer.name in shapes]
    sources = _source_names([layer.name for layer in layers], tensors)
    weights: Weights = {}
    for layer, source in zip(layers, sources, strict=True):
        parts = ("running_mean", "running_var") if layer.type == "BatchNorm" else ("weight", "bias")
        if blobs := [np.asarray(tensors[key], np.float32) for part in parts if (key := f"{source}.{part}") in tensors]:
            if layer.type == "BatchNorm":
                blobs.append(np.ones(1, np.float32))  # Caffe divides the statistics by this count
            if layer.type == "InnerProduct" and blobs[0].ndim == 4:
                blobs[0] = _for_smaller_map(blobs[0], shapes[layer.name][0][1])
            weights[layer.name] = blobs
    weights = fit_weights(weights, shapes, file)
    first = weights[layers[0].name]
    first[0] = first[0][:, ::-1] / np.array(deviations, np.float32)[:, None, None]
    return weights


def _source_names(layers: list[str], tensors: Mapping[str, Floats]) -> list[str]:
    """Our ResNets have timm's names. VGG has its published ones, and timm's come in the same order."""
    if "features.0.weight" not in tensors:
        return [name.removesuffix(SCALE_SUFFIX) for name in layers]
    numbers = sorted(int(match[1]) for key in tensors if (match := re.fullmatch(r"features\.(\d+)\.weight", key)))
    names = [*(f"features.{number}" for number in numbers), "pre_logits.fc1", "pre_logits.fc2", "head.fc"]
    return [*names, *layers][: len(layers)]


def _for_smaller_map(weight: Floats, inputs: int) -> Floats:
    """VGG's fc6 reads a 7x7 map. On a smaller one, each cell takes the weights of the cells that it covers."""
    outputs, channels, side, _ = weight.shape
    wanted = max(1, round((inputs / channels) ** 0.5))
    if wanted != side:
        cover = np.kron(np.eye(wanted), np.ones(side)) @ np.kron(np.eye(side), np.ones(wanted)).T / wanted
        weight = weight.reshape(-1, side * side) @ np.kron(cover, cover).T.astype(np.float32)
    return weight.reshape(outputs, -1)
