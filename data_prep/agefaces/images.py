"""Finding and decoding image files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

Pixels = NDArray[np.uint8]

OK = "ok"
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})
# Named, because some of Pillow's other decoders start outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
MAX_PIXELS = 80_000_000
MIN_SIDE = 16
MAX_CROP_ASPECT = 1.05


class UnreadableImageError(Exception):
    """The message is a short reason, the same for all files with that fault."""


def find_images(folder: Path) -> list[Path]:
    """Image files at any depth, in a fixed order, without hidden ones such as macOS's ._ twins."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    )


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
        if path.stat().st_size == 0:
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
        raise UnreadableImageError("not an image") from None
    except Image.DecompressionBombError:
        raise UnreadableImageError("too many pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise UnreadableImageError("damaged image") from None


def resize_face(face: Pixels, size: int) -> Pixels:
    """An aligned face as size x size. Training and prediction both come through here."""
    method = cv2.INTER_AREA if min(face.shape[:2]) >= size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(face, (size, size), interpolation=method))


def read_face(path: Path, size: int, aligned: bool) -> Pixels | str:
    """The face crop in a file, or the reason why there is none.

    Faces are not looked for, so an image that is far from square is refused unless `aligned` vouches for it.
    """
    try:
        image = read_image(path)
    except UnreadableImageError as reason:
        return str(reason)
    if not aligned and max(image.shape[:2]) > MAX_CROP_ASPECT * min(image.shape[:2]):
        return "not a square face crop (see --aligned)"
    return resize_face(image, size)
