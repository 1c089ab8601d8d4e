"""Predicting with 50 rankers: `predict` on each engine, and the same job in OpenVINO and ONNX Runtime."""

import logging
import shutil
from collections.abc import Iterator
from importlib.util import find_spec

from rankingcnn.bench.inputs import face_table, untrained_model
from rankingcnn.bench.timing import OURS, PEERS, Bench, Measurement, from_sizes, timed
from rankingcnn.engines.caffe.launcher import is_user_supplied

log = logging.getLogger(__name__)

RUNTIMES = {"OpenVINO": "openvino", "ONNX Runtime": "onnxruntime"}


def measure(bench: Bench) -> Iterator[Measurement]:
    rankers, on_gpu = min(50, bench.sized(50)), bench.gpu != "none"
    model = untrained_model(bench.folder, rankers)
    predict = (*OURS, "predict", "--aligned", "--gpu", bench.gpu, "--engine")
    # A search gives each of its last rankers a thirtieth of the photos, so it needs more to be steady.
    few, many = (1, bench.sized(100)), (1, bench.sized(400), bench.sized(1200, least=4))
    contenders = {
        "rankingcnn": ((*predict, "torch"), many if on_gpu else few),
        "rankingcnn --search": ((*predict, "torch", "--search"), many),
    }
    if not on_gpu or is_user_supplied():
        contenders["pycaffe"] = (*predict, "caffe"), few
    for name, package in () if on_gpu else RUNTIMES.items():
        if find_spec(package) and find_spec("onnx"):
            contenders[name] = (*PEERS, "predict", package), few
        else:
            log.warning("%s is left out, since it is not installed. The `bench` extra has it.", name)
    for contender, (command, sizes) in contenders.items():
        timings = {size: timed(*command, model, face_table(bench.folder, size).with_suffix("")) for size in sizes}
        yield from_sizes(f"Predicting with {rankers} rankers", contender, "photo", timings)
    shutil.rmtree(model)
