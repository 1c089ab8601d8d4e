"""AgeDB, where the person's name is the subject."""

import re
from pathlib import Path

from agefaces.readers.source import Source, file_name
from agefaces.records import DataSet, Record, completed_years, spell_sex

LAYOUT = "agedb"
ACCEPTS = "AgeDB: names such as 0_MariaCallas_35_f.jpg"
TERMS = "AgeDB (Moschoglou et al., 2017): non-commercial research only"
NAME = re.compile(r"\d+_(\D.*)_(\d{1,3})_([mf])\.\w+", re.IGNORECASE)


def read(source: Source) -> DataSet | None:
    return source.by_names(LAYOUT, TERMS, from_name)


def from_name(root: Path, name: str) -> Record | None:
    if not (match := NAME.fullmatch(file_name(name))):
        return None
    return Record(name, root, completed_years(int(match[2])), subject=match[1].strip(), sex=spell_sex(match[3]))
