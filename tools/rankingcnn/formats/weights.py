"""Caffemodels, solver states and mean images as numpy arrays."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from rankingcnn.errors import InputError
from rankingcnn.files import write_whole
from rankingcnn.formats.schema import BlobProto, Message, NetParameter, SolverState

Floats = NDArray[np.float32]
Weights = dict[str, list[Floats]]  # layer name -> its blobs
Shapes = dict[str, list[tuple[int, ...]]]

MAX_MESSAGE_BYTES = 2**31 - 1  # protobuf's limit, and so Caffe's


def read_weights(path: Path) -> Weights:
    """The layers that have blobs, from a file in the old or the new format."""
    net = _read(path, NetParameter(), "caffemodel")
    layers = (layer for layer in (*net.layers, *net.layer) if layer.blobs)
    return {layer.name: [_to_array(blob, path) for blob in layer.blobs] for layer in layers}


def write_weights(path: Path, weights: Weights) -> None:
    net = NetParameter()
    for name, arrays in weights.items():
        _fill(net.layer.add(name=name).blobs, arrays)
    write_whole(path, net.SerializeToString())


def fit_weights(weights: Weights, shapes: Shapes, source: Path) -> Weights:
    """The blobs of every layer in `shapes`. Caffe would skip a missing layer without a word."""
    if missing := [name for name in shapes if name not in weights]:
        raise InputError(
            f"{source} has no weights for {', '.join(missing)}; its layers are {', '.join(weights) or 'none'}."
        )
    for name, wanted in shapes.items():
        found = [array.shape for array in weights[name]]
        if list(map(_padded, found)) != list(map(_padded, wanted)):
            raise InputError(f"{source} does not fit the net: {name} has the shapes {found}, not {wanted}.")
        if not all(np.isfinite(array).all() for array in weights[name]):
            raise InputError(f"{source} holds NaN or infinite weights in {name}.")
    return {name: list(map(np.reshape, weights[name], wanted, strict=True)) for name, wanted in shapes.items()}


def read_state(path: Path) -> tuple[int, list[Floats]]:
    """The iteration and the solver's history."""
    state = _read(path, SolverState(), "solver state")
    if not state.HasField("current_step"):  # the last field, so the file was cut short
        raise InputError(f"{path} is not a whole solver state.")
    return state.iter, [_to_array(blob, path) for blob in state.history]


def write_state(path: Path, iteration: int, history: Iterable[Floats], lr_step: int) -> None:
    model = path.with_suffix(".caffemodel").name
    state = SolverState(iter=iteration, learned_net=model, current_step=lr_step)
    _fill(state.history, history)
    write_whole(path, state.SerializeToString())


def read_mean(path: Path) -> Floats:
    """The mean image as (channels, height, width)."""
    mean = _to_array(_read(path, BlobProto(), "mean image"), path)
    return mean[0] if mean.ndim == 4 and len(mean) == 1 else mean


def mean_bytes(mean: Floats) -> bytes:
    channels, height, width = mean.shape  # in the old shape fields, which pycaffe's helpers expect
    blob = BlobProto(num=1, channels=channels, height=height, width=width, data=[mean.tobytes()])
    return bytes(blob.SerializeToString())


def write_mean(path: Path, mean: Floats) -> None:
    write_whole(path, mean_bytes(mean))


def _read(path: Path, message: Message, kind: str) -> Message:
    if not path.is_file():
        raise InputError(f"There is no {kind} at {path}.")
    if path.stat().st_size > MAX_MESSAGE_BYTES:
        raise InputError(f"{path} is larger than a {kind} can be (2 GiB).")
    try:
        message.ParseFromString(path.read_bytes())
    except DecodeError:
        raise InputError(f"{path} is damaged, or is not a {kind}.") from None
    return message


def _to_array(blob: Message, source: Path) -> Floats:
    old_shape = ("num", "channels", "height", "width")
    is_old = any(map(blob.HasField, old_shape))
    shape = [getattr(blob, axis) for axis in old_shape] if is_old else list(blob.shape.dim)
    raw, kind = (blob.double_data, np.dtype("<f8")) if blob.double_data else (blob.data, np.dtype("<f4"))
    data = b"".join(raw)
    if len(shape) > 32 or min(shape, default=1) < 1 or len(data) != math.prod(shape) * kind.itemsize:
        raise InputError(f"{source} is damaged: a blob of shape {shape} holds {len(data)} bytes.")
    return np.frombuffer(data, kind).astype(np.float32, copy=False).reshape(shape)


def _fill(blobs: Message, arrays: Iterable[Floats]) -> None:
    for array in arrays:
        blobs.add(shape={"dim": array.shape}).data.append(array.astype("<f4", copy=False).tobytes())


def _padded(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Old files give every blob four axes, aligned from the right."""
    return (1,) * (4 - len(shape)) + shape
