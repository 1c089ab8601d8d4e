"""Finding and decoding image files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

Pixels = NDArray[np.uint8]

OK = "ok"
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".heic", ".heif")
# Pillow reads the header alone, so that a huge image is refused before OpenCV decodes it.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF")
MAX_PIXELS = 80_000_000
MAX_BYTES = 8 * MAX_PIXELS
MIN_SIDE = 16
MODES = {  # by reduction, in colour and in grey
    1: (cv2.IMREAD_COLOR, cv2.IMREAD_GRAYSCALE),
    2: (cv2.IMREAD_REDUCED_COLOR_2, cv2.IMREAD_REDUCED_GRAYSCALE_2),
    4: (cv2.IMREAD_REDUCED_COLOR_4, cv2.IMREAD_REDUCED_GRAYSCALE_4),
    8: (cv2.IMREAD_REDUCED_COLOR_8, cv2.IMREAD_REDUCED_GRAYSCALE_8),
}


class View(NamedTuple):
    pixels: Pixels  # upright; (height, width, 3) in BGR order, or (height, width) in grey
    reduction: float  # how many of the photo's pixels one of these spans


class UnreadableImageError(Exception):
    """The message is a short reason, the same for all files with that fault."""


def image_names(folder: Path) -> list[str]:
    """Image files at any depth, as paths from `folder`, without hidden ones such as macOS's ._ twins."""
    names, visited = [], set()
    for place, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(place).resolve()) in visited:  # a link back up, or a second way in
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        prefix = "".join(f"{part}/" for part in Path(place).relative_to(folder).parts)
        names += [prefix + name for name in files if name.lower().endswith(SUFFIXES) and name[0] != "."]
    return sorted(names)


def find_images(folder: Path) -> list[Path]:
    return [folder / name for name in image_names(folder)]


class Photo:
    """A file whose header was checked. It is decoded when needed, and no larger than needed."""

    def __init__(self, path: Path) -> None:
        with _reasons(path):
            if not (length := path.stat().st_size):  # a pipe or a device too, which would never end
                raise UnreadableImageError("empty file")
            with Image.open(path, formats=FORMATS) as image:
                self._is_jpeg = image.format in ("JPEG", "MPO")
                self.shorter, self.longer = sorted(image.size)
        if length > MAX_BYTES:
            raise UnreadableImageError("too many pixels")
        self.checked()
        self.path = path
        self._views: dict[int, Pixels] = {}

    @classmethod
    def of_pixels(cls, pixels: Pixels, name: str) -> Photo:
        """For BGR pixels that are in memory already."""
        photo = cls.__new__(cls)
        photo.shorter, photo.longer = sorted(pixels.shape[:2])
        photo.path, photo._is_jpeg, photo._views = Path(name), False, {cv2.IMREAD_COLOR: np.ascontiguousarray(pixels)}
        return photo

    def checked(self) -> Photo:
        if self.shorter * self.longer > MAX_PIXELS:
            raise UnreadableImageError("too many pixels")
        if self.shorter < MIN_SIDE:
            raise UnreadableImageError("too few pixels")
        return self

    def view(self, scale: float = 1, grey: bool = False) -> View:
        """At `scale` or more. A JPEG decodes far more quickly at a half, a quarter or an eighth of its size."""
        reduction = max(n for n in MODES if n == 1 or (self._is_jpeg and n * scale <= 1))
        if (mode := MODES[reduction][grey]) not in self._views:
            with _reasons(self.path):
                pixels = cv2.imdecode(np.frombuffer(self.path.read_bytes(), np.uint8), mode)
            if pixels is None:
                raise UnreadableImageError("damaged image")
            self._views[mode] = np.asarray(pixels, np.uint8)
        return View(self._views[mode], reduction)


def read_image(path: Path) -> Pixels:
    return Photo(path).view().pixels


@contextmanager
def _reasons(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UnreadableImageError("missing file") from None
    except PermissionError:
        raise UnreadableImageError("no permission to read") from None
    except UnidentifiedImageError:
        is_heif = path.suffix.lower() in (".heic", ".heif")
        raise UnreadableImageError("HEIC is not read; save it as JPEG" if is_heif else "not an image") from None
    except Image.DecompressionBombError:
        raise UnreadableImageError("too many pixels") from None
    except OSError, ValueError, SyntaxError, cv2.error:
        raise UnreadableImageError("damaged image") from None


def resize_face(face: Pixels, size: int) -> Pixels:
    """An aligned face as size x size."""
    method = cv2.INTER_AREA if min(face.shape[:2]) >= size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(face, (size, size), interpolation=method))


def shrink(pixels: Pixels, longest: int, enlarge: bool = False) -> View:
    """The image with that longer side."""
    reduction = max(pixels.shape[:2]) / longest
    if reduction <= 1 and not enlarge:
        return View(pixels, 1)
    size = [max(1, round(side / reduction)) for side in pixels.shape[1::-1]]
    return View(np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)), reduction)
