"""Finding the eyes in a photo, and remembering them by the photo's content."""

import hashlib
import json
import sqlite3
import threading
from typing import Any

from agefaces.cache import cache_folder
from agefaces.detectors import DETECTORS, DetectorName
from agefaces.errors import RunError
from agefaces.framing import Eyes
from agefaces.images import Photo, View

SEARCH_SIDE = 1000  # a JPEG is decoded at no less than this on its longer side
CACHE_FILE = "eyes-1.sqlite"  # a change to a detector takes a new number


def search_view(photo: Photo) -> View:
    return photo.view(SEARCH_SIDE / photo.longer)


def detect(photo: Photo, detector: DetectorName) -> list[Eyes]:
    """From left to right."""
    pixels, reduction = search_view(photo)
    faces = (
        # Rounded, so that a remembered face gives the very same crop.
        [complex(round(eye.real, 2), round(eye.imag, 2)) for eye in (eye * reduction for eye in eyes)]
        for eyes in DETECTORS[detector](pixels)
    )
    return sorted((Eyes(*eyes) for eyes in faces), key=lambda eyes: eyes.middle.real)


class Detections:
    """The cache holds a digest of each file and the places of its eyes: no name, and no pixel."""

    def __init__(self) -> None:
        self._path, self._lock = cache_folder() / CACHE_FILE, threading.Lock()
        self._database: sqlite3.Connection | None = None

    def detect(self, photo: Photo, detector: DetectorName) -> list[Eyes]:
        with photo.path.open("rb") as file:
            key = f"{detector} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        if known := self._execute("SELECT eyes FROM photos WHERE key = ?", key):
            return [Eyes(*map(complex, eyes)) for eyes in json.loads(known[0])]
        faces = detect(photo, detector)
        self._execute("INSERT OR IGNORE INTO photos VALUES (?, ?)", key, json.dumps(faces, default=str))
        return faces

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()

    def _execute(self, statement: str, *values: str) -> Any:
        try:
            with self._lock:
                if self._database is None:
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    self._database = sqlite3.connect(self._path, 60, isolation_level=None, check_same_thread=False)
                    self._database.execute("PRAGMA synchronous = OFF")
                    self._database.execute("CREATE TABLE IF NOT EXISTS photos (key PRIMARY KEY, eyes) WITHOUT ROWID")
                return self._database.execute(statement, values).fetchone()
        except (sqlite3.Error, OSError) as error:
            raise RunError(f"The cache {self._path} cannot be used ({error}). It is safe to delete.") from None
