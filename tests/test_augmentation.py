"""Random changes to training images, and the order in which they are drawn."""

import itertools
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from rankingcnn.augmentation import Augmentation
from rankingcnn.engines.torch.device import open_device
from rankingcnn.engines.torch.phase import Phase
from rankingcnn.formats.databases import image_record, label_record, write_database
from rankingcnn.formats.prototxt import parse_net, parse_solver
from rankingcnn.formats.schema import TEST, TRAIN
from rankingcnn.jobs import Job
from rankingcnn.sampling import EvenOrder

NET = """
layer { name: "images" type: "Data" top: "data" data_param { source: "images" backend: LMDB batch_size: 7 } }
layer { name: "labels" type: "Data" top: "pixel" top: "label"
        data_param { source: "labels" backend: LMDB batch_size: 7 } }
layer { name: "head" type: "InnerProduct" bottom: "data" top: "head" inner_product_param { num_output: 100 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "head" bottom: "label" top: "loss" }
"""


def test_augmentation_changes_only_what_it_is_asked_to():
    image, rng = np.random.default_rng(0).integers(0, 256, (3, 16, 16), np.uint8), np.random.default_rng(0)
    assert (Augmentation().apply(image, rng) == image).all()
    grey = cv2.cvtColor(cv2.merge(list(image)), cv2.COLOR_BGR2GRAY).astype(int)
    assert np.abs(Augmentation(grey_share=1).apply(image, rng) - grey).max() <= 1


def test_wear_fades_and_grains_its_share_of_the_images():
    image, rng = np.repeat(np.uint8([60, 200]), 32)[None, None].repeat(64, 1).repeat(3, 0), np.random.default_rng(0)
    results = np.array([Augmentation(worn_share=0.7).apply(image, rng) for _ in range(300)], float)
    worn = results[(results != image).any(axis=(1, 2, 3))]
    contrasts, grains = (
        (worn[..., 40:] - worn[..., :24]).mean(axis=(1, 2, 3)) / 140,
        worn[:, 0, :, :24].std(axis=(1, 2)),
    )
    assert len(worn) == pytest.approx(210, abs=25)
    assert [contrasts.min(), contrasts.max()] == pytest.approx([0.55, 1], abs=0.03)
    assert [grains.min(), grains.max()] == pytest.approx([0, 7], abs=0.5)


def test_relighting_makes_a_flat_image_darker_or_lighter_and_shades_it_smoothly():
    image, rng = np.full((3, 64, 64), 128, np.uint8), np.random.default_rng(0)
    results = np.array([Augmentation(relit_share=1).apply(image, rng) for _ in range(300)], float)
    levels = results.mean(axis=(1, 2, 3))
    # Gamma alone gives 255 * (128 / 255) ** exp(+-0.45), which is 87 to 164.
    assert np.quantile(levels, [0.02, 0.98]) == pytest.approx([87, 164], abs=8)
    assert (results == results[:, :1]).all()
    assert np.ptp(results, axis=(1, 2, 3)).mean() > 30 and np.abs(np.diff(results)).mean() < 1


def test_coarse_images_lose_detail_but_keep_their_size_and_colour():
    rng = np.random.default_rng(0)
    image = np.uint8(np.array([60, 120, 180])[:, None, None] + rng.integers(-40, 41, (3, 64, 64)))
    results = np.array([Augmentation(coarse_share=0.3).apply(image, rng) for _ in range(300)], float)
    coarse = results[(results != image).any(axis=(1, 2, 3))]
    assert len(coarse) == pytest.approx(90, abs=25)
    assert np.abs(coarse.mean(axis=(2, 3)) - [60, 120, 180]).max() < 5
    assert coarse.std(axis=(2, 3)).max() < 0.8 * image[0].std()


def test_an_augmentation_without_wear_keeps_the_fingerprint_of_earlier_releases():
    assert Augmentation(degrees=8).identity == {"degrees": 8, "zoom": 0, "shift": 0, "colour": 0, "grey_share": 0}
    assert Augmentation(worn_share=0.5).identity != Augmentation(worn_share=0.7).identity


@pytest.mark.parametrize(
    ("counts", "drawn"),
    [
        ({5: 10, 11: 5, 26: 75, 41: 3, 70: 20}, {5: 30, 11: 30, 26: 30, 41: 3, 70: 20}),
        ({11: 1, 20: 9, 40: 90}, {11: 8, 20: 46, 40: 46}),  # the one child comes eight times, and no more
        ({50: 2, 60: 7}, {50: 2, 60: 7}),
    ],
)
def test_each_pass_draws_the_young_ages_equally_often(counts, drawn):
    ages = np.random.default_rng(0).permutation(np.repeat(list(counts), list(counts.values())))
    passes = EvenOrder(ages, until=40, seed=0).records(np.arange(40 * len(ages))).reshape(40, -1)
    for records in passes:
        assert dict(zip(*np.unique(ages[records], return_counts=True), strict=True)) == drawn
    assert set(passes.ravel()) == set(range(len(ages))) and (passes[0] != passes[1]).any()


def test_evened_batches_keep_their_labels_and_resume_exactly():
    ages = [10] * 5 + [26] * 35 + [70] * 2
    write_database(Path("images"), (image_record(np.full((3, 2, 2), age, np.uint8), age) for age in ages))
    write_database(Path("labels"), map(label_record, ages))
    net, solver = parse_net(NET, "net"), parse_solver("random_seed: 3", "solver")
    job = Job(Path(), Path(), "a net", net, solver, None, "", Augmentation(even_until=40))

    def batches(kind, first):
        phase = Phase([job], kind, open_device("none"), torch.float32)
        drawn = itertools.islice(phase.batches(first), 12 - first)
        return [(images[:, 0, 0, 0].tolist(), phase.labels[0, records].tolist()) for images, records in drawn]

    whole = batches(TRAIN, 0)
    assert all(pixels == labels for pixels, labels in whole) and batches(TRAIN, 5) == whole[5:]
    assert sorted(age for _, labels in whole for age in labels) == [10] * 40 + [26] * 40 + [70] * 4
    assert [age for _, labels in batches(TEST, 0) for age in labels] == ages * 2
