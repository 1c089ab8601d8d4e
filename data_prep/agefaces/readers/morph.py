"""MORPH II by its file names. Its CSV is a table like any other, which the table reader takes."""

import re
from pathlib import Path

from agefaces.readers.source import Source, file_name
from agefaces.records import DataSet, Record, completed_years, spell_sex

LAYOUT = "morph"
ACCEPTS = "MORPH II: morph_2008_nonCommercial.csv, or names such as 009055_0M54.JPG"
TERMS = "MORPH II (Ricanek and Tesafaye, 2006): under its licence only"
NAME = re.compile(r"0*(\d+)_\d+([MF])(\d{1,3})\.", re.IGNORECASE)
RACES = {"B": "black", "W": "white", "A": "asian", "H": "hispanic", "O": "other"}


def read(source: Source) -> DataSet | None:
    return source.by_names(LAYOUT, TERMS, from_name)


def from_name(root: Path, name: str) -> Record | None:
    match = NAME.match(file_name(name))
    return match and Record(name, root, completed_years(int(match[3])), subject=match[1], sex=spell_sex(match[2]))
