"""UTKFace. A few of its names lack the sex or the race."""

import re
from pathlib import Path

from agefaces.framing import Framing
from agefaces.readers.source import Source, file_name
from agefaces.records import DataSet, Record, completed_years

LAYOUT = "utkface"
ACCEPTS = "UTKFace: names such as 25_0_1_20170116174525125.jpg"
TERMS = "UTKFace (Zhang, Song and Qi, CVPR 2017): non-commercial research only"
NAME = re.compile(r"(\d{1,3})_(\d?)_(?:(\d?)_)?\d{15}")
SEXES = {"0": "male", "1": "female"}
RACES = {"0": "white", "1": "black", "2": "asian", "3": "indian", "4": "other"}
FRAMING = Framing(eye_y=0.299, eye_distance=0.399)  # the median in 1,000 of its crops


def read(source: Source) -> DataSet | None:
    return source.by_names(LAYOUT, TERMS, from_name)


def from_name(root: Path, name: str) -> Record | None:
    if not (match := NAME.match(file_name(name))):
        return None
    age, sex, race = match.groups()
    if race is None:  # one field is missing, and nothing says which
        sex = race = ""
    return Record(name, root, completed_years(int(age)), sex=SEXES.get(sex, ""), race=RACES.get(race, ""))


def is_crop(name: str, size: tuple[int, int]) -> bool:
    """Its uncropped photos have the same names, without `.chip`; some copies of the crops drop that too."""
    return bool(NAME.match(name)) and (size == (200, 200) or (".chip." in name and size[0] == size[1]))
