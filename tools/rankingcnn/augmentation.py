"""Random changes to training images, beyond the crops and mirrors of Caffe's Data layer."""

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from agefaces.images import Pixels
from rankingcnn.formats.databases import Planes

GREY = np.array([0.114, 0.587, 0.299])  # of blue, green and red
MID_GREY = 128
DETAIL_PIXELS, DETAIL_GAIN = (0.6, 1.6), (-1, 1.5)  # a gain of -1 takes all the detail away
LEAST_CONTRAST, TINT_LEVELS = 0.55, 20
GRAIN_PIXELS, GRAIN_LEVELS = (0.2, 0.9), 7


class Augmentation(BaseModel):
    # A default of 0 must be the 0.0 that a saved run gives back, or fingerprints would differ.
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    degrees: float = Field(default=0, ge=0, le=180)
    zoom: float = Field(default=0, ge=0, lt=1)
    shift: float = Field(default=0, ge=0, lt=1)  # as a share of the side
    colour: float = Field(default=0, ge=0, lt=1)  # brightness, contrast and saturation
    grey_share: float = Field(default=0, ge=0, le=1)  # of the images, since old photos have no colour
    worn_share: float = Field(default=0, ge=0, le=1)  # of the images, which get the marks of another camera or a print

    @property
    def identity(self) -> dict[str, float]:
        """For fingerprints. Runs from before 0.4.0 have no worn_share."""
        return self.model_dump(exclude=set() if self.worn_share else {"worn_share"})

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
        coloured = np.asarray(cv2.transform(posed, np.hstack([mixing, offset])), np.uint8)
        is_worn = self.worn_share and rng.random() < self.worn_share
        return (_worn(coloured, rng) if is_worn else coloured).transpose(2, 0, 1)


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
    return np.asarray((faded + grain * (rng.uniform(0, GRAIN_LEVELS) / grain.std())).clip(0, 255).round(), np.uint8)
