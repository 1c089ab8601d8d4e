"""The torch engine against real Caffe."""

import numpy as np
import pytest
import torch

from random_nets import random_ranker
from rankingcnn.engines.torch import TorchEngine, fourier, spatial, winograd
from rankingcnn.formats.databases import image_record, write_database
from rankingcnn.formats.prototxt import parse_solver, to_text
from rankingcnn.formats.schema import TRAIN
from rankingcnn.formats.weights import read_state, read_weights, write_mean, write_weights
from rankingcnn.jobs import Job
from rankingcnn.nets import Feed, deploy_net, training_net
from rankingcnn.recipe import load_recipe
from support import caffe, changed_recipe, pycaffe, refusal

STEP = 'momentum: 0.9 weight_decay: 0.01 lr_policy: "step" gamma: 0.1 stepsize: 10'
SOLVERS = [
    STEP,
    f'{STEP} type: "Nesterov"',
    f'{STEP} type: "Adam" delta: 1e-4',
    f"{STEP} iter_size: 2 clip_gradients: 0.5",
    'momentum: 0.5 lr_policy: "multistep" gamma: 0.3 stepvalue: 5 stepvalue: 5 stepvalue: 12',
    'lr_policy: "poly" power: 2 weight_decay: 0.01 regularization_type: "L1"',
    'momentum: 0.9 lr_policy: "inv" gamma: 0.2 power: 0.7',
    'momentum: 0.9 lr_policy: "exp" gamma: 0.9',
    'momentum: 0.9 lr_policy: "sigmoid" gamma: -0.5 stepsize: 10',
]


def caffes_start(folder, text, crops):
    """Weights that Caffe draws from its own reading of the text, and its scores with them."""
    (folder / "deploy").write_text(text)
    np.save(folder / "crops.npy", crops)
    script = """caffe.set_random_seed(1); net = caffe.Net('deploy', caffe.TEST); net.save('start')
crops = np.load('crops.npy'); net.blobs['data'].reshape(*crops.shape); net.blobs['data'].data[...] = crops
net.forward(); result = list(net.blobs.values())[-2].data.tolist()"""
    return np.array(pycaffe(script, folder))


def assert_same_scores(folder, text, side, count):
    crops = np.random.default_rng(0).normal(0, 50, (count, 3, side, side)).astype(np.float32)
    expected = caffes_start(folder, text, crops)
    with TorchEngine("none", "float32").scorer(deploy_net(text, side), folder) as scorer:
        scorer.hold(crops)
        ours = scorer.scores("start", np.arange(count), exact=True).values
    assert np.abs(ours - expected).max() <= 1e-4 * np.abs(expected).max()


def assert_same_training(folder, text, side, batch, settings, scale=0.02):
    rng = np.random.default_rng(1)
    images = rng.integers(0, 256, (batch * 2 + 3, 3, side, side), np.uint8)
    write_database(folder / "db", (image_record(image, rng.integers(2)) for image in images))
    write_mean(folder / "mean", images.mean(axis=0, dtype=np.float32))
    net = training_net(deploy_net(text, side), {TRAIN: Feed("../db", None)}, "../mean", batch)
    net.layer[0].transform_param.mirror, net.layer[0].transform_param.scale = False, scale
    for layer in net.layer:
        if layer.type == "Dropout":
            layer.dropout_param.dropout_ratio = 0
    fixed = 'net: "net.prototxt" snapshot_prefix: "snapshot" max_iter: 20 solver_mode: CPU'
    solver = parse_solver(f"{fixed} {settings}", "solver")
    ours, theirs = (Job(folder, folder / name, name, net, solver, "../start", "") for name in ("ours", "theirs"))
    for job in (ours, theirs):
        job.folder.mkdir()
        job.write_prototxts()
    caffe("train", "-solver", "solver.prototxt", "-weights", "../start", cwd=theirs.folder)
    assert list(TorchEngine("none", "float32").train({ours: 0}, lambda _: None)) == [ours]
    assert read_state(theirs.snapshot(20, ".solverstate"))[0] == 20
    start, expected, found = map(read_weights, (folder / "start", theirs.snapshot(20), ours.snapshot(20)))
    for name, blobs in expected.items():
        for before, wanted, got in zip(start[name], blobs, found[name], strict=True):
            # A bias from zero is all gradient, and shows a single near tie that rounding decides the other way.
            tolerance = 1e-3 if before.any() else 5e-3
            assert np.abs(got - wanted).max() <= tolerance * np.abs(wanted).max(), name
            # Weights that hardly move would pass that bound whatever the solver did.
            assert np.linalg.norm(got - wanted) <= 0.02 * np.linalg.norm(wanted - before), name


@pytest.mark.parametrize("seed", range(len(SOLVERS)))
def test_random_nets_score_and_train_as_in_caffe(tmp_path, seed):
    side = 41 + seed
    text = random_ranker(seed, side, old_syntax=seed % 3 == 0)
    assert_same_scores(tmp_path, text, side, 7)
    assert_same_training(tmp_path, text, side, 4, f"base_lr: 0.001 {SOLVERS[seed]}")


