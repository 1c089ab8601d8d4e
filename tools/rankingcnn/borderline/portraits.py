"""The study's balanced set: choosing it, listing it, and reading its faces."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import numpy as np
from pydantic import BaseModel

from agefaces import drawn
from agefaces.alignment import SEVERAL_FACES, Aligner, framing_of
from agefaces.balancing import over_the_count, pool, surplus_copies
from agefaces.framing import Framing
from agefaces.images import Pixels
from agefaces.parallel import in_parallel
from agefaces.readers import read_data_set
from agefaces.records import DataSet, Record
from agefaces.splits import assign_splits
from agefaces.tables import format_table
from rankingcnn.borderline.settings import StudySettings
from rankingcnn.errors import InputError, RunError
from rankingcnn.files import building, write_whole
from rankingcnn.predictions import Predictions
from rankingcnn.stages.selection import usable
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)

LIST_FILE = "faces.csv"
DETECTOR: Final = "mediapipe"
SIDE = 200  # the paper's crops have this size
VALIDATION_SHARE = 0.2  # twice a run's, since a cut for 1% of the minors needs hundreds of them


class Census(BaseModel):
    terms: str
    drawn: bool
    per_age: int
    by_source: dict[str, int]
    by_age: dict[int, int]
    by_split: dict[str, int]
    skipped: dict[str, int]


@dataclass(frozen=True)
class Portraits:
    records: list[Record]
    framing: Framing | None
    aligned: bool
    census: Census

    def of(self, *splits: str) -> list[Record]:
        return [record for split in splits for record in self.records if record.split == split]

    def table(self, *splits: str) -> Predictions:
        return Predictions.of_rows(list(map(_row, self.of(*splits))))

    def faces(self, records: Sequence[Record]) -> Iterator[Pixels]:
        with Aligner(SIDE, self.framing, DETECTOR, self.aligned).remembering() as aligner:
            for record, crops in zip(records, in_parallel(aligner.faces, (each.path for each in records)), strict=True):
                if isinstance(crops, str):
                    raise RunError(f"{record.path} changed during the study: {crops}.")
                yield crops[0].pixels


def choose_portraits(folder: Path, wishes: StudySettings, watcher: Watcher) -> Portraits:
    sources = _sources(folder, wishes)
    data = pool(sources)
    chosen = usable(data, wishes.span, watcher)
    related = dict(zip(chosen.records, chosen.groups().tolist(), strict=True))  # a dropped copy may link two subjects
    chosen = chosen.without(surplus_copies(chosen.records, chosen.seen.copies()))
    framing = framing_of(chosen.records, DETECTOR, wishes.aligned)
    chosen = chosen.without(_without_one_face(chosen.records, Aligner(8, framing, DETECTOR, wishes.aligned), watcher))
    if not (counts := Counter(record.age for record in chosen.records)):
        raise InputError("No photo has one face and an age from {} to {}.".format(*wishes.span))
    per_age = min(counts.values()) if wishes.per_age == "smallest" else wishes.per_age
    chosen = chosen.without(over_the_count(chosen.records, per_age, wishes.seed))
    groups = np.unique([related[record] for record in chosen.records], return_inverse=True)[1]
    records = assign_splits(chosen.records, groups, wishes.seed, 0, VALIDATION_SHARE)
    ages = Counter(record.age for record in records)
    census = Census(
        terms=data.terms,
        drawn=not wishes.data,
        per_age=per_age,
        by_source=dict.fromkeys(sources, 0) | Counter(record.source for record in records),
        by_age={age: ages[age] for age in range(wishes.span[0], wishes.span[1] + 1)},
        by_split=Counter(record.split for record in records),
        skipped={reason: len(names) for reason, names in chosen.skipped.items()},
    )
    rows = [
        _row(record) | {"split": record.split, "source": record.source, "terms": sources[record.source].terms}
        for record in records
    ]
    write_whole(folder / LIST_FILE, format_table(list(rows[0]), (row.values() for row in rows)))
    _tell(census)
    return Portraits(records, framing, wishes.aligned, census)


def _sources(folder: Path, wishes: StudySettings) -> dict[str, DataSet]:
    if not wishes.data:
        log.warning("No DATA was given: using drawn faces. They prove no accuracy.")
        if not (place := folder.resolve() / "drawn" / "{}-{}".format(*wishes.span)).exists():
            with building(place) as partial:
                drawn.draw_data_set(partial, ages=wishes.span)
        return {"drawn faces": replace(read_data_set(place / drawn.TABLE), terms=drawn.TERMS)}
    names = Counter(path.name for path in wishes.data)
    return {
        path.name if names[path.name] == 1 else f"{path.name} ({number})": read_data_set(path)
        for number, path in enumerate(wishes.data, 1)
    }


def _without_one_face(records: Sequence[Record], aligner: Aligner, watcher: Watcher) -> list[str]:
    reasons = []
    with aligner.remembering() as remembering, watcher.task("Finding the faces", len(records)) as advance:
        for crops in in_parallel(remembering.faces, (each.path for each in records)):
            reasons.append(crops if isinstance(crops, str) else SEVERAL_FACES * (len(crops) > 1))
            advance(1)
    return reasons


def _row(record: Record) -> dict[str, str]:
    described = {"subject": record.subject, "sex": record.sex, "race": record.race}
    return {"image": str(record.path.absolute()), "age": str(record.age), **described}


def _tell(census: Census) -> None:
    log.info("The set has %s.", ", ".join(f"{count:,} photos of {name}" for name, count in census.by_source.items()))
    if short := [f"{age} ({count})" for age, count in census.by_age.items() if 0 < count < census.per_age]:
        log.info("These ages are short of %d photos: %s.", census.per_age, ", ".join(short))
    if missing := [str(age) for age, count in census.by_age.items() if not count]:
        log.warning("These ages are missing: %s.", ", ".join(missing))
