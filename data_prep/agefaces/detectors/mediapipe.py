"""MediaPipe's BlazeFace proposes faces, and its face mesh confirms each and places the eyes."""

import math
import threading
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from agefaces.detectors.mediapipe_weights import FINDER, MESH, model_path
from agefaces.framing import Eyes, direction, sample
from agefaces.images import Pixels, shrink

FINDER_SIDE, MESH_SIDE = 128, 192
MESH_MARGIN = 1.5  # the mesh was trained on squares of this many face boxes
SIDE_STEP = 64  # OpenCV sets a net up again for each new size of input, so there are few
EYE_OUTLINES = ([33, 160, 159, 158, 133, 153, 145, 144], [362, 385, 386, 387, 263, 373, 374, 380])
HALVINGS = 3
SMALLEST_FACE = 0.15  # of a window, for BlazeFace to see it
LARGEST_FACE = 0.55
SMALLEST_BESIDE_LARGEST = 1 / 6  # a smaller face is background, and is not searched for
LEAST_EYE_PIXELS = 8


class Face(NamedTuple):
    centre: complex
    side: float
    eyes: Eyes


def find_faces(pixels: Pixels) -> list[Eyes]:
    """BlazeFace sees only large faces, so it looks through ever smaller windows."""
    longest, faces = max(pixels.shape[:2]), list[Face]()

    def look(window: float) -> None:
        for proposal in _proposals(pixels, window):
            # A wider window has seen any large face whole, so here it is a piece of one, such as a forehead.
            if window < longest and proposal.side > LARGEST_FACE * window:
                continue
            if _is_new(proposal, faces) and (face := _confirm(pixels, proposal)) and _is_new(face, faces):
                faces.append(face)

    look(longest)
    if not faces:
        look(1.6 * longest)  # a tight crop lacks the surroundings that it expects
    for window in (longest / 2**halving for halving in range(HALVINGS)):
        largest = max((face.side for face in faces), default=0)
        if window / 2 < FINDER_SIDE or SMALLEST_FACE * window < SMALLEST_BESIDE_LARGEST * largest:
            break
        look(window / 2)
    return [face.eyes for face in faces]


def _is_new(face: Face, known: list[Face]) -> bool:
    return all(abs(face.centre - other.centre) > max(face.side, other.side) / 2 for other in known)


def _proposals(pixels: Pixels, window: float) -> Iterator[Face]:
    """Of the faces that suit a window of that size, the surest first. The net is all convolutions, so one pass
    over the whole photo does the work of sliding the window."""
    small, reduction = shrink(pixels, round(FINDER_SIDE * max(pixels.shape[:2]) / window), enlarge=True)
    height, width = (max(FINDER_SIDE, SIDE_STEP * math.ceil(side / SIDE_STEP)) for side in small.shape[:2])
    corner = complex((small.shape[1] - width) // 2, (small.shape[0] - height) // 2)
    padded = sample(small, corner, 1, max(height, width))[:height, :width]
    boxes, logits = _run(FINDER, padded, 127.5, "regressors", "classificators")
    found: list[tuple[float, Face]] = []
    for row in np.flatnonzero(logits > 0):
        centre, size, left, right = boxes.reshape(len(logits), -1)[row].view(np.complex64)[:4].tolist()
        anchor = corner + _anchors(height, width)[row]
        centre, left, right = ((anchor + point) * reduction for point in (centre, left, right))
        found.append((-logits[row], Face(centre, size.real * reduction, Eyes(left, right))))
    distinct: list[Face] = []
    for _, face in sorted(found, key=lambda pair: pair[0]):
        if _is_new(face, distinct):
            distinct.append(face)
            yield face


@cache
def _anchors(height: int, width: int) -> np.ndarray:
    """The point that each of BlazeFace's outputs is measured from."""
    grids = []
    for stride, per_cell in ((8, 2), (16, 6)):
        y, x = np.indices((height // stride, width // stride)) + 0.5
        grids.append(np.repeat((x + 1j * y) * stride, per_cell))
    return np.concatenate(grids)


def _confirm(pixels: Pixels, face: Face) -> Face | None:
    """The mesh runs twice: the second time it sees the face upright and centred by its own first answer."""
    for _ in range(2):
        step = direction(face.eyes) * MESH_MARGIN * face.side / MESH_SIDE
        corner, fine = face.centre - step * (1 + 1j) * MESH_SIDE / 2, max(1, round(abs(step)))
        square = shrink(sample(pixels, corner, step / fine, fine * MESH_SIDE), MESH_SIDE)[0]
        mesh, logit = _run(MESH, square, 0, "conv2d_21", "conv2d_31")
        if logit[0] < 0:
            return None
        points = mesh[0::3] + 1j * mesh[1::3]
        low, high = (complex(end(points.real), end(points.imag)) for end in (np.min, np.max))
        eyes = Eyes(*(corner + step * complex(points[outline].mean()) for outline in EYE_OUTLINES))
        face = Face(corner + step * (low + high) / 2, abs(step) * max((high - low).real, (high - low).imag), eyes)
    return face if face.eyes.distance >= LEAST_EYE_PIXELS else None


def _run(model: str, image: Pixels, zero: float, *outputs: str) -> list[np.ndarray]:
    """Both nets take RGB, scaled so that `zero` becomes 0 and 255 becomes 1."""
    net = _net(model, threading.get_ident(), min(max(image.shape), 4 * FINDER_SIDE))
    net.setInput(cv2.dnn.blobFromImage(image, 1 / (255 - zero), mean=(zero,) * 3, swapRB=True))
    return [output.ravel() for output in net.forward(outputs)]


@lru_cache(maxsize=128)
def _net(model: str, thread: int, side: int) -> Any:
    """One for each thread, and for each of the usual sizes."""
    return cv2.dnn.readNetFromTFLite(np.fromfile(model_path(model), np.uint8))
