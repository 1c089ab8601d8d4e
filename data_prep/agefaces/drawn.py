"""Cartoon faces whose looks change with age. They prove that the pipeline works, never its accuracy."""

import re
from pathlib import Path

import cv2
import numpy as np

from agefaces.framing import Framing
from agefaces.images import Pixels, resize_face

YOUNGEST, OLDEST = 16, 66
CANVAS = 128
TABLE = "faces.csv"
NAME = re.compile(r"drawn_\d+_\d+\.\w+")
FRAMING = Framing(eye_y=0.52, eye_distance=0.266)
TERMS = "faces drawn by rankingcnn; they show nobody"


def draw_face(age: int, rng: np.random.Generator, size: int = 64, ages: tuple[int, int] = (YOUNGEST, OLDEST)) -> Pixels:
    """Hair greys and recedes, eyes narrow, and lines deepen. All else is nuisance."""

    def ageing() -> float:  # each sign runs a few years early or late, so none gives the age away
        return float(np.clip((age + rng.normal(0, 4) - ages[0] + 5) / (ages[1] - ages[0] + 10), 0, 1))

    def oval(x: float, y: float, wide: float, high: float, colour: np.ndarray, line: int = -1) -> None:
        centre, axes = (round(x), round(y)), (round(wide), round(high))
        cv2.ellipse(canvas, centre, axes, 0, 0, 360, colour.tolist(), line, cv2.LINE_AA)

    canvas = np.full((CANVAS, CANVAS, 3), rng.integers(40, 220, 3), np.uint8)
    skin = np.array([150, 180, 230]) * rng.uniform(0.55, 1.05)
    grey = ageing()
    hair = (1 - grey) * rng.uniform((10, 15, 20), (35, 50, 80)) + grey * 225
    dark, width = np.full(3, 25.0), rng.uniform(35, 42)
    oval(64, 52, width + 9, 46, hair)
    hairline = 40 - 22 * ageing()
    oval(64, (hairline + 120) / 2, width, (120 - hairline) / 2, skin)
    crease = skin * (1 - 0.6 * ageing())
    for y in (44, 50):
        oval(64, y, 20, 1, crease)
    eye_height, glasses = 7 - 4.5 * ageing(), rng.random() < 0.25
    for side in (-1, 1):
        x = 64 + side * 17
        oval(x, 66, 9, eye_height, np.full(3, 245.0))
        oval(x, 66, 3, min(3, eye_height), dark)
        oval(x, 77, 8, 1, crease)
        oval(64 + side * 19, 95, 1, 9, crease)
        if glasses:
            oval(x, 66, 13, 10, dark, line=1)
    oval(64, 84, 4, 6, skin * 0.85)
    oval(64, 102, rng.uniform(9, 14), rng.uniform(2, 5), np.array([80.0, 70.0, 170.0]))

    pose = np.asarray(cv2.getRotationMatrix2D((64, 64), rng.uniform(-8, 8), rng.uniform(0.94, 1.06)), float)
    pose[:, 2] += rng.uniform(-3, 3, 2)
    posed = cv2.warpAffine(canvas, pose, (CANVAS, CANVAS), borderMode=cv2.BORDER_REPLICATE)
    light = rng.uniform(0.88, 1.12) + rng.uniform(-0.1, 0.1) * np.linspace(-1, 1, size)[:, None]
    lit = resize_face(np.asarray(posed), size) * light + rng.normal(0, 4, (size, size, 3))
    return np.asarray(lit.clip(0, 255), np.uint8)


def draw_data_set(
    folder: Path, per_age: int = 60, seed: int = 0, size: int = 64, ages: tuple[int, int] = (YOUNGEST, OLDEST)
) -> Path:
    """Write faces of each of those ages, and return the table that lists them."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["image,age"]
    for age in range(ages[0], ages[1] + 1):
        for index in range(per_age):
            name = f"drawn_{age}_{index:02}.png"
            (folder / name).write_bytes(cv2.imencode(".png", draw_face(age, rng, size, ages))[1].tobytes())
            lines.append(f"{name},{age}")
    table = folder / TABLE
    table.write_text("\n".join(lines) + "\n")
    return table
