"""AFAD, where the first number of a name serves as the subject."""

import re
from pathlib import Path

from agefaces.readers.source import Source
from agefaces.records import DataSet, Record, completed_years

LAYOUT = "afad"
ACCEPTS = "AFAD: <age>/<111 or 112>/<id>-<n>.jpg"
TERMS = "AFAD (Niu et al., CVPR 2016): research only"
NAME = re.compile(r"(?:^|/)(\d{1,3})/(111|112)/(\d+)-\d+\.\w+$")
SEXES = {"111": "male", "112": "female"}


def read(source: Source) -> DataSet | None:
    return source.by_names(LAYOUT, TERMS, from_name)


def from_name(root: Path, name: str) -> Record | None:
    match = NAME.search(name.replace("\\", "/"))
    return match and Record(name, root, completed_years(int(match[1])), subject=match[3], sex=SEXES[match[2]])
