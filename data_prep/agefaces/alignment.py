"""From a file to face crops in one framing. Training and prediction both come through here."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from agefaces import drawn
from agefaces.detections import Detections, detect, search_view
from agefaces.detectors import DetectorName
from agefaces.framing import WHOLE_HEAD, Eyes, Framing, cut_face
from agefaces.images import Photo, Pixels, UnreadableImageError, resize_face
from agefaces.parallel import in_parallel
from agefaces.readers import utkface
from agefaces.records import Record

NO_FACE, SEVERAL_FACES = "no face found", "several faces"
CROPS_ONLY = "the model takes only crops like its training images (see --aligned)"
SAMPLE = 100
FACE_REACH = 1.5  # eye distances from the middle of the eyes, within which a point is on that face


class Crop(NamedTuple):
    pixels: Pixels
    eyes: Eyes | None  # None where the file was a crop already


def known_framing(photo: Photo) -> Framing | None:
    """That of a file which shows by its name and size that it is a crop."""
    if utkface.is_crop(photo.path.name, (photo.shorter, photo.longer)):
        return utkface.FRAMING
    return drawn.FRAMING if drawn.NAME.fullmatch(photo.path.name) else None


@dataclass(frozen=True)
class Aligner:
    size: int
    framing: Framing | None  # None where it is unknown, so that only crops will do
    detector: DetectorName
    aligned: bool = False  # the user says that every file is a crop in this framing
    knows_crops: bool = True  # if not, eyes are looked for even in a data set's crops
    detect: Callable[[Photo, DetectorName], list[Eyes]] = detect

    @contextmanager
    def remembering(self) -> Iterator[Aligner]:
        """This aligner, with the eyes that it finds kept in the user's cache."""
        with closing(Detections()) as detections:
            yield replace(self, detect=detections.detect)

    def faces(self, path: Path | Photo) -> list[Crop] | str:
        """Every face in the file, or the reason why there is none."""
        return self._crops(path, lambda photo, faces: faces)

    def labelled_face(self, path: Path, point: complex | None, centred: bool) -> Pixels | str:
        """The one face that a label belongs to: the only one, or the one that the data set points at."""

        def choose(photo: Photo, faces: list[Eyes]) -> list[Eyes]:
            aim = _extent(photo) / 2 if centred else point
            if aim is None:
                return faces
            nearest = min(faces, key=lambda eyes: abs(eyes.middle - aim))
            return [nearest] if abs(nearest.middle - aim) < FACE_REACH * nearest.distance else []

        crops = self._crops(path, choose)
        return crops if isinstance(crops, str) else crops[0].pixels if len(crops) == 1 else SEVERAL_FACES

    def _crops(self, path: Path | Photo, choose: Callable[[Photo, list[Eyes]], list[Eyes]]) -> list[Crop] | str:
        try:
            photo = Photo(path) if isinstance(path, Path) else path.checked()
            own = known_framing(photo) if self.knows_crops else None
            if self.aligned or (own and own == self.framing):
                return [Crop(resize_face(photo.view().pixels, self.size), None)]
            if self.framing is None:
                return CROPS_ONLY
            if own:
                return [Crop(cut_face(photo, own.eyes(photo.longer), self.framing, self.size), None)]
            faces = self.detect(photo, self.detector)
            chosen = choose(photo, faces) if faces else []
            return [Crop(cut_face(photo, eyes, self.framing, self.size), eyes) for eyes in chosen] or NO_FACE
        except UnreadableImageError as reason:
            return str(reason)


def _extent(photo: Photo) -> complex:
    """The upright photo's width + i height."""
    pixels, reduction = search_view(photo)
    return complex(pixels.shape[1], pixels.shape[0]) * reduction


def framing_of(records: Sequence[Record], detector: DetectorName, aligned: bool) -> Framing | None:
    """The framing for a data set: its own where it comes cropped, and None where no face shows what that is."""
    photos = []
    for record in records[:: max(1, len(records) // SAMPLE)]:
        with suppress(UnreadableImageError):
            photos.append(Photo(record.path))
    ((commonest, _),) = Counter(map(known_framing, photos)).most_common(1) or [(None, 0)]
    if commonest or not aligned:
        return commonest or WHOLE_HEAD

    def measure(photo: Photo) -> tuple[float, float] | None:
        with suppress(UnreadableImageError):
            photo = Photo(photo.path)  # a new one, so that its pixels are freed
            if faces := detect(photo, detector):
                eyes = max(faces, key=lambda eyes: eyes.distance)
                return eyes.middle.imag / _extent(photo).imag, eyes.distance / _extent(photo).real
        return None

    found = list(filter(None, in_parallel(measure, photos)))
    if 2 * len(found) <= len(photos):
        return None
    return Framing(*(round(statistics.median(values), 3) for values in zip(*found, strict=True)))