RESIDUAL = """layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 3, 15, 15] } } }
layer { name: "a" type: "Convolution" bottom: "data" top: "a"
  convolution_param { num_output: 6 kernel_size: 3 bias_term: false weight_filler { type: "msra" } } }
layer { name: "a_norm" type: "BatchNorm" bottom: "a" top: "a" batch_norm_param { moving_average_fraction: 0.9 } }
layer { name: "a_scale" type: "Scale" bottom: "a" top: "a" scale_param { bias_term: true } }
layer { name: "p" type: "Pooling" bottom: "a" top: "p" pooling_param { kernel_size: 3 stride: 2 pad: 1 } }
layer { name: "b" type: "Convolution" bottom: "p" top: "b"
  convolution_param { num_output: 6 kernel_size: 3 pad: 1 bias_term: false weight_filler { type: "msra" } } }
layer { name: "b_norm" type: "BatchNorm" bottom: "b" top: "c" }
layer { name: "b_scale" type: "Scale" bottom: "c" top: "d" scale_param { filler { value: 0.5 } } }
layer { name: "sum" type: "Eltwise" bottom: "d" bottom: "p" top: "sum" }
layer { name: "relu" type: "ReLU" bottom: "sum" top: "sum" }
layer { name: "mixed" type: "Convolution" bottom: "sum" top: "mixed"
  convolution_param { num_output: 5 kernel_size: 1 weight_filler { type: "msra" } } }
layer { name: "mean" type: "Pooling" bottom: "mixed" top: "mean" pooling_param { pool: AVE kernel_size: 2 stride: 2 } }
layer { name: "head" type: "InnerProduct" bottom: "mean" top: "head"
  inner_product_param { num_output: 1 weight_filler { type: "xavier" } } }
layer { name: "prob" type: "Sigmoid" bottom: "head" top: "prob" }"""


def force(monkeypatch, method):
    """Nets that are small enough for Caffe would never take the fast convolutions."""
    monkeypatch.setattr(spatial, "has_slow_products", lambda _: method == "direct")
    monkeypatch.setattr(fourier, "pays_off", lambda *_: method != "direct")
    monkeypatch.setattr(winograd, "pays_off", lambda *_: method == "winograd")


@pytest.mark.parametrize("method", ["direct", "fourier", "winograd"])
def test_a_residual_block_scores_and_trains_as_in_caffe(tmp_path, monkeypatch, method):
    force(monkeypatch, method)
    assert_same_scores(tmp_path, RESIDUAL, 15, 5)
    assert_same_training(tmp_path, RESIDUAL, 15, 4, f"base_lr: 0.001 {STEP}")


@pytest.mark.parametrize("method", ["direct", "winograd"])
def test_stored_statistics_go_into_the_filters_and_train_as_in_caffe(tmp_path, monkeypatch, method):
    force(monkeypatch, method)
    text = RESIDUAL.replace("moving_average_fraction: 0.9", "use_global_stats: true")
    assert_same_scores(tmp_path, text, 15, 5)
    start = read_weights(tmp_path / "start")
    start["a_norm"] = [np.float32(blob) for blob in ([3, -2, 0, 1, 5, -4], [2, 9, 1, 4, 7, 3], [2])]
    write_weights(tmp_path / "start", start)
    assert_same_training(tmp_path, text, 15, 4, f"base_lr: 0.001 {STEP}")


@pytest.mark.parametrize("name", ["paper", "released", "cpu", "demo"])
def test_our_nets_score_as_in_caffe(tmp_path, name):
    recipe = load_recipe(name)
    assert_same_scores(tmp_path, to_text(deploy_net(recipe.net, recipe.crop_size)), recipe.crop_size, 20)


@pytest.mark.parametrize("name", ["paper", "released"])
def test_our_nets_train_as_in_caffe(tmp_path, name, monkeypatch):
    force(monkeypatch, "winograd")
    text = to_text(deploy_net(load_recipe(name).net, 67))
    assert_same_scores(tmp_path, text, 67, 2)
    assert_same_training(tmp_path, text, 67, 4, f"base_lr: 0.001 {STEP}", scale=1)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("convolve", "kernels"), [(fourier.fourier_convolution, (1, 6)), (winograd.winograd_convolution, (3, 4))]
)
def test_a_fast_convolution_equals_a_direct_one(seed, convolve, kernels):
    rng = np.random.default_rng(seed)
    kernel, pad, size = (tuple(rng.integers(*limits, 2).tolist()) for limits in (kernels, (0, 4), (5, 12)))
    x, w = (torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in ((3, 4, *size), (5, 4, *kernel)))
    ours, direct = convolve(x, w, pad), torch.nn.functional.conv2d(x, w, padding=pad)
    upstream = torch.tensor(rng.normal(size=direct.shape))
    torch.testing.assert_close(ours, direct)
    torch.testing.assert_close(*(torch.autograd.grad(each, (x, w), upstream) for each in (ours, direct)))


@pytest.mark.parametrize(("method", "kernel", "shape"), [(fourier, 5, (96, 28, 28)), (winograd, 3, (256, 8, 8))])
def test_a_fast_convolution_serves_batches_and_not_single_photos(method, kernel, shape):
    weight = torch.empty(256, shape[0], kernel, kernel)
    assert method.pays_off(torch.empty(20, *shape), weight) and not method.pays_off(torch.empty(1, *shape), weight)


def test_a_3x3_filter_stays_out_of_the_frequency_domain():
    assert not fourier.pays_off(torch.empty(64, 128, 32, 32, dtype=torch.bfloat16), torch.empty(128, 128, 3, 3))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"net": ('type: "ReLU" bottom: "F7"', 'type: "ELU" bottom: "F7"')}, "ELU"),
        ({"net": ("alpha: 0.1", "norm_region: WITHIN_CHANNEL")}, "WITHIN_CHANNEL"),
        ({"net": ('name: "S2_norm"', 'name: "S2_norm" loss_weight: 1')}, "loss_weight"),
        ({"net": ("num_output: 160", "num_output: 160 transpose: true")}, "transpose"),
        ({"base": ('"Adam"', '"AdaGrad"')}, "AdaGrad"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(faces, tmp_path, change, name):
    assert name in refusal(
        "pretrain", "--data", faces, "--recipe", changed_recipe(tmp_path, **change), "--engine", "torch"
    )
