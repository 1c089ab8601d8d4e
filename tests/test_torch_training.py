"""Groups, exact resume and reduced precision."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rankingcnn.crops import crop_faces
from rankingcnn.engines import torch as engine
from rankingcnn.engines.interface import Scores
from rankingcnn.engines.torch import device
from rankingcnn.engines.torch.feeds import ImageFeed
from rankingcnn.engines.torch.scorer import TorchScorer
from rankingcnn.formats.databases import read_database
from rankingcnn.formats.prototxt import parse_net
from rankingcnn.formats.weights import read_weights
from rankingcnn.model import Model
from rankingcnn.voting import estimate_ages
from support import TINY, cli, pycaffe, read_json, start, wait_for


def digests(model):
    return read_json(model / "model.json")["sha256"]


def test_a_ranker_is_the_same_alone_and_in_a_group(run, tmp_path, monkeypatch):
    shutil.rmtree(run / "rankers")
    cli("finetune", "--engine", "torch", "--out", "together")
    assert "in a group of 4" in (run / "rankers/older_than_35/train.log").read_text()
    shutil.rmtree(run / "rankers")
    monkeypatch.setattr(engine, "CPU_BYTES", 1)
    cli("finetune", "--out", "alone")
    assert "in a group of 1" in (run / "rankers/older_than_35/train.log").read_text()
    assert digests(tmp_path / "alone") == digests(tmp_path / "together")
    assert len(set(digests(tmp_path / "alone").values())) == 6
    script = (
        "result = caffe.Net('deploy.prototxt', 'ranker_35.caffemodel', caffe.TEST).params['F7'][0].data.sum().item()"
    )
    ours = read_weights(tmp_path / "alone/ranker_35.caffemodel")["F7"][0].sum()
    assert pycaffe(script, tmp_path / "alone") == pytest.approx(ours, rel=1e-4)


def test_groups_are_sized_to_the_card():
    member, working = 92e6, 900e6  # the paper's ranker with its momentum, and one step's blobs
    assert [engine.largest_group(free, member, working) for free in (0.5e9, 3.5e9, 80e9)] == [1, 20, 685]


def test_a_killed_and_moved_run_ends_byte_for_byte_the_same(faces, tmp_path):
    options = ("--data", faces, "--recipe", TINY, "-k", 2, "--engine", "torch", "--iterations", 230)
    cli("finetune", "--run", "whole", *options)
    for place, sign in (("first", "base/*.caffemodel"), ("second", "rankers/*/*iter_100.solverstate")):
        process = start("finetune", "--run", place, *options)
        wait_for(lambda: any((tmp_path / place).glob(sign)))  # noqa: B023
        process.kill()
        process.communicate()
        (tmp_path / place).rename("second" if place == "first" else "third")
    assert "Continuing" in cli("finetune", "--run", "third").stderr
    assert digests(tmp_path / "weights/third") == digests(tmp_path / "weights/whole")


def test_images_kept_on_the_device_give_the_same_batches(finished):
    folder, cpu = finished / "base", device.open_device("none")
    layer = parse_net((folder / "net.prototxt").read_text(), "net").layer[0]
    streamed, kept = (ImageFeed(layer, folder, True, cpu, augment=None, seed=0) for _ in range(2))
    kept.keep_on_device()
    for batch in (0, 1, 18, 40):
        one, other = (
            feed.blob(feed.draw(*next(feed.read(batch)), np.random.default_rng(batch)), torch.float32)
            for feed in (streamed, kept)
        )
        assert torch.equal(one, other)


def test_bfloat16_stays_within_the_error_that_it_states(finished):
    model = Model(finished / "model")
    crops = crop_faces(np.stack([face for face, _ in read_database(finished / "data/test")]), model.mean, 21, "centre")
    scorer = TorchScorer(model.deploy, model.folder, replace(device.open_device("none"), has_bfloat16=True))
    scorer.hold(crops)
    reduced, exact = (scorer.scores("ranker_35.caffemodel", np.arange(len(crops)), each) for each in (False, True))
    differences = np.abs(reduced.values - exact.values)[:, 0]
    assert differences.any() and (differences <= reduced.error).all() and not exact.error.any()


def test_only_close_votes_are_redone(finished):
    redone = []

    def scores(weights, rows, exact):
        redone.extend(rows if exact else ())
        margins = np.float32([-3, -0.01, 3] if exact else [-3, 0.01, 3])
        return Scores(margins[rows, None], np.full(len(rows), 0 if exact else 0.1, np.float32))

    scorer, faces = SimpleNamespace(hold=lambda _: None, scores=scores), np.zeros((3, 3, 24, 24), np.uint8)
    assert estimate_ages(Model(finished / "model"), scorer, faces, False, lambda _: None).ages.tolist() == [
        20.5,
        20.5,
        61.5,
    ]
    assert redone == [1] * 4


def test_a_gtx_card_on_the_wrong_build_is_told_the_right_one(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (5, 2))
    monkeypatch.setattr(torch, "ones", fail)
    assert "cu126" in device.gpu_fault(0)
