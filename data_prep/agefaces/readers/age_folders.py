"""A folder for each age or range of ages, perhaps inside train, val and test."""

import re
from dataclasses import replace
from pathlib import Path

from agefaces.readers.source import Source
from agefaces.records import NO_TERMS, SPLITS, DataSet, Record, completed_years

ACCEPTS = "a folder per age: 25/photo.jpg, age_25/photo.jpg, 20-29/photo.jpg or train/25/photo.jpg"
FOLDER = re.compile(r"(?:age[ _-]?)?(\d{1,3})(?: ?[-_] ?(\d{1,3}))?(?:[ _-]?years?)?", re.IGNORECASE)


def read(source: Source) -> DataSet | None:
    data = source.by_names("age folders", NO_TERMS, from_name)
    folders = {record.name.split("/")[-2] for record in data.records} if data else set()
    return data and replace(data, grouped=any(match[2] for match in map(FOLDER.fullmatch, folders) if match))


def from_name(root: Path, name: str) -> Record | None:
    *above, folder, _ = ["", *name.split("/")]
    if not (match := FOLDER.fullmatch(folder)):
        return None
    split = SPLITS.get(above[-1].lower(), "")
    return Record(name, root, completed_years((int(match[1]) + int(match[2] or match[1])) / 2), split)
