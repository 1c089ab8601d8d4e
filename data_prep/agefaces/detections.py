"""Finding the eyes in a photo, and remembering them by the photo's content."""

import hashlib

from agefaces.cache import Memory
from agefaces.detectors import DETECTORS, DetectorName
from agefaces.framing import Eyes
from agefaces.images import Photo, View

SEARCH_SIDE = 1000  # a JPEG is decoded at no less than this on its longer side
CACHE_FILE = "eyes-1.sqlite"  # a change that makes earlier answers wrong takes a new number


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


class Detections(Memory):
    """The cache holds a digest of each file and the places of its eyes: no name, and no pixel."""

    def __init__(self) -> None:
        super().__init__(CACHE_FILE)

    def detect(self, photo: Photo, detector: DetectorName) -> list[Eyes]:
        with photo.path.open("rb") as file:
            key = f"{detector} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        return [Eyes(*map(complex, eyes)) for eyes in self.recall(key, lambda: detect(photo, detector))]
