"""What every reader returns."""

import math
from dataclasses import dataclass, field
from pathlib import Path

MAX_AGE = 125
NO_AGE = "no usable age"


@dataclass(frozen=True, slots=True)
class Record:
    """One photo and what its data set says about it."""

    name: str  # as the data set spells it, so that results can be joined back to the data
    path: Path
    age: int | None  # completed years; None where the label is unusable
    split: str = ""  # train, val, test, or empty where the data set leaves it open
    subject: str = ""
    sex: str = ""
    race: str = ""


@dataclass(frozen=True)
class DataSet:
    layout: str
    terms: str
    records: list[Record]
    skipped: dict[str, list[str]] = field(default_factory=dict)  # reason -> names


def completed_years(age: float) -> int | None:
    """An age as a label, or None where it cannot be a person's."""
    return math.floor(age) if 0 <= age <= MAX_AGE else None
