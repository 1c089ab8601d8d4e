"""A first, quick look at every image of a data set: can it be read, and is it a copy of another?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from agefaces.duplicates import SIDE, Numbers, copy_groups, thumbnail
from agefaces.images import OK, Photo, Pixels, UnreadableImageError
from agefaces.parallel import in_parallel
from agefaces.records import Record

DECODED_SIDE = 100  # a JPEG that is decoded at less shifts too far against its copies


@dataclass(frozen=True)
class Survey:
    statuses: list[str]  # "ok", or why the file cannot be read
    rows: Numbers  # of each image's thumbnail; choosing among the images copies none
    thumbnails: Pixels

    def __add__(self, other: Survey) -> Survey:
        rows = np.concatenate([self.rows, other.rows + len(self.thumbnails)])
        return Survey(self.statuses + other.statuses, rows, np.concatenate([self.thumbnails, other.thumbnails]))

    def only(self, chosen: Sequence[int]) -> Survey:
        return Survey([self.statuses[index] for index in chosen], self.rows[list(chosen)], self.thumbnails)

    def copies(self) -> Numbers:
        """A number per image, shared by the copies of one photo. An unreadable file equals only itself."""
        readable = np.array([status == OK for status in self.statuses], bool)
        numbers = -1 - np.arange(len(readable))
        numbers[readable] = copy_groups(self.thumbnails, self.rows[readable])
        return numbers


def survey(records: Sequence[Record], advance: Callable[[float], None]) -> Survey:
    statuses, thumbnails = [], np.zeros((len(records), SIDE**2), np.uint8)
    for index, found in enumerate(in_parallel(_look, records, at_once=32)):
        statuses.append(found if isinstance(found, str) else OK)
        if not isinstance(found, str):
            thumbnails[index] = found
        advance(1)
    return Survey(statuses, np.arange(len(records)), thumbnails)


def _look(record: Record) -> Pixels | str:
    try:
        photo = Photo(record.path)
        return thumbnail(photo.view(DECODED_SIDE / photo.shorter, grey=True).pixels)
    except UnreadableImageError as reason:
        return str(reason)
