"""What a data set holds, in numbers."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from agefaces.images import OK
from agefaces.records import NO_AGE, DataSet, with_skipped
from agefaces.splits import find_leaks, related_groups
from agefaces.survey import Survey

BANDS = {"<20": 20, "20-29": 30, "30-39": 40, "40-49": 50, "50+": np.inf}  # of the paper's Table 1
EXAMPLES = 3


@dataclass(frozen=True)
class Inspection:
    layout: str
    terms: str
    labelled: int  # rows with an age, whether or not their file can be read
    images: int  # readable and labelled, copies included
    subjects: int
    duplicates: int  # surplus copies, exact or re-encoded
    identical: int  # those of them that are equal byte for byte
    skipped: dict[str, int]
    examples: dict[str, list[str]]
    ages: dict[int, int]
    sex_by_age: dict[str, dict[str, int]]
    splits: dict[str, int]
    leaks: int


def inspect(data: DataSet, seen: Survey) -> Inspection:
    """Where no image can be read, as with a list alone, the people, ages and splits are those of the list."""
    reasons = [
        NO_AGE if r.age is None else status * (status != OK)
        for r, status in zip(data.records, seen.statuses, strict=True)
    ]
    skipped = with_skipped(data.skipped, zip(reasons, (record.name for record in data.records), strict=True))
    labelled = [row for row, reason in enumerate(reasons) if reason != NO_AGE]
    usable = [row for row, reason in enumerate(reasons) if not reason]
    records, copies = [data.records[row] for row in usable or labelled], seen.only(usable or labelled).copies()
    repeated = np.flatnonzero(np.isin(copies, [number for number, n in Counter(copies.tolist()).items() if n > 1]))
    return Inspection(
        layout=data.layout,
        terms=data.terms,
        labelled=len(labelled),
        images=len(usable),
        subjects=len({record.subject for record in records} - {""}),
        duplicates=len(copies) - len(np.unique(copies)),
        identical=len(repeated) - len({hashlib.sha256(records[row].path.read_bytes()).digest() for row in repeated}),
        skipped={reason: len(names) for reason, names in skipped.items()},
        examples={reason: names[:EXAMPLES] for reason, names in skipped.items()},
        ages=dict(sorted(Counter(record.age for record in records if record.age is not None).items())),
        sex_by_age=sex_by_age((record.sex, record.age or 0) for record in records),
        splits=dict(Counter(record.split for record in records if record.split)),
        leaks=len(find_leaks(records, related_groups([record.subject for record in records], copies))),
    )


def sex_by_age(people: Iterable[tuple[str, int]]) -> dict[str, dict[str, int]]:
    table: dict[str, dict[str, int]] = {}
    for (sex, age), count in sorted(Counter((sex or "not given", age) for sex, age in people).items()):
        band = next(name for name, end in BANDS.items() if age < end)
        table.setdefault(sex, dict.fromkeys(BANDS, 0))[band] += count
    return table
