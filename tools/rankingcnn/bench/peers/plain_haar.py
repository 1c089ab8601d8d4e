"""Faces and eyes as OpenCV's cascade tutorial finds them. It cuts and writes no crop."""

from collections.abc import Sequence
from typing import Any

import cv2

from agefaces.detectors.haar import load_cascade


def find_eyes(photos: Sequence[str]) -> list[Any]:
    faces, eyes, found = load_cascade("frontalface_default"), load_cascade("eye"), []
    for photo in photos:
        if (grey := cv2.imread(photo, cv2.IMREAD_GRAYSCALE)) is not None:
            boxes = faces.detectMultiScale(grey, 1.1, 5)
            found += [eyes.detectMultiScale(grey[y : y + h, x : x + w]) for x, y, w, h in boxes]
    return found
