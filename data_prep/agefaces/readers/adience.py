"""Adience. Its labels are eight groups; as Levi and Hassner did, rows with any other label are dropped."""

import re
from collections import defaultdict
from pathlib import Path

from agefaces.readers.source import Source
from agefaces.records import SEXES, DataSet, Record
from agefaces.tables import read_table

ACCEPTS = "Adience: fold_0_data.txt and the others, beside aligned/ or faces/"
TERMS = "Adience (Eidinger, Enbar and Hassner, 2014): research only"
GROUPS = ((0, 2), (4, 6), (8, 12), (15, 20), (25, 32), (38, 43), (48, 53), (60, 100))
AGES = {group: sum(group) // 2 for group in GROUPS} | {(25, 23): 28}  # a known typo for (25, 32)
PREFIXES = {"aligned": "landmark_aligned_face", "faces": "coarse_tilt_aligned_face"}


def read(source: Source) -> DataSet | None:
    tables = source.files("fold_[0-4]_data.txt") or source.files("fold_frontal_[0-4]_data.txt")
    if not tables:
        return None
    root, folder = _images(tables[0].parent)
    records, skipped, seen = [], defaultdict(list), set()
    for row in (row for table in tables for row in read_table(table, ("user_id", "original_image", "face_id", "age"))):
        name = f"{folder}/{row.text('user_id')}/{PREFIXES[folder]}.{row.text('face_id')}.{row.text('original_image')}"
        label = re.fullmatch(r"\((\d{1,3}), ?(\d{1,3})\)", row.text("age"))
        if name in seen:
            skipped["repeated row"].append(name)
        elif label and (age := AGES.get((int(label[1]), int(label[2])))):
            records.append(Record(name, root, age, subject=row.text("face_id"), sex=SEXES.get(row.text("gender"), "")))
        else:
            skipped["not one of the eight age groups"].append(name)
        seen.add(name)
    return DataSet("adience", TERMS, records, dict(skipped), centred=True, grouped=True)


def _images(beside: Path) -> tuple[Path, str]:
    places = [(root, folder) for root in (beside, beside.parent) for folder in PREFIXES]
    return next((place for place in places if Path(*place).is_dir()), places[0])
