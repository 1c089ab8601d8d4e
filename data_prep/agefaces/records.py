"""What every reader returns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

Skipped = dict[str, list[str]]  # reason -> names

MAX_AGE = 125
NO_AGE = "no usable age"
NO_TERMS = "not stated"
SEXES = {"m": "male", "male": "male", "man": "male", "f": "female", "female": "female", "woman": "female"}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, slots=True)
class Record:
    """One photo and what its data set says about it."""

    name: str  # as the data set spells it, so that results can be joined back to the data
    root: Path  # shared by many records, since a path for each would take most of the memory
    age: int | None  # completed years; None where the label is unusable
    split: str = ""  # train, val, test, or empty where the data set leaves it open
    subject: str = ""
    sex: str = ""
    race: str = ""
    point: complex | None = None  # x + iy on the labelled face, in the upright photo's pixels
    source: str = ""  # in a pool of data sets

    @property
    def path(self) -> Path:
        return self.root / self.name.replace("\\", "/")


@dataclass(frozen=True)
class DataSet:
    layout: str
    terms: str
    records: list[Record]
    skipped: Skipped = field(default_factory=dict)
    centred: bool = False  # the labelled face is the one in the middle of each image
    grouped: bool = False  # each age stands for a group of ages


def with_skipped(skipped: Skipped, more: Iterable[tuple[str, str]]) -> Skipped:
    """A copy, with further (reason, name) pairs. An empty reason is none."""
    joined = {reason: list(names) for reason, names in skipped.items()}
    for reason, name in more:
        if reason:
            joined.setdefault(reason, []).append(name)
    return joined


def completed_years(age: float) -> int | None:
    """An age as a label, or None where it cannot be a person's."""
    return math.floor(age) if 0 <= age <= MAX_AGE else None


def spell_sex(text: str) -> str:
    """Codes such as 0 and 1 stay as they are, since data sets disagree on them."""
    return SEXES.get(text.lower(), text)
