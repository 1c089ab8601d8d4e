"""The list files of Caffe's convert_imageset: a path, a space and a label on each line."""

import re
from pathlib import Path

from agefaces.errors import InputError
from agefaces.images import SUFFIXES
from agefaces.readers.named import origin, with_name_facts
from agefaces.readers.source import Source
from agefaces.records import SPLITS, DataSet, Record, completed_years
from agefaces.tables import read_text

ACCEPTS = "a Caffe list, with `photo.jpg 25` on each line, or a folder with train.txt, val.txt and test.txt"
LINE = re.compile(rf"([^\0]*(?:{'|'.join(map(re.escape, SUFFIXES))}))[ \t]+(-?\d+(?:\.\d*)?)", re.IGNORECASE)
MOST_CLASSES = 8  # labels from 0 to below this are classes, such as Adience's groups


def read(source: Source) -> DataSet | None:
    if source.path.is_file():
        records = _records(source.path, "")
    else:
        lists = source.files(*(f"{name}.txt" for name in SPLITS))
        records = [record for path in lists for record in _records(path, SPLITS[path.stem.lower()])]
    if not records:
        return None
    grouped = max(record.age or 0 for record in records) < MOST_CLASSES
    return DataSet("caffe list", origin(records, "")[1], records, grouped=grouped)


def _records(path: Path, split: str) -> list[Record]:
    records: list[Record] = []
    root, stray = path.parent, None
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if match := LINE.fullmatch(line):
            record = Record(match[1], root, completed_years(float(match[2])), split)
            records.append(with_name_facts(record, with_age=False))
        elif line and records and not stray:  # lines above the first entry are a title
            stray = f"{path}, line {number}: {line[:80]!r} is not an image's path, a space and an age."
    if stray:
        raise InputError(stray)
    return records
