"""A recipe with members: each trains as a run of its own, and one Caffe net averages their scores."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from rankingcnn.formats.weights import read_weights
from support import TINY, assert_onnx_agrees, cli, pycaffe, read_json, refusal, rows

SHARED = f'extends = "{TINY}"\nhead = "shared"\nengine = "torch"\nmin_ranker_passes = 6\n'
MEMBERS = {"small": (24, 21, [100, 110, 120]), "large": (28, 28, [90, 130, 105])}
JOINED = "image_size = 32\ncrop_size = 32\nmean = [128, 128, 128]\n"


def write_recipes(folder, joined=JOINED + 'members = ["small", "large.toml"]', **extra):
    (folder / "adam.prototxt").write_text('type: "Adam" base_lr: 1e-3 momentum: 0.9 lr_policy: "fixed" max_iter: 1')
    for name, (image, crop, mean) in MEMBERS.items():
        keys = f'ranker_solver = "adam.prototxt"\nimage_size = {image}\ncrop_size = {crop}\nmean = {mean}\n'
        (folder / f"{name}.toml").write_text(SHARED + keys + extra.get(name, ""))
    (folder / "both.toml").write_text(SHARED + joined)
    return folder / "both.toml"


@pytest.fixture(scope="module")
def joined(tmp_path_factory, faces):
    folder = tmp_path_factory.mktemp("joined")
    options = ("--recipe", write_recipes(folder), "--run", folder / "run", "--gpu", "none")
    cli("pretrain", "--data", faces, *options)
    assert len(list(folder.glob("run/members/*/base/weights.caffemodel"))) == 2
    cli("evaluate", *options, "--out", folder / "model")
    return folder


def test_stock_caffe_gives_the_mean_of_the_members_scores(joined, faces):
    table = rows(joined / "run/predictions.csv")[:20]
    photos = [faces.parent / row["image"] for row in table]
    pixels = np.stack([cv2.imread(str(path)) for path in photos]).astype(np.float32)
    np.save("both.npy", pixels - 128)
    for name, (image, crop, mean) in MEMBERS.items():
        centre = slice((image - crop) // 2, (image - crop) // 2 + crop)
        resized = np.stack([cv2.resize(face, (image, image), interpolation=cv2.INTER_AREA) for face in pixels])
        np.save(name, resized[:, centre, centre] - mean)
    folders = {"both": str(joined / "model")} | {name: str(joined / "run/members" / name / "model") for name in MEMBERS}
    script = f"""result = {{}}
for name, folder in {folders}.items():
    net = caffe.Net(folder + '/deploy.prototxt', folder + '/net.caffemodel', caffe.TEST)
    head = list(net.blobs)[-2]
    result[name] = net.forward_all(data=np.load(name + '.npy').transpose(0, 3, 1, 2), blobs=[head])[head].tolist()"""
    scores = {name: np.array(values) for name, values in pycaffe(script, ".").items()}
    assert np.abs(scores["small"] - scores["large"]).mean() > 0.1
    np.testing.assert_allclose(scores["both"], (scores["small"] + scores["large"]) / 2, atol=1e-3)
    ages = (16 + (scores["both"] > 0).sum(axis=1)).tolist()
    assert [float(row["ranking_cnn"]) for row in table] == ages
    on_caffe = rows(cli("predict", joined / "model", *photos, "--engine", "caffe").stdout)
    assert [float(row["age"]) for row in on_caffe] == ages
    assert_onnx_agrees(joined / "model", photos)


def test_the_joined_model_is_measured_calibrated_and_described(joined):
    metrics, card = read_json(joined / "run/metrics.json"), read_json(joined / "model/model.json")
    assert metrics["mae"] < 0.55 * metrics["constant_guess"]["mae"]
    assert card["calibration"]["images"] == card["data"]["images"]["val"]
    assert "**Members:** small, large." in (joined / "model/README.md").read_text()
    report = (joined / "run/report.html").read_text()
    assert all(f"Loss of {name}</h2><svg" in report for name in MEMBERS)
    assert "members/large/rankers/all" in cli("status", "--run", joined / "run").output
    assert not list(joined.glob("run/members/*/metrics.json"))  # only the whole is tested


def test_a_change_to_one_member_trains_only_that_one(joined):
    shutil.copytree(joined / "run", "run")
    options = ("finetune", "--run", "run", "--out", "model", "--recipe")
    before = read_weights(joined / "model/net.caffemodel")
    cli(*options, write_recipes(Path(), large="soft_years = 2"))
    after = read_weights(Path("model/net.caffemodel"))
    assert [(after[f"{name}/C1"][0] == before[f"{name}/C1"][0]).all() for name in MEMBERS] == [True, False]
    assert [Path("run/members", name, "superseded").exists() for name in MEMBERS] == [False, True]


def test_a_run_outlives_its_members_files(joined):
    shutil.copytree(joined / "run", "run")
    cli("finetune", "--run", "run", "--out", "model", "--recipe", write_recipes(Path()))
    for name in (*MEMBERS, "both"):
        Path(f"{name}.toml").unlink()
    cli("evaluate", "--run", "run")
    assert read_json(Path("model/model.json"))["sha256"] == read_json(joined / "model/model.json")["sha256"]


@pytest.mark.parametrize(
    ("keys", "large", "message"),
    [
        (JOINED + 'members = "small"', "", "must be a list"),
        (JOINED + 'members = ["small", "small"]', "", "a name of its own"),
        (JOINED + 'members = ["small", "missing"]', "", "missing.toml"),
        (JOINED + 'members = ["small", "both"]', "", "no members of its own"),
        (JOINED + 'members = ["small", "cpu"]', "", 'cpu needs head = "shared"'),
        (JOINED + 'members = ["small", "large"]', "ages = [20, 30]", "another split"),
        ('mean = [1, 2, 3]\nmembers = ["small", "large"]', "", "crop_size must equal image_size"),
    ],
)
def test_members_that_cannot_be_joined_are_refused_before_any_work(faces, keys, large, message):
    assert message in refusal("finetune", "--data", faces, "--recipe", write_recipes(Path(), keys, large=large))
    assert not Path("runs/default/data").exists()
