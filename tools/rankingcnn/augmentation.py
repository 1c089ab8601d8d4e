"""Random changes to training images, beyond the crops and mirrors of Caffe's Data layer."""

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rankingcnn.formats.databases import Planes

GREY = np.array([0.114, 0.587, 0.299])  # of blue, green and red
MID_GREY = 128


class Augmentation(BaseModel):
    # A default of 0 must be the 0.0 that a saved run gives back, or fingerprints would differ.
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    degrees: float = Field(default=0, ge=0, le=180)
    zoom: float = Field(default=0, ge=0, lt=1)
    shift: float = Field(default=0, ge=0, lt=1)  # as a share of the side
    colour: float = Field(default=0, ge=0, lt=1)  # brightness, contrast and saturation
    grey_share: float = Field(default=0, ge=0, le=1)  # of the images, since old photos have no colour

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
        return np.asarray(cv2.transform(posed, np.hstack([mixing, offset])), np.uint8).transpose(2, 0, 1)
