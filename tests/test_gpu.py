"""The CUDA path against the CPU's, which other tests hold to real Caffe. Without a GPU these skip."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rankingcnn.engines import has_gpu_driver
from rankingcnn.formats.weights import read_weights
from support import changed_recipe, read_json, rows

ENVIRONMENT = dict(os.environ)  # as it was before conftest hid the cards
HAS_GPU = pytest.mark.skipif(not has_gpu_driver(), reason="there is no GPU")
NORMALISED = """layer { name: "C1_bn" type: "BatchNorm" bottom: "C1" top: "C1" }
layer { name: "C1_scale" type: "Scale" bottom: "C1" top: "C1" scale_param { bias_term: true } }
layer { name: "C1_relu" """
KINDS = {
    "separate rankers": {},
    "one augmented net": {
        "net": ('layer { name: "C1_relu"', NORMALISED),
        "ranker": ("base_lr: 0.002", 'type: "AdamW" delta: 0.001 iter_size: 2 base_lr: 0.0005'),
        "tiny": ('engine = "caffe"', 'head = "shared"\naugment = { degrees = 5, worn_share = 0.5, even_until = 40 }'),
    },
}


def command(*arguments):
    """In a process of its own, since CUDA reads the list of cards only once."""
    words = [sys.executable, "-m", "rankingcnn", *map(str, arguments)]
    done = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def movement(model, base):
    """How far fine-tuning took each blob."""
    start = read_weights(base)
    return {
        (path.name, layer, n): blob - start[layer][n] if layer != "F9" else blob
        for path in Path(model).glob("*.caffemodel")
        for layer, blobs in read_weights(path).items()
        for n, blob in enumerate(blobs)
    }


@HAS_GPU
@pytest.mark.parametrize("kind", KINDS)
def test_a_gpu_trains_and_predicts_as_the_cpu_does(faces, tmp_path, kind):
    recipe = changed_recipe(tmp_path, **KINDS[kind])
    command(
        "pretrain", "--data", faces, "--recipe", recipe, "-k", 5, "--engine", "torch", "--gpu", "none", "--run", "none"
    )
    shutil.copytree("none", "0")
    for gpu in ("none", "0"):
        assert ("on GPU 0" in command("evaluate", "--run", gpu, "--gpu", gpu).stderr) == (gpu == "0")
    on_cpu, on_gpu = (movement(f"weights/{gpu}", Path("0/base/weights.caffemodel")) for gpu in ("none", "0"))
    assert on_cpu and on_cpu.keys() == on_gpu.keys()
    for blob, moved in on_cpu.items():
        assert np.linalg.norm(on_gpu[blob] - moved) <= 0.02 * np.linalg.norm(moved) + 1e-5, blob
    assert read_json(Path("0/metrics.json"))["mae"] == pytest.approx(
        read_json(Path("none/metrics.json"))["mae"], rel=0.05
    )
    photos = sorted(faces.parent.glob("*.png"))[::10]
    one, other = (rows(command("predict", "weights/0", *photos, "--gpu", gpu).stdout) for gpu in ("none", "0"))
    assert [row["age"] for row in one] == [row["age"] for row in other]
