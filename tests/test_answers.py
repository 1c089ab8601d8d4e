"""What comes with an age: intervals, bounds, probabilities, pictures and the model card."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import rankingcnn
from agefaces.images import read_image
from rankingcnn.annotation import caption
from rankingcnn.calibration import calibrate
from rankingcnn.predictor import Prediction
from support import cli, read_json, refusal, rows


def sample(rng, count):
    """Estimates whose errors grow with age, as real ones do."""
    ages = rng.integers(0, 81, count)
    return (ages + rng.normal(0, 1 + ages / 10)).clip(0, 80).round(), ages.astype(float)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_and_probabilities_hold_on_new_faces(seed):
    rng = np.random.default_rng(seed)
    calibration, (estimates, ages) = calibrate(*sample(rng, 1500), (0, 80)), sample(rng, 20_000)
    low, high = calibration.interval(estimates)
    assert 0.88 <= ((low <= ages) & (ages <= high)).mean() <= 0.92
    assert 2 * (high - low)[estimates < 10].mean() < (high - low)[abs(estimates - 55) < 5].mean()
    chances = calibration.borderlines[18].reached(estimates)
    unsure = (chances > 0.1) & (chances < 0.9)
    assert chances[unsure].mean() == pytest.approx((ages[unsure] >= 18).mean(), abs=0.08)
    assert 4 not in calibration.borderlines and 76 not in calibration.borderlines


def test_each_answer_has_an_interval_and_the_edges_are_bounds(finished, faces):
    table = rows(cli("predict", finished / "model", faces.parent, "--older-than", 40).stdout)
    ages = [float(row["age"]) for row in table]
    assert {(row["bound"], age) for row, age in zip(table, ages, strict=True) if row["bound"]} <= {
        ("or_younger", 20.5),
        ("or_older", 61.5),
    }
    assert all(bool(row["bound"]) == (age in (20.5, 61.5)) for row, age in zip(table, ages, strict=True))
    assert all(float(row["age_low"]) <= float(row["age"]) <= float(row["age_high"]) for row in table)
    by_age = [float(row["p_older"]) for row in sorted(table, key=lambda row: float(row["age"]))]
    assert by_age == sorted(by_age) and by_age[0] < 0.5 < by_age[-1]
    assert "16-66 do not reach 5 years" in refusal("predict", finished / "model", faces.parent, "--older-than", 18)


def test_arrays_give_the_answers_of_their_files(finished, faces):
    paths = sorted(faces.parent.glob("*.png"))[::60]
    pixels = np.stack(list(map(read_image, paths)))
    with rankingcnn.load(finished / "model") as model:

        def ages(photos, **options):
            return [row.age for row in model.predict(photos, aligned=True, **options)]

        assert ages(paths) == ages(pixels, channels="bgr") == ages(list(pixels[..., ::-1]), channels="rgb")
        assert ages(pixels[0], channels="bgr") == ages(paths[0]) and len(ages(pixels[0, ..., 0])) == 1
        assert [(r.image, r.status) for r in model.predict(pixels[0, :4], channels="bgr")] == [
            ("array 0", "too few pixels")
        ]
        for bad, options, cause in (
            (pixels, {}, "order"),
            (pixels / 255, {"channels": "rgb"}, "uint8"),
            (5, {}, "int"),
        ):
            with pytest.raises(rankingcnn.InputError, match=cause):
                model.predict(bad, **options)


def test_ages_are_drawn_on_copies_and_never_on_photos(finished, faces):
    for folder in ("a", "b"):
        Path("photos", folder).mkdir(parents=True)
        shutil.copy(faces.parent / "drawn_30_00.png", Path("photos", folder))
    for _ in range(2):
        cli("predict", finished / "model", "photos", "--annotate", "drawn on")
    assert sorted(path.name for path in Path("drawn on").glob("*.jpg")) == ["drawn_30_00.2.jpg", "drawn_30_00.jpg"]
    assert np.abs(cv2.imread("drawn on/drawn_30_00.jpg")[1, 20:60].mean(axis=0) - (66, 228, 240)).max() < 30
    assert "lie in one another" in refusal("predict", finished / "model", "photos", "--annotate", "photos/out")
    assert "did not write" in refusal("predict", finished / "model", "photos/a", "--annotate", "photos/b")
    assert caption(Prediction("", "ok", 16, bound="or_younger")) == "16 or younger"


def test_the_model_card_gives_the_measured_errors_and_spares_the_users_own(run):
    card, metrics = run / "model/README.md", read_json(run / "metrics.json")
    assert f"{metrics['mae']:.2f} years" in card.read_text() and "| 20-29 |" in card.read_text()
    card.write_text("mine")
    cli("evaluate")
    assert card.read_text() == "mine"
