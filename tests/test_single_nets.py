"""Models of one net: shared rankers, classes, pretrained backbones, and their export."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch

import rankingcnn
from agefaces.images import read_image, resize_face
from rankingcnn.backbones import convert_backbone, fetch_backbone
from rankingcnn.bench.peers.plain_clip import clip_trunk
from rankingcnn.bench.peers.plain_resnet import ResNet
from rankingcnn.engines.torch import TorchEngine
from rankingcnn.engines.torch.solver import Solver
from rankingcnn.engines.torch.steps import Parameter
from rankingcnn.formats.prototxt import parse_solver, to_text
from rankingcnn.formats.weights import read_mean, read_weights, write_weights
from rankingcnn.nets import deploy_net
from rankingcnn.recipe import BUILT_IN, load_recipe
from support import TINY, assert_onnx_agrees, changed_recipe, cli, pycaffe, read_json, refusal, rows

# The means and deviations in the models' own config.json.
IMAGENET = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
CLIP = torch.tensor([[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]])[..., None, None]


def recipe_with(text):
    Path("mine.toml").write_text(f'extends = "{TINY}"\nmin_ranker_passes = 6\n{text}')
    return "mine.toml"


@pytest.mark.parametrize(
    ("engine", "keys"),
    [
        ("caffe", 'head = "shared"\nsoft_years = 1\ntest_crops = "mirror"\nfrozen_until = "C1"'),
        ("torch", 'head = "shared"\nmean = [100, 110, 120]\naugment = { degrees = 5, colour = 0.1, even_until = 40 }'),
        ("caffe", 'head = "classes"\nclasses = [[16, 30], [31, 50], [51, 66]]\ntest_crops = "ten"'),
    ],
)
def test_one_net_learns_and_answers_alike_everywhere(faces, finished, engine, keys):
    Path("ranker.prototxt").write_text(
        'type: "Adam" base_lr: 5e-4 momentum: 0.9 lr_policy: "poly" power: 1 max_iter: 1'
    )
    recipe, base = recipe_with(f'ranker_solver = "ranker.prototxt"\n{keys}'), finished / "base/weights.caffemodel"
    cli("evaluate", "--data", faces, "--recipe", recipe, "--engine", engine, "--base", base)
    metrics, table = read_json(Path("runs/default/metrics.json")), rows(Path("runs/default/predictions.csv"))
    assert metrics["mae"] < 0.55 * metrics["constant_guess"]["mae"]
    frozen = (read_weights(Path("weights/default/net.caffemodel"))["C1"][0] == read_weights(base)["C1"][0]).all()
    assert frozen == ("frozen" in keys)
    photos = [faces.parent / row["image"] for row in table[:20]]
    other = rows(
        cli("predict", "weights/default", *photos, "--engine", "caffe" if engine == "torch" else "torch").stdout
    )
    assert [float(row["age"]) for row in other] == pytest.approx(
        [float(r["ranking_cnn"]) for r in table[:20]], abs=0.011
    )
    assert_onnx_agrees("weights/default", photos)
    if "mean" in keys:
        assert read_mean(Path("weights/default/mean.binaryproto"))[:, 3, 5].tolist() == [100, 110, 120]
        np.save("crops.npy", [resize_face(read_image(path), 24)[1:22, 1:22] - [100, 110, 120] for path in photos])
        script = """net = caffe.Net('weights/default/deploy.prototxt', 'weights/default/net.caffemodel', caffe.TEST)
