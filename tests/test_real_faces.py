"""On the real data sets, where they are at hand. The counts were checked with shell tools and scipy."""

import json
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from agefaces import detections
from agefaces.alignment import framing_of
from agefaces.readers import read_data_set, utkface
from support import REAL, TINY, cli, needs_real_faces, read_json, rows

pytestmark = needs_real_faces

PHOTO = REAL / "fgnet/images/002A03.JPG"


def eyes_of(row):
    return np.array([[float(row[f"{eye}_eye_{axis}"]) for axis in "xy"] for eye in ("left", "right")])


def pupils_of(photo):
    return np.loadtxt(REAL / f"fgnet/points/{Path(photo).stem.lower()}.pts", skiprows=3, max_rows=68)[[31, 36]]


def miss(eyes, pupils):
    return np.linalg.norm(eyes - pupils, axis=1).max() / np.linalg.norm(pupils[0] - pupils[1])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("utkface", {"layout": "utkface", "images": 23_708, "identical": 765 - 375, "skipped": {}}),
        ("fgnet", {"layout": "fgnet", "images": 507, "subjects": 41, "duplicates": 0}),
        ("adience", {"layout": "adience", "images": 72, "labelled": 17_393}),
        ("lists/wiki.mat", {"layout": "imdb-wiki", "images": 0, "labelled": 38_874}),
        ("lists/morph_random_split.csv", {"layout": "morph", "labelled": 55_224, "subjects": 13_667, "leaks": 10_403}),
    ],
)
def test_inspect_counts(source, expected):
    facts = json.loads(cli("inspect", REAL / source, "--json").stdout)
    assert {key: facts[key] for key in expected} == expected


def test_adiences_groups_and_the_published_split():
    groups = Counter(record.age for record in read_data_set(REAL / "adience").records)
    assert [groups[age] for age in sorted(groups)] == [2488, 2140, 2124, 1642, 5004, 2293, 830, 872]
    splits = Counter(record.split for record in read_data_set(REAL / "lists/utkface_21_60.csv").records)
    assert splits == {"train": 13_146, "test": 3_287}


@pytest.mark.parametrize(("detector", "every", "near", "exact"), [("mediapipe", 1, 0.97, 0.9), ("haar", 4, 0.85, 0.7)])
def test_eyes_lie_on_fgnets_pupils(tmp_path, detector, every, near, exact):
    photos = sorted((REAL / "fgnet/images").iterdir())[::every]
    cli("align", *photos, "--out", "out", "--detector", detector, "--no-cache")
    table = rows(tmp_path / "out/faces.csv")
    misses = np.array([miss(eyes_of(row), pupils_of(row["image"])) if row["crop"] else np.inf for row in table])
    assert len(table) == len(photos) and (misses <= 0.25).mean() >= near and (misses <= 0.1).mean() >= exact


def test_every_way_to_save_a_photo_gives_the_same_face(tmp_path):
    photo, folder = Image.open(PHOTO).convert("RGB"), tmp_path / "in"
    folder.mkdir()
    photo.save(folder / "顔 と ü.png")
    photo.convert("L").save(folder / "grey.png")
    photo.convert("RGBA").save(folder / "alpha.png")
    photo.convert("CMYK").save(folder / "cmyk.jpg", quality=95)
    photo.save(folder / "web.webp", quality=95)
    cv2.imwrite(folder / "deep.png", np.asarray(photo)[..., ::-1].astype(np.uint16) * 257)
    cv2.imwrite(folder / "deep grey.tif", np.asarray(photo.convert("L")).astype(np.uint16) * 257)
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = photo.transpose(Image.Transpose.ROTATE_90)
    for suffix in ("jpg", "png", "tif", "webp"):
        sideways.save(folder / f"sideways {suffix}.{suffix}", exif=exif)
    sideways.resize((sideways.width * 9, sideways.height * 9)).save(folder / "phone.jpg", exif=exif)
    cli("align", PHOTO, folder, "--out", "out", "--no-cache")
    first, *others = rows(tmp_path / "out/faces.csv")
    assert len(others) == 12
    for row in others:
        assert miss(eyes_of(row) / (9 if "phone" in row["image"] else 1), eyes_of(first)) < 0.04, row["image"]
        one, other = (np.asarray(Image.open(f"out/{each['crop']}").convert("L"), float) for each in (first, row))
        assert np.abs(one - other).mean() < 6, row["image"]


def test_predict_gives_a_row_for_each_face_of_a_group(finished):
    photos, canvas = sorted((REAL / "fgnet/images").iterdir())[::90][:5], Image.new("RGB", (3000, 2000), "grey")
    for place, photo in enumerate(photos):
        canvas.paste(Image.open(photo), (600 * place, 300 * place))
    canvas.save("group.jpg")
    Image.new("RGB", (500, 500), "grey").save("wall.jpg")
    *table, wall = rows(cli("predict", finished / "model", "group.jpg", "wall.jpg").stdout)
    assert (wall["status"], wall["age"]) == ("no face found", "")
    for place, (row, photo) in enumerate(zip(table, photos, strict=True)):
        assert miss(eyes_of(row) - (600 * place, 300 * place), pupils_of(photo)) < 0.2 and row["age"]


def test_a_second_alignment_comes_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RANKINGCNN_CACHE", str(tmp_path / "cache"))
    cli("align", PHOTO, "--out", "first", "--detector", "haar")
    monkeypatch.setitem(detections.DETECTORS, "haar", None)
    cli("align", PHOTO, "--out", "second", "--detector", "haar")
    assert Path("first/002A03.png").read_bytes() == Path("second/002A03.png").read_bytes()


def test_utkfaces_framing_is_what_its_crops_measure(tmp_path):
    for index, record in enumerate(read_data_set(REAL / "utkface").records[7::300]):
        (tmp_path / str(record.age)).mkdir(exist_ok=True)
        (tmp_path / f"{record.age}/{index}.jpg").symlink_to(record.path)
    measured = framing_of(read_data_set(tmp_path).records, "mediapipe", aligned=True)
    assert vars(measured) == pytest.approx(vars(utkface.FRAMING), abs=0.01)


def test_raw_photos_train_a_model_that_frames_new_ones_alike(tmp_path):
    options = ("--recipe", TINY, "-k", 3, "--ages", "0-30", "--base-iterations", 200)
    cli("evaluate", "--data", REAL / "fgnet", "--pretrain-data", REAL / "adience", *options)
    index, tested = rows(tmp_path / "runs/default/data/images.csv"), rows(tmp_path / "runs/default/predictions.csv")
    assert len({(row["subject"], row["split"]) for row in index}) == 41
    assert read_json(tmp_path / "weights/default/model.json")["preprocessing"]["framing"]["eye_distance"] == 0.3
    predicted = rows(cli("predict", "weights/default", *(REAL / "fgnet" / row["image"] for row in tested)).stdout)
    assert [row["age"] for row in predicted] == [row["ranking_cnn"] for row in tested]


def test_a_small_face_beside_a_large_one_gets_its_row(tmp_path):
    photo, canvas = Image.open(PHOTO), Image.new("RGB", (1600, 1100), "grey")
    canvas.paste(photo.resize((photo.width * 2, photo.height * 2)))
    canvas.paste(photo.resize((photo.width // 2, photo.height // 2)), (1200, 500))
    canvas.save("two.png")
    cli("align", "two.png", "--out", "out", "--no-cache")
    large, small = map(eyes_of, rows(tmp_path / "out/faces.csv"))
    assert miss(large / 2, pupils_of(PHOTO)) < 0.15 and miss((small - (1200, 500)) * 2, pupils_of(PHOTO)) < 0.15
