"""Where the eyes lie in a crop, and cutting a face so that they lie there."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from agefaces.images import Photo, Pixels, resize_face


class Eyes(NamedTuple):
    """Points are x + iy in the upright photo's pixels. Left is the viewer's left."""

    left: complex
    right: complex

    @property
    def middle(self) -> complex:
        return (self.left + self.right) / 2

    @property
    def distance(self) -> float:
        return abs(self.right - self.left)

    def columns(self) -> list[float]:
        return [round(value, 1) for eye in self for value in (eye.real, eye.imag)]


EYE_COLUMNS = ("left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y")


@dataclass(frozen=True)
class Framing:
    """The eyes' height and distance as shares of a square crop's side. They are level, and centred."""

    eye_y: float
    eye_distance: float

    def __post_init__(self) -> None:
        if not (0 < self.eye_y < 1 and 0.02 <= self.eye_distance < 1):
            raise ValueError(f"{self} does not put the eyes inside the crop")

    def eyes(self, side: int) -> Eyes:
        middle, half = complex(0.5, self.eye_y) * side - (0.5 + 0.5j), self.eye_distance * side / 2
        return Eyes(middle - half, middle + half)


WHOLE_HEAD = Framing(eye_y=0.42, eye_distance=0.30)


def cut_face(photo: Photo, eyes: Eyes, framing: Framing, size: int) -> Pixels:
    """The face as size x size, black where it leaves the photo."""
    pixels, reduction = photo.view(framing.eye_distance * size / eyes.distance)
    seen = Eyes(*((eye + 0.5 + 0.5j) / reduction - (0.5 + 0.5j) for eye in eyes))
    # A warp samples and does not average, so it cuts at the photo's own sharpness, and shrinking follows.
    side = size * max(1, math.ceil(seen.distance / (framing.eye_distance * size) - 0.1))
    wanted = framing.eyes(side)
    step = (seen.right - seen.left) / (wanted.right - wanted.left)
    return resize_face(sample(pixels, seen.left - step * wanted.left, step, side), size)


def sample(pixels: Pixels, corner: complex, step: complex, side: int) -> Pixels:
    """A square whose point z is the photo's point corner + step * z."""
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    return np.asarray(cv2.warpAffine(pixels, matrix, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP))


def direction(eyes: Eyes) -> complex:
    """The line from the left eye to the right one, at length 1."""
    return cmath.rect(1, cmath.phase(eyes.right - eyes.left))