votes = net.forward_all(data=np.load('crops.npy').transpose(0, 3, 1, 2))['prob'] > 0.5
result = (16 + votes.sum(axis=1)).tolist()"""
        assert pycaffe(script, ".") == [float(row["age"]) for row in other]
        assert "Caffe has no augmentation" in refusal("finetune", "--engine", "caffe", "--iterations", 3)


def test_separate_rankers_export_too(finished, faces):
    assert_onnx_agrees(finished / "model", sorted(faces.parent.glob("*.png"))[::20])


@pytest.mark.parametrize("path", sorted(BUILT_IN.rglob("recipes/*.toml")) + sorted(BUILT_IN.glob("*.toml")))
def test_every_built_in_recipe_loads(path):
    recipe = load_recipe(str(path))
    assert recipe.deploy().layer[0].input_param.shape[0].dim[-1] == recipe.crop_size
    if recipe.backbone:  # the first filters hold the pixels' scale, and Adam's steps would be larger than they are
        assert deploy_net(recipe.net, recipe.crop_size).layer[1].param[0].lr_mult == 0


def downloaded(name):
    try:
        return fetch_backbone(load_recipe(name).backbone)
    except rankingcnn.RunError as error:
        pytest.skip(str(error))


def converted_features(name, file, side, pixels=IMAGENET):
    """A random photo for PyTorch, and the features of the converted net in stock pycaffe and the torch engine."""
    recipe = load_recipe(name)
    deploy, bgr = deploy_net(recipe.net, side), np.random.default_rng(0).integers(0, 256, (1, 3, 8, 8), np.uint8)
    bgr = np.stack([cv2.resize(plane, (side, side)) for plane in bgr[0]])[None]
    crops = (bgr - np.array(recipe.mean)[:, None, None]).astype(np.float32)
    with TorchEngine("none", "float32").scorer(deploy, Path()) as scorer:
        *trunk, (head, shapes) = scorer.shapes.items()
        weights = convert_backbone(file, deploy, dict(trunk), recipe.deviations)
        write_weights(Path("weights"), weights | {head: [np.zeros(s, np.float32) for s in shapes]})
        scorer.hold(crops)
        ours = scorer.features("weights", np.arange(1))
    Path("deploy").write_text(to_text(deploy))
    np.save("crops.npy", crops)
    script = f"""net = caffe.Net('deploy', 'weights', caffe.TEST); net.forward(data=np.load('crops.npy'))
