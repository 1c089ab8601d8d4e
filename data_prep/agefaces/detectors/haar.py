"""The paper's detector: a Haar cascade for the face, and more for its eyes."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from agefaces.framing import Eyes
from agefaces.images import Pixels, shrink

SEARCH_SIDE = 640
SMALLEST_FACE = 0.08  # of the photo's shorter side
FACE_SIDE = 160
EYE_CASCADES = ("eye", "lefteye_2splits", "eye_tree_eyeglasses")
LEFT_EYE = 0.31 + 0.39j  # where the face cascade's box usually has it
EYE_REACH = 0.15  # how far from there an eye may be


def load_cascade(name: str) -> Any:
    return _cascade(name, threading.get_ident())


@lru_cache(maxsize=128)
def _cascade(name: str, thread: int) -> Any:
    """One for each thread, since a cascade keeps the image that it works on."""
    opencv: Any = cv2  # the stubs of some versions lack these two
    return opencv.CascadeClassifier(str(Path(opencv.data.haarcascades, f"haarcascade_{name}.xml")))


def find_faces(pixels: Pixels) -> list[Eyes]:
    grey = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), np.uint8)
    small, reduction = shrink(grey, SEARCH_SIDE)
    least = round(SMALLEST_FACE * min(small.shape))
    boxes = load_cascade("frontalface_default").detectMultiScale(small, 1.15, 4, minSize=(least, least))
    faces = []
    for x, y, side, _ in np.round(np.reshape(boxes, (-1, 4)) * reduction).astype(int).tolist():
        face = cv2.resize(grey[y : y + side, x : x + side], (FACE_SIDE, FACE_SIDE), interpolation=cv2.INTER_AREA)
        if eyes := _eyes(np.asarray(face)):
            faces.append(Eyes(*(complex(x, y) + eye * side for eye in eyes)))
    return faces


def _eyes(face: Pixels) -> Eyes | None:
    """As shares of the box. A box without any eye is no face, and one eye places the other."""
    left, mirrored = _left_eye(face), _left_eye(np.ascontiguousarray(face[:, ::-1]))
    if not (either := left or mirrored):
        return None
    return Eyes(left or either, 1 - (mirrored or either).conjugate())


def _left_eye(face: Pixels) -> complex | None:
    quarter = face[: FACE_SIDE * 6 // 10, : FACE_SIDE * 55 // 100]
    for name in EYE_CASCADES:
        boxes = np.reshape(load_cascade(name).detectMultiScale(quarter, 1.1, 3), (-1, 4)).tolist()
        centres = [complex(x + w / 2, y + h / 2) / FACE_SIDE for x, y, w, h in boxes]
        if near := [centre for centre in centres if abs(centre - LEFT_EYE) < EYE_REACH]:
            return min(near, key=lambda centre: abs(centre - LEFT_EYE))
    return None
