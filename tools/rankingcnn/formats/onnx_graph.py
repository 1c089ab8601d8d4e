"""A Caffe net as ONNX nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from rankingcnn.errors import InputError
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Floats, Weights
from rankingcnn.formats.windows import pair, window

OPSET, IR_VERSION = 19, 9
SAME_NAME = {"Sigmoid": "Sigmoid", "TanH": "Tanh", "Flatten": "Flatten", "Dropout": "Identity", "AbsVal": "Abs"}


class Graph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | np.ndarray, output: str | None = None, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An array among the inputs becomes a constant."""
        names = []
        for each in inputs:
            if isinstance(each, np.ndarray):
                self._constants.append(numpy_helper.from_array(each, f"constant_{len(self._constants)}"))
            names.append(each if isinstance(each, str) else self._constants[-1].name)
        output = output or f"value_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_net(self, deploy: Message, weights: Weights, source: str) -> str:
        """The net up to its head's outputs."""
        blobs = {deploy.layer[0].top[0]: source}
        for layer in deploy.layer[1:-1]:
            source = self._add_layer(layer, [blobs[name] for name in layer.bottom], weights.get(layer.name, []))
            blobs[layer.top[0]] = source
        return source

    def model(self, inputs: Mapping[str, tuple[Any, Sequence[Any]]], outputs: Mapping[str, Sequence[Any]]) -> Any:
        """Inputs have a numpy type and a shape. Outputs are float32, and have a shape."""

        def described(name: str, kind: Any, shape: Sequence[Any]) -> Any:
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape)

        ends = [described(name, np.float32, shape) for name, shape in outputs.items()]
        starts = [described(name, *form) for name, form in inputs.items()]
        graph = helper.make_graph(self._nodes, "rankingcnn", starts, ends, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)

    def _add_layer(self, layer: Message, inputs: list[str], blobs: list[Floats]) -> str:
        pool, lrn, eltwise = layer.pooling_param, layer.lrn_param, layer.eltwise_param
        match layer.type:
            case "Convolution":
                settings = layer.convolution_param
                (_, stride, pad), dilation = window(layer, settings), pair(list(settings.dilation), 1)
                return self.add(
                    "Conv", *inputs, *blobs, strides=stride, pads=pad * 2, dilations=dilation, group=settings.group
                )
            case "Pooling" if pool.global_pooling and pool.pool != pool.STOCHASTIC:
                return self.add("GlobalMaxPool" if pool.pool == pool.MAX else "GlobalAveragePool", *inputs)
            case "Pooling" if pool.pool == pool.MAX or (pool.pool == pool.AVE and not any(window(layer, pool)[2])):
                kernel, stride, pad = window(layer, pool)
                operator = "MaxPool" if pool.pool == pool.MAX else "AveragePool"
                return self.add(operator, *inputs, kernel_shape=kernel, strides=stride, pads=pad * 2, ceil_mode=1)
            case "LRN" if lrn.norm_region == lrn.ACROSS_CHANNELS:
                return self.add("LRN", *inputs, size=lrn.local_size, alpha=lrn.alpha, beta=lrn.beta, bias=lrn.k)
            case "InnerProduct":
                return self.add("Gemm", self.add("Flatten", *inputs), *blobs, transB=1)
            case "Reshape":
                return self.add("Reshape", *inputs, np.array(layer.reshape_param.shape.dim))
            case "ReLU":
                slope = layer.relu_param.negative_slope
                return self.add("LeakyRelu", *inputs, alpha=slope) if slope else self.add("Relu", *inputs)
            case "BatchNorm":
                mean, variance = (blob / (blobs[2].item() or np.inf) for blob in blobs[:2])
                return self._affine(
                    inputs[0], np.ones_like(mean), np.zeros_like(mean), mean, variance + layer.batch_norm_param.eps
                )
            case "Scale" if len(inputs) == 1:
                zeros = np.zeros_like(blobs[0])
                return self._affine(inputs[0], blobs[0], (*blobs, zeros)[1], zeros, zeros + 1)
            case "Eltwise" if eltwise.operation == eltwise.SUM and not eltwise.coeff and len(inputs) == 2:
                return self.add("Add", *inputs)
            case name if name in SAME_NAME:
                return self.add(SAME_NAME[name], *inputs)
        raise InputError(f"Layer {layer.name!r}, a {layer.type} with these settings, cannot be exported.")

    def _affine(self, source: str, *by_channel: Floats) -> str:
        """Unlike Mul and Add, this operator finds the channels of a blob of any rank."""
        return self.add("BatchNormalization", source, *(each.astype(np.float32) for each in by_channel), epsilon=0.0)