result = net.blobs['{deploy.layer[-2].bottom[0]}'].data.reshape(1, -1).tolist()"""
    return (torch.tensor(bgr).flip(1) / 255 - pixels[0]) / pixels[1], [ours, np.array(pycaffe(script, "."))]


@pytest.mark.parametrize(("name", "depth"), [("best_resnet18", 18), ("best_resnet50", 50)])
def test_a_converted_resnet_equals_the_original(name, depth):
    original = ResNet(depth, 1000).eval()
    original.load_state_dict(safetensors.torch.load_file(file := downloaded(name)))
    photo, found = converted_features(name, file, 126)
    expected = original.features(photo).detach().numpy()
    assert np.abs(np.array(found) - expected).max() < 1e-4 * expected.max()


def test_a_converted_clip_equals_the_original():
    original, tensors = clip_trunk().eval(), safetensors.torch.load_file(file := downloaded("best"))
    original.load_state_dict({name: tensor for name, tensor in tensors.items() if not name.startswith("head.")})
    photo, found = converted_features("best", file, 128, CLIP)
    expected = original(photo).detach().numpy()
    assert np.abs(np.array(found) - expected).max() < 1e-4 * expected.max()


def test_a_converted_vgg_equals_the_original():
    """At 64 pixels, the original sees each cell of the 2x2 map spread over its share of 7x7."""
    tensors = safetensors.torch.load_file(file := downloaded("dex"))
    x, found = converted_features("dex", file, 64)
    for stage in ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)):
        for n in stage:
            x = torch.conv2d(x, tensors[f"features.{n}.weight"], tensors[f"features.{n}.bias"], padding=1).relu()
        x = torch.max_pool2d(x, 2)
    x = torch.nn.functional.avg_pool2d(x.repeat_interleave(7, 2).repeat_interleave(7, 3), 2)
    for name in ("pre_logits.fc1", "pre_logits.fc2"):
        x = torch.conv2d(x, tensors[f"{name}.weight"], tensors[f"{name}.bias"]).relu()
    assert np.abs(np.array(found) - x.flatten(1).numpy()).max() < 1e-4 * x.max().item()


@pytest.mark.parametrize(("name", "net"), [("best", clip_trunk), ("best_resnet18", lambda: ResNet(18, 1))])
def test_a_backbone_from_a_file_trains_and_exports(faces, name, net):
    safetensors.torch.save_file(net().state_dict(), "own.safetensors")
    sizes = "image_size = 32\ncrop_size = 32\nbatch_size = 8"
    Path("mine.toml").write_text(f'extends = "{name}"\nbackbone = "own.safetensors"\n{sizes}')
    cli("finetune", "--data", faces, "--recipe", "mine.toml", "--iterations", 3)
    assert "converted from own.safetensors" in Path("weights/default/README.md").read_text()
    assert_onnx_agrees("weights/default", sorted(faces.parent.glob("*.png"))[::100])
    Path("own.safetensors").write_bytes(b"not one")
    assert "not a safetensors file" in refusal("finetune")


def test_a_published_ds13k_is_adopted_with_its_preprocessing(tmp_path, monkeypatch):
    """A stand-in with VGG's head and input, whose scores are the mean-free blue, green and red of the crop."""
    net = """layer { name: "data" type: "Input" top: "data" }
layer { name: "pool" type: "Pooling" bottom: "data" top: "pool" pooling_param { pool: AVE global_pooling: true } }
layer { name: "fc8-101" type: "InnerProduct" bottom: "pool" top: "fc8-101" inner_product_param { num_output: 101 } }
layer { name: "prob" type: "Softmax" bottom: "fc8-101" top: "prob" }"""
    monkeypatch.setattr(
        "rankingcnn.adoption.load_recipe", lambda kind: load_recipe(kind).model_copy(update={"net": net})
    )
    write_weights(tmp_path / "theirs", {"fc8-10ft": [np.eye(5, 3, dtype=np.float32), np.zeros(5, np.float32)]})
    cli("adopt", "ds13k", "theirs")
    cv2.imwrite("face.png", np.full((200, 200, 3), (99, 112, 143), np.uint8))
    chances = np.exp([99 - 98.58, 112 - 111.66, 143 - 141.87, 0, 0])
    (row,) = rows(cli("predict", "weights/ds13k", "face.png", "--aligned").stdout)
    assert float(row["age"]) == pytest.approx(chances @ [2.5, 8, 13, 16.5, 21.5] / chances.sum(), abs=0.02)
    assert "no weights for fc8-101" in refusal("adopt", "dex", "theirs")


def test_adamw_follows_pytorchs():
    settings = 'type: "AdamW" base_lr: 0.01 lr_policy: "one_cycle" max_iter: 40 momentum: 0.9 weight_decay: 0.5'
    solver = Solver(parse_solver(settings, "solver"), [Parameter("w", (5,), None, 1, 1)])
    ours, theirs, history = torch.ones(5), torch.ones(5), [torch.zeros(5), torch.zeros(5)]
    optimiser = torch.optim.AdamW([theirs], weight_decay=0.5)
    for step, gradient in enumerate(torch.tensor(np.random.default_rng(0).normal(size=(40, 5)), dtype=torch.float32)):
        rate = 0.01 * min(1, (step + 1) / 4) * (1 + np.cos(np.pi * step / 40)) / 2
        # As in Caffe's Adam, our rate holds the bias correction, so that scales the decay too.
        correction = (1 - 0.999 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        theirs.grad = gradient
        optimiser.param_groups[0].update(lr=rate, weight_decay=0.5 * correction)
        optimiser.step()
        solver.update([ours], [gradient], history, solver.rate(step))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('head = "classes"\nclasses = [[0, 5], [7, 9]]', "without a gap"),
        ('frozen_until = "C9"', "no such layer"),
        ('head = "shared"', "has one net"),
    ],
)
def test_a_faulty_recipe_names_its_fault(faces, keys, cause):
    assert cause in refusal("finetune", "--data", faces, "--recipe", recipe_with(keys), "--guided")


def test_a_recipe_cannot_extend_itself(tmp_path):
    recipe = changed_recipe(tmp_path, tiny=("band_years = 17", 'extends = "tiny"'))
    assert "extends itself" in refusal("prepare", "--recipe", recipe)
