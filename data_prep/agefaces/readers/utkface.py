"""UTKFace: <age>_<sex>_<race>_<timestamp>.jpg, where a few names lack the sex or the race."""

import re
from pathlib import Path

from agefaces.images import find_images
from agefaces.records import DataSet, Record, completed_years

ACCEPTS = "a UTKFace folder"
TERMS = "UTKFace (Zhang, Song and Qi, CVPR 2017): non-commercial research only"
NAME = re.compile(r"(\d{1,3})_(\d?)_(?:(\d?)_)?\d{15,17}(?!\d)")
SEXES = {"0": "male", "1": "female"}
RACES = {"0": "white", "1": "black", "2": "asian", "3": "indian", "4": "other"}


def read(source: Path) -> DataSet | None:
    records, strays = [], []
    for path in find_images(source):
        name = path.relative_to(source).as_posix()
        if match := NAME.match(path.name):
            age, sex, race = match.groups()
            if race is None:  # one field is missing, and nothing says which
                sex = race = ""
            label = completed_years(int(age))
            records.append(Record(name, path, label, sex=SEXES.get(sex, ""), race=RACES.get(race, "")))
        else:
            strays.append(name)
    if not records:
        return None
    return DataSet("utkface", TERMS, records, {"not a UTKFace name": strays} if strays else {})
