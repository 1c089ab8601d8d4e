"""Face detectors. Each is a function from a photo's pixels to the eyes of its faces."""

from collections.abc import Callable
from typing import Literal

from agefaces.detectors import haar, mediapipe
from agefaces.framing import Eyes
from agefaces.images import Pixels

DetectorName = Literal["mediapipe", "haar"]
Detector = Callable[[Pixels], list[Eyes]]

DETECTORS: dict[DetectorName, Detector] = {"mediapipe": mediapipe.find_faces, "haar": haar.find_faces}
