"""NIST's MEDS. Its table is read by the names of its columns, and its images are found by their own names."""

import re
from dataclasses import replace

from agefaces.readers.source import Source, places_by_name
from agefaces.readers.table import COLUMNS, to_records
from agefaces.records import DataSet
from agefaces.tables import Row, read_table

ACCEPTS = "MEDS: subject_metadata.csv, and names such as S001-01-t10_01.jpg"
TERMS = "MEDS (NIST Special Database 32): under NIST's terms"
NAME = re.compile(r"(S\d+)-\d+-t\d+_\d+\.\w+", re.IGNORECASE)


def read(source: Source) -> DataSet | None:
    if not (tables := source.files("subject_metadata.csv")):
        return None
    root = source.path if source.path.is_dir() else source.path.parent.parent
    places = {name: place for name, place in places_by_name(root).items() if NAME.fullmatch(name)}
    if not places:
        return None

    def rows() -> list[Row]:
        found = []
        for row in read_table(tables[0], (), COLUMNS):
            if match := next(filter(None, map(NAME.fullmatch, row.cells.values())), None):
                own = {"image": places.get(match[0].lower(), match[0]), "subject": match[1].upper()}
                found.append(replace(row, cells=row.cells | own))
        return found

    return DataSet("meds", TERMS, to_records(rows, root))
