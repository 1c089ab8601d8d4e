"""Finding and decoding image files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

Pixels = NDArray[np.uint8]

OK = "ok"
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".heic", ".heif")
# Named, because some of Pillow's other decoders start outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF")
MAX_PIXELS = 80_000_000
MIN_SIDE = 16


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
        with open_image(path) as image:
            self._is_jpeg = image.format in ("JPEG", "MPO")
            sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            self.size = (image.height, image.width) if sideways else image.size  # upright
        self.path = path
        self._views: dict[int, Pixels] = {}

    def view(self, scale: float) -> tuple[Pixels, float]:
        """The upright pixels at `scale` or more, and how many of the photo's pixels one of them spans."""
        reduction = max(n for n in (1, 2, 4, 8) if n == 1 or (self._is_jpeg and n * scale <= 1))
        if reduction not in self._views:
            self._views[reduction] = read_image(self.path, min(self.size) // reduction if reduction > 1 else None)
        return self._views[reduction], self.size[0] / self._views[reduction].shape[1]


def read_image(path: Path, at_least: int | None = None, grey: bool = False) -> Pixels:
    """The upright photo as (height, width, 3) in BGR order, or as (height, width) in grey.

    With `at_least`, a JPEG may come at a half, a quarter or an eighth of its size, which is far quicker.
    """
    with open_image(path) as image:
        if at_least:
            image.draft("L" if grey else "RGB", (at_least, at_least))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        plain = _opaque(image)
        if grey:
            return np.asarray(plain if plain.mode == "L" else plain.convert("L"))
        colour = plain if plain.mode == "RGB" else plain.convert("RGB")
        return np.frombuffer(colour.tobytes("raw", "BGR"), np.uint8).reshape(colour.height, colour.width, 3)


def _opaque(image: Image.Image) -> Image.Image:
    """Eight bits, and white behind what is transparent."""
    if image.mode.startswith("I"):  # Pillow clips 16-bit grey at 255 instead of scaling it
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """The image with only its header read. Any failure inside the block becomes a short reason."""
    try:
        if path.stat().st_size == 0:  # a pipe or a device too, which would never end
            raise UnreadableImageError("empty file")
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImageError("too many pixels")
            if min(image.size) < MIN_SIDE:
                raise UnreadableImageError("too few pixels")
            yield image
    except FileNotFoundError:
        raise UnreadableImageError("missing file") from None
    except PermissionError:
        raise UnreadableImageError("no permission to read") from None
    except UnidentifiedImageError:
        is_heif = path.suffix.lower() in (".heic", ".heif")
        raise UnreadableImageError("HEIC is not read; save it as JPEG" if is_heif else "not an image") from None
    except Image.DecompressionBombError:
        raise UnreadableImageError("too many pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise UnreadableImageError("damaged image") from None


def resize_face(face: Pixels, size: int) -> Pixels:
    """An aligned face as size x size."""
    method = cv2.INTER_AREA if min(face.shape[:2]) >= size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(face, (size, size), interpolation=method))


def shrink(pixels: Pixels, longest: int, enlarge: bool = False) -> tuple[Pixels, float]:
    """The image with that longer side, and how many of its old pixels a new one spans."""
    reduction = max(pixels.shape[:2]) / longest
    if reduction <= 1 and not enlarge:
        return pixels, 1
    size = [max(1, round(side / reduction)) for side in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)), reduction
