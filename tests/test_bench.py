import numpy as np
import pytest

from rankingcnn.bench.results import Results, to_markdown
from rankingcnn.bench.timing import Timing, from_sizes
from support import ROOT, cli, read_json


def test_steady_state_and_start_up_come_from_two_sizes():
    found = from_sizes("case", "us", "photo", {1: Timing(2, 1), 100: Timing(8, 3), 300: Timing(18, 2)})
    assert np.allclose([found.steady_ms, found.start_up_s, found.one_photo_s, found.peak_gb], [50, 3, 2, 3])


def test_the_benchmark_writes_the_file_that_its_table_is_made_of(tmp_path):
    table = cli("bench", "--only", "predicting", "--only", "lmdb", "--scale", 0.01, "--out", "b.json").stdout
    contenders = {each["contender"] for each in read_json(tmp_path / "b.json")["measurements"]}
    assert {"rankingcnn", "pycaffe", "convert_imageset and compute_image_mean"} <= contenders
    assert cli("bench", "--show", "--out", "b.json").stdout == table


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"])
def test_a_peer_computes_the_same_ages(finished, faces, runtime):
    for package in ("onnx", runtime):
        pytest.importorskip(package)
    from rankingcnn import load
    from rankingcnn.bench.peers.runtimes import predict

    with load(finished / "model") as predictor:
        ours = [each.age for each in predictor.predict(faces.parent)]
    assert (predict(runtime, finished / "model", faces.parent) == ours).mean() > 0.97  # it may use bfloat16


@pytest.mark.parametrize("file", sorted(ROOT.glob("docs/benchmark*.json")), ids=lambda file: file.name)
def test_the_docs_show_the_results_file(file):
    results = Results.model_validate_json(file.read_text())
    assert to_markdown(results) in (ROOT / "docs/results.md").read_text()
