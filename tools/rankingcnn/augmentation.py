"""Random changes to training images, beyond the crops and mirrors of Caffe's Data layer."""

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from agefaces.images import Pixels
from agefaces.records import MAX_AGE
from rankingcnn.formats.databases import Planes

GREY = np.array([0.114, 0.587, 0.299])  # of blue, green and red
MID_GREY = 128
DETAIL_PIXELS, DETAIL_GAIN = (0.6, 1.6), (-1, 1.5)  # a gain of -1 takes all the detail away
LEAST_CONTRAST, TINT_LEVELS = 0.55, 20
GRAIN_PIXELS, GRAIN_LEVELS = (0.2, 0.9), 7
LOG_GAMMA, LOG_SHADOW, LOG_CONTRAST = 0.45, 0.25, (-0.1, 0.5)
COARSE_SCALE, JPEG_QUALITY = (0.35, 1), (35, 96)
LATER_KEYS = ("worn_share", "relit_share", "coarse_share", "even_until")


class Augmentation(BaseModel):
    # A default of 0 must be the 0.0 that a saved run gives back, or fingerprints would differ.
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    degrees: float = Field(default=0, ge=0, le=180)
    zoom: float = Field(default=0, ge=0, lt=1)
    shift: float = Field(default=0, ge=0, lt=1)  # as a share of the side
    colour: float = Field(default=0, ge=0, lt=1)  # brightness, contrast and saturation
    grey_share: float = Field(default=0, ge=0, le=1)  # of the images, since old photos have no colour
    worn_share: float = Field(default=0, ge=0, le=1)  # of the images, which get the marks of another camera or a print
    relit_share: float = Field(default=0, ge=0, le=1)  # which get shadows and another tone curve
    coarse_share: float = Field(default=0, ge=0, le=1)  # which are shrunk, saved as JPEG and enlarged
    even_until: int = Field(default=0, ge=0, le=MAX_AGE)  # the ages up to this one are drawn equally often

    @property
    def identity(self) -> dict[str, float]:
        """For fingerprints. A stored run may lack the later keys, and must keep its fingerprint."""
        return self.model_dump(exclude={key for key in LATER_KEYS if not getattr(self, key)})

    def apply(self, image: Planes, rng: np.random.Generator) -> Planes:
        side = image.shape[-1]
        turn, zoom, right, down, brightness, contrast, saturation = rng.uniform(-1, 1, 7)
        centre = (side - 1) / 2
        pose = np.array(cv2.getRotationMatrix2D((centre, centre), turn * self.degrees, 1 + zoom * self.zoom))
        pose[:, 2] += np.array([right, down]) * self.shift * side
        posed = cv2.warpAffine(cv2.merge(list(image)), pose, (side, side), borderMode=cv2.BORDER_REFLECT)
        colourful = 0 if rng.random() < self.grey_share else 1 + saturation * self.colour
        gain = 1 + contrast * self.colour
        mixing = gain * (colourful * np.eye(3) + (1 - colourful) * GREY)
        offset = np.full((3, 1), MID_GREY * (1 - gain + brightness * self.colour))
        pixels = np.asarray(cv2.transform(posed, np.hstack([mixing, offset])), np.uint8)
        for share, change in (self.relit_share, _relit), (self.worn_share, _worn), (self.coarse_share, _coarse):
            if share and rng.random() < share:
                pixels = change(pixels, rng)
        return pixels.transpose(2, 0, 1)


def _relit(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    curve = 255 * np.linspace(0, 1, 256, dtype=np.float32) ** np.float32(np.exp(rng.uniform(-LOG_GAMMA, LOG_GAMMA)))
    patches = np.exp(rng.normal(0, LOG_SHADOW * rng.random(), (3, 3)))
    light = cv2.resize(patches.astype(np.float32), pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    lit = curve[pixels] * light[..., None]
    level = lit.mean()
    return _as_pixels((lit - level) * np.float32(np.exp(rng.uniform(*LOG_CONTRAST))) + level)


def _worn(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Blurred or sharpened, faded, tinted and grainy. A net that has seen only clean photos reads these as age."""
    image = pixels.astype(np.float32)
    detail = image - cv2.GaussianBlur(image, (0, 0), rng.uniform(*DETAIL_PIXELS))
    image += rng.uniform(*DETAIL_GAIN) * detail
    level, tint = image.mean(), rng.normal(0, TINT_LEVELS, 3) * rng.random()
    faded = (image - level) * rng.uniform(LEAST_CONTRAST, 1) + level + tint
    noise = rng.standard_normal((*image.shape[:2], 1), np.float32)
    noise_in_colour = rng.uniform(0, 0.5) * rng.standard_normal(image.shape)
    grain = cv2.GaussianBlur(noise + noise_in_colour, (0, 0), rng.uniform(*GRAIN_PIXELS))
    return _as_pixels(faded + grain * (rng.uniform(0, GRAIN_LEVELS) / grain.std()))


def _coarse(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    scale = rng.uniform(*COARSE_SCALE)
    small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _, saved = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*JPEG_QUALITY))])
    return np.asarray(cv2.resize(np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR)), pixels.shape[1::-1]), np.uint8)


def _as_pixels(levels: NDArray[np.floating]) -> Pixels:
    return np.asarray(levels.clip(0, 255).round(), np.uint8)
