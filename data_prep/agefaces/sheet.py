"""A contact sheet, on which a person can check many crops at a glance."""

import itertools
from collections.abc import Iterable

import cv2
import numpy as np

from agefaces.images import Pixels, resize_face

SHEET_FILE = "sheet.jpg"
COLUMNS, ROWS, CELL = 16, 12, 96
CAPACITY = COLUMNS * ROWS


def contact_sheet(faces: Iterable[tuple[Pixels, str]]) -> bytes:
    """A JPEG of the first faces, each with its caption."""
    cells = [_cell(*face) for face in itertools.islice(faces, CAPACITY)]
    cells += [np.full((CELL, CELL, 3), 255, np.uint8)] * (-len(cells) % COLUMNS if cells else COLUMNS)
    rows = [np.hstack(cells[start : start + COLUMNS]) for start in range(0, len(cells), COLUMNS)]
    return cv2.imencode(".jpg", np.vstack(rows))[1].tobytes()


def _cell(face: Pixels, caption: str) -> Pixels:
    cell = resize_face(np.ascontiguousarray(face), CELL).copy()
    cell[-14:, : 8 * len(caption) + 4] = 0
    cv2.putText(cell, caption, (2, CELL - 3), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255), 1, cv2.LINE_AA)
    return cell
