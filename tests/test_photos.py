"""Decoding and cutting, without a detector."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from agefaces.alignment import Aligner
from agefaces.detectors import DETECTORS
from agefaces.framing import WHOLE_HEAD, Eyes, Framing, cut_face
from agefaces.images import Photo
from support import cli, refusal, rows


@pytest.mark.parametrize(("zoom", "suffix"), [(1, "png"), (7, "png"), (7, "jpg"), (16, "jpg")])
def test_a_cut_puts_the_eyes_where_the_framing_says(zoom, suffix):
    eyes, pixels = Eyes(zoom * (80 + 90j), zoom * (120 + 110j)), np.zeros((220 * zoom, 200 * zoom, 3), np.uint8)
    for eye, colour in zip(eyes, [(255, 0, 0), (0, 0, 255)], strict=True):
        cv2.circle(pixels, (int(eye.real), int(eye.imag)), 6 * zoom, colour, -1)
    cv2.imwrite(f"a.{suffix}", pixels)
    face = cut_face(Photo(Path(f"a.{suffix}")), eyes, Framing(eye_y=0.4, eye_distance=0.3), 100)
    for channel, x in ((0, 34.5), (2, 64.5)):
        moments = cv2.moments(np.where(face[..., channel] > 40, face[..., channel], 0))
        assert [moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]] == pytest.approx([x, 39.5], abs=0.2)


def test_each_bad_file_gets_its_reason(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    Path("in").mkdir()
    Path("in/empty.jpg").touch()
    Path("in/text.png").write_text("hello")
    Path("in/cut.jpg").write_bytes(cv2.imencode(".jpg", noise)[1].tobytes()[:20_000])
    os.mkfifo("in/pipe.jpg")
    cv2.imwrite("in/noise.png", noise)
    cv2.imwrite("in/dot.png", noise[:4])
    Image.new("1", (9000, 9000)).save("in/huge.png")
    assert "No face was cropped" in refusal("align", "in", "gone.jpg", "--out", "out", "--detector", "haar")
    assert {Path(row["image"]).stem: row["status"] for row in rows(tmp_path / "out/faces.csv")} == {
        "empty": "empty file",
        "pipe": "empty file",
        "text": "not an image",
        "cut": "damaged image",
        "noise": "no face found",
        "dot": "too few pixels",
        "huge": "too many pixels",
        "gone": "missing file",
    }


def test_several_faces_are_resolved_by_the_data_set_or_skipped():
    pixels = np.full((100, 300, 3), 50, np.uint8)
    pixels[:, 100:200] = 200
    cv2.imwrite("two.png", pixels)
    found = [Eyes(40 + 50j, 60 + 50j), Eyes(140 + 50j, 160 + 50j)]
    aligner, path = Aligner(16, WHOLE_HEAD, "haar", detect=lambda *_: found), Path("two.png")
    assert aligner.labelled_face(path, None, False) == "several faces"
    assert aligner.labelled_face(path, 50 + 60j, False).mean() == 50
    assert aligner.labelled_face(path, None, True).mean() == 200
    assert aligner.labelled_face(path, 260 + 50j, False) == "no face found"


def test_align_overwrites_nothing_of_the_users(faces, tmp_path, monkeypatch):
    monkeypatch.setitem(DETECTORS, "mediapipe", lambda _: [Eyes(10 + 16j, 20 + 16j)])
    photo = faces.parent / "drawn_30_00.png"
    assert "overwrite photos" in refusal("align", photo, "--out", faces.parent)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/faces.csv").write_text("image,age\n")
    assert "did not write" in refusal("align", photo, "--out", "mine")
    for _ in range(2):
        cli("align", photo, photo, "--out", "out", "--sheet", "--no-cache")
    names = {"drawn_30_00.png", "drawn_30_00.2.png", "faces.csv", "sheet.jpg"}
    assert {path.name for path in Path("out").iterdir()} == names


def test_no_crop_takes_the_name_of_another(monkeypatch):
    monkeypatch.setitem(DETECTORS, "mediapipe", lambda _: [Eyes(10 + 16j, 20 + 16j), Eyes(40 + 16j, 50 + 16j)])
    Path("in").mkdir()
    for shade, name in enumerate(("a.bmp", "a.png", "a.2.png", "a.face2.png"), 1):
        cv2.imwrite(f"in/{name}", np.full((64, 64, 3), shade, np.uint8))
    cli("align", "in", "--out", "out", "--no-cache")
    table = rows(Path("out/faces.csv"))
    assert len({row["crop"] for row in table}) == 8
    assert all(cv2.imread(f"out/{row['crop']}").max() == cv2.imread(row["image"]).max() for row in table)
