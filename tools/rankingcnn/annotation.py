"""Copies of photos with a box and an age drawn on each face."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from agefaces.images import Pixels, read_image
from agefaces.parallel import in_parallel
from rankingcnn.errors import InputError
from rankingcnn.predictor import Prediction
from rankingcnn.stems import Stems

MARKER_FILE = ".annotated"
SMALLEST_SIDE = 400  # so that the words fit on a crop
YELLOW, BLACK = (66, 228, 240), (0, 0, 0)


def claim_folder(out: Path, sources: Sequence[Path]) -> None:
    """Before any work, since copies must never replace photos, nor be taken for them next time."""
    for source in sources:
        if source.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{out} and {source} lie in one another. Give --annotate a folder apart from the photos.")
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / MARKER_FILE).exists()):
        raise InputError(f"{out} holds files that --annotate did not write. Give a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER_FILE).touch()


def annotate(predictions: Sequence[Prediction], out: Path) -> None:
    answered = (row for row in predictions if row.age is not None)
    stems, by_photo = Stems(), itertools.groupby(answered, lambda row: Path(row.image))
    photos = [(image, list(rows), out / f"{stems.take(image.stem)}.jpg") for image, rows in by_photo]

    def write(photo: tuple[Path, list[Prediction], Path]) -> None:
        photo[2].write_bytes(cv2.imencode(".jpg", _drawn_on(read_image(photo[0]), photo[1]))[1].tobytes())

    for _ in in_parallel(write, photos, at_once=1):
        pass


def caption(row: Prediction) -> str:
    words = f"{row.age:.0f} {row.bound.replace('_', ' ')}" if row.bound else f"{row.age:.0f}"
    return words if row.bound or row.age_low is None else f"{words} ({row.age_low:.0f}-{row.age_high:.0f})"


def _drawn_on(photo: Pixels, rows: Sequence[Prediction]) -> Pixels:
    zoom = max(1, SMALLEST_SIDE / max(photo.shape[:2]))
    canvas = np.asarray(cv2.resize(photo, None, fx=zoom, fy=zoom), np.uint8)
    extent = np.array(canvas.shape[1::-1])
    for row in rows:
        start, end = np.zeros(2, int), extent - 1
        if row.left_eye_x is not None:
            left, right = zoom * np.array([[row.left_eye_x, row.left_eye_y], [row.right_eye_x, row.right_eye_y]], float)
            middle, eyes = (left + right) / 2, np.linalg.norm(right - left)
            start, end = ((middle + eyes * np.array(to)).clip(0, end).astype(int) for to in ((-1.2, -1.1), (1.2, 1.8)))
        size = max(0.5, (end[0] - start[0]) / 300)
        line, font = max(1, round(1.5 * size)), cv2.FONT_HERSHEY_SIMPLEX
        (wide, high), below = cv2.getTextSize(caption(row), font, size, line)
        x, y = int(max(0, min(start[0], extent[0] - wide - 4))), int(max(start[1], high + below + 4))
        cv2.rectangle(canvas, start.tolist(), end.tolist(), YELLOW, line + 1)
        cv2.rectangle(canvas, (x, y - high - below - 4), (x + wide + 4, y), YELLOW, cv2.FILLED)
        cv2.putText(canvas, caption(row), (x + 2, y - below), font, size, BLACK, line, cv2.LINE_AA)
    return canvas
