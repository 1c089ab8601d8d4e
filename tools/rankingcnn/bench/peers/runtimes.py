"""OpenVINO and ONNX Runtime at their default settings, behind our own decoding, cropping and voting."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from agefaces.images import find_images, read_image, resize_face
from agefaces.parallel import count_cores, in_parallel
from rankingcnn.engines.interface import Scores
from rankingcnn.formats.onnx_graph import Graph
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Floats, Shapes, Weights, read_weights
from rankingcnn.model import Model
from rankingcnn.ranking import Reals, Rows
from rankingcnn.voting import estimate_ages

BATCH = 50


def to_onnx(deploy: Message, weights: Weights) -> bytes:
    graph, shape = Graph(), ["batch", *deploy.layer[0].input_param.shape[0].dim[1:]]
    scores = graph.add_net(deploy, weights, "x0")
    return bytes(graph.model({"x0": (np.float32, shape)}, {scores: ["batch", None]}).SerializeToString())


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

    def features(self, weights: str, rows: Rows) -> Floats:
        raise NotImplementedError("The peers only vote.")


def predict(runtime: str, folder: Path, photos: Path) -> Reals:
    model = Model(folder)
    size = model.card.preprocessing.image_size
    faces = in_parallel(lambda path: resize_face(read_image(path), size).transpose(2, 0, 1), find_images(photos))
    return estimate_ages(model, RuntimeScorer(runtime, model), faces, False, lambda _: None).ages
