"""A model as one ONNX file, from framed faces to ages."""

from pathlib import Path

import numpy as np
import onnx

from rankingcnn.crops import CROPS_PER_FACE, corners
from rankingcnn.engines import Engine
from rankingcnn.errors import InputError
from rankingcnn.files import require_space, write_whole
from rankingcnn.formats.onnx_graph import Graph
from rankingcnn.formats.weights import fit_weights, read_weights
from rankingcnn.model import Model
from rankingcnn.nets import head_of
from rankingcnn.ranking import ages_from_ranks

MOST_IN_ONE_FILE = 2e9  # protobuf's limit; beyond it, the weights go into a second file


def export(model: Model, engine: Engine, out: Path) -> None:
    """The input `faces` is uint8 as (faces, size, size, 3) in RGB order. The output is `age`."""
    card, graph, size = model.card, Graph(), model.card.preprocessing.image_size
    if out.suffix != ".onnx":
        raise InputError(f"The file's name must end in .onnx, unlike {out}.")
    with engine.scorer(model.deploy, model.folder) as scorer:
        shapes = scorer.shapes
    files, crops = [model.verified(name) for name in card.nets], _crops(graph, model)
    require_space(out.parent, weight_bytes := sum(file.stat().st_size for file in files), "the ONNX file")
    chances = [
        _probabilities(graph, model, graph.add_net(model.deploy, fit_weights(read_weights(file), shapes, file), crops))
        for file in files
    ]
    _age(graph, model, graph.add("Concat", *chances, axis=1))
    result = graph.model({"faces": (np.uint8, ["faces", size, size, 3])}, {"age": ["faces"]})
    facts = {"input": "uint8 RGB", "ages": "{}-{}".format(*card.ages), "terms": card.data.terms}
    onnx.helper.set_model_props(result, facts | {"framing": str(card.preprocessing.framing)})
    out.parent.mkdir(parents=True, exist_ok=True)
    if weight_bytes > MOST_IN_ONE_FILE:
        (second := out.with_name(f"{out.name}.data")).unlink(missing_ok=True)  # onnx would append to it
        onnx.save(result, out, save_as_external_data=True, location=second.name)
    else:
        write_whole(out, result.SerializeToString())


def _crops(graph: Graph, model: Model) -> str:
    """As `crop_faces`, but with all faces' first crops together, then their second, and so on."""
    sizes = model.card.preprocessing
    planes = graph.add("Transpose", graph.add("Cast", "faces", to=onnx.TensorProto.FLOAT), perm=[0, 3, 1, 2])
    centred = graph.add("Sub", graph.add("Gather", planes, np.array([2, 1, 0]), axis=1), model.mean)
    crops = [
        graph.add("Slice", centred, np.array(corner), np.array(corner) + sizes.crop_size, np.array([2, 3]))
        for corner in corners(sizes.image_size - sizes.crop_size, sizes.test_crops)
    ]
    if sizes.test_crops != "centre":
        crops += [graph.add("Gather", crop, np.arange(sizes.crop_size)[::-1].copy(), axis=3) for crop in crops]
    return graph.add("Concat", *crops, axis=0)


def _probabilities(graph: Graph, model: Model, scores: str) -> str:
    """(faces, thresholds or classes), averaged over the crops."""
    outputs = head_of(model.deploy).inner_product_param.num_output
    chances = graph.add(model.deploy.layer[-1].type, scores)
    by_crop = graph.add(
        "Reshape", chances, np.array([CROPS_PER_FACE[model.card.preprocessing.test_crops], -1, outputs])
    )
    mean = graph.add("ReduceMean", by_crop, np.array([0]), keepdims=0)
    is_two_way = model.card.head == "separate" and outputs == 2
    return graph.add("Gather", mean, np.array([1]), axis=1) if is_two_way else mean


def _age(graph: Graph, model: Model, chances: str) -> None:
    card = model.card
    if card.head == "classes":
        mean = graph.add("MatMul", chances, np.array(card.class_ages, np.float32))
        graph.add("Clip", mean, *(np.array(end, np.float32) for end in card.ages), output="age")
        return
    votes = graph.add("Cast", graph.add("Greater", chances, np.array(0.5, np.float32)), to=onnx.TensorProto.INT64)
    ages = ages_from_ranks(np.arange(len(card.thresholds) + 1), card.thresholds, *card.ages).astype(np.float32)
    graph.add("Gather", ages, graph.add("ReduceSum", votes, np.array([1]), keepdims=0), output="age")
