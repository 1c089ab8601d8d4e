"""OpenVINO and ONNX Runtime at their default settings, behind our own decoding, cropping and voting."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from agefaces.images import find_images, read_image, resize_face
from agefaces.parallel import count_cores, in_parallel
from rankingcnn.engines.interface import Scores
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Floats, Shapes, Weights, read_weights
from rankingcnn.model import Model
from rankingcnn.ranking import Reals, Rows
from rankingcnn.voting import estimate_ages

BATCH = 50


def onnx_operators(layer: Message) -> list[tuple[str, dict[str, Any]]]:
    conv, pool, lrn = layer.convolution_param, layer.pooling_param, layer.lrn_param
    window = {"kernel_shape": [pool.kernel_size] * 2, "strides": [pool.stride] * 2, "ceil_mode": 1}
    operators: dict[str, list[tuple[str, dict[str, Any]]]] = {
        "Convolution": [("Conv", {"strides": [max([1, *conv.stride])] * 2, "pads": [sum(conv.pad)] * 4})],
        "Pooling": [("MaxPool", window)],
        "LRN": [("LRN", {"size": lrn.local_size, "alpha": lrn.alpha, "beta": lrn.beta, "bias": lrn.k})],
        "InnerProduct": [("Flatten", {}), ("Gemm", {"transB": 1})],
        "ReLU": [("Relu", {})],
        "Dropout": [],
    }
    return operators[layer.type]


def to_onnx(deploy: Message, weights: Weights) -> bytes:
    nodes: list[Any] = []
    tensors = []
    for layer in deploy.layer[1:-1]:
        for operator, attributes in onnx_operators(layer):
            blobs = weights[layer.name] if operator in ("Conv", "Gemm") else []
            own = [numpy_helper.from_array(blob, f"{layer.name}_{n}") for n, blob in enumerate(blobs)]
            inputs = [f"x{len(nodes)}", *(tensor.name for tensor in own)]
            nodes.append(helper.make_node(operator, inputs, [f"x{len(nodes) + 1}"], **attributes))
            tensors += own
    shape = ["batch", *deploy.layer[0].input_param.shape[0].dim[1:]]
    first = helper.make_tensor_value_info("x0", TensorProto.FLOAT, shape)
    last = helper.make_tensor_value_info(f"x{len(nodes)}", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "ranker", [first], [last], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def _compile(runtime: str, net: bytes) -> Callable[[Floats], Any]:
    if runtime == "openvino":
        import openvino

        core = openvino.Core()
        compiled = core.compile_model(core.read_model(net), "CPU", {"INFERENCE_NUM_THREADS": count_cores()})
        return lambda batch: compiled(batch)[0]
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = count_cores()
    session = onnxruntime.InferenceSession(net, options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"x0": batch})[0]


class RuntimeScorer:
    def __init__(self, runtime: str, model: Model) -> None:
        self._runtime, self._model = runtime, model
        self.shapes: Shapes = {}

    def hold(self, crops: Floats) -> None:
        self._crops = crops

    def scores(self, weights: str, rows: Rows, exact: bool) -> Scores:
        run = _compile(self._runtime, to_onnx(self._model.deploy, read_weights(self._model.folder / weights)))
        values = [run(self._crops[rows[start : start + BATCH]]) for start in range(0, len(rows), BATCH)]
        return Scores(np.concatenate(values), np.zeros(len(rows), np.float32))


def predict(runtime: str, folder: Path, photos: Path) -> Reals:
    model = Model(folder)
    size = model.card.preprocessing.image_size
    faces = in_parallel(lambda path: resize_face(read_image(path), size).transpose(2, 0, 1), find_images(photos))
    return estimate_ages(model, RuntimeScorer(runtime, model), faces, False, lambda _: None).ages
