"""FG-NET. Where its landmark files lie beside the images, they say which face is meant."""

import re
from dataclasses import replace
from pathlib import Path

from agefaces.readers.source import Source, file_name
from agefaces.records import DataSet, Record

LAYOUT = "fgnet"
ACCEPTS = "FG-NET: names such as 001A02.JPG"
TERMS = "FG-NET Aging Database (Lanitis et al.): research only"
NAME = re.compile(r"(\d{3})A(\d\d)[a-z]?\.", re.IGNORECASE)
POINT = re.compile(rb"^\s*(\d+\.?\d*)[ \t]+(\d+\.?\d*)\s*$", re.MULTILINE)


def read(source: Source) -> DataSet | None:
    data = source.by_names(LAYOUT, TERMS, from_name)
    return data and replace(data, records=[replace(each, point=_centre(each.path)) for each in data.records])


def from_name(root: Path, name: str) -> Record | None:
    match = NAME.match(file_name(name))
    return match and Record(name, root, int(match[2]), subject=match[1])


def landmarks(image: Path) -> list[complex]:
    path = image.parent.parent / "points" / f"{image.stem.lower()}.pts"
    return [complex(float(x), float(y)) for x, y in POINT.findall(path.read_bytes())] if path.is_file() else []


def _centre(image: Path) -> complex | None:
    points = landmarks(image)
    return sum(points) / len(points) if points else None
