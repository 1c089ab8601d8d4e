"""The predictions table: a row for each image, its true age, and a column for each method."""

import math
import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from agefaces.readers.table import COLUMNS
from agefaces.records import MAX_AGE, spell_sex
from agefaces.tables import format_table, read_table
from rankingcnn.errors import InputError
from rankingcnn.files import write_whole
from rankingcnn.ranking import Reals, Rows

DESCRIBING = ("subject", "sex", "race", "fold")
ALIASES = {name: COLUMNS.get(name, ()) for name in ("image", "age", *DESCRIBING)}
ROW_NUMBERS = re.compile(r"unnamed_\d+")  # what pandas calls the index that it saved
SUMMARY_ROW = re.compile(r"((grand |sub)?totals?|sum|mean|average|median|mae):?", re.IGNORECASE)  # under `image`
MAX_METHODS = 100
MAX_ESTIMATE = 1e4


@dataclass(frozen=True)
class Predictions:
    images: Sequence[str]
    ages: Reals  # NaN where unknown
    described: Mapping[str, Sequence[str]]  # those of DESCRIBING that are known
    methods: Mapping[str, Reals]  # NaN where a method gave no answer

    @classmethod
    def of_rows(cls, rows: Sequence[Mapping[str, str]]) -> Predictions:
        """From the rows of a list of images, as yet without a method."""
        described = {name: [row[name] for row in rows] for name in DESCRIBING if any(row.get(name) for row in rows)}
        return cls(
            [row["image"] for row in rows], np.array([float(row["age"] or "nan") for row in rows]), described, {}
        )

    @property
    def matrix(self) -> Reals:
        """(images, methods)."""
        return np.stack(list(self.methods.values()), axis=1)

    def people(self) -> Rows:
        """A number for each row, shared by the rows of one subject, or else of one image."""
        subjects = self.described.get("subject") or [""] * len(self.images)
        keys = [
            subject or (image or row,) for row, (subject, image) in enumerate(zip(subjects, self.images, strict=True))
        ]
        numbers: dict[object, int] = {}
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)

    def has_rows_of(self, other: Predictions) -> bool:
        """Only visible ASCII counts, since a spreadsheet may respell the rest."""
        ours, theirs = ([re.sub("[^!-~]", "", image) for image in table.images] for table in (self, other))
        return ours == theirs

    def only(self, rows: Rows) -> Predictions:
        described = {name: [cells[row] for row in rows] for name, cells in self.described.items()}
        methods = {name: values[rows] for name, values in self.methods.items()}
        return Predictions([self.images[row] for row in rows], self.ages[rows], described, methods)

    def adding(self, methods: Mapping[str, Reals]) -> Predictions:
        return replace(self, methods={**self.methods, **methods})

    def write(self, path: Path) -> None:
        columns = [self.images, _cells(self.ages), *self.described.values(), *map(_cells, self.methods.values())]
        write_whole(path, format_table(["image", "age", *self.described, *self.methods], zip(*columns, strict=True)))


def joined(tables: Sequence[Predictions], methods: Iterable[str]) -> Predictions:
    """The rows of one table after another, with every describing column."""
    described = {
        name: [cell for table in tables for cell in table.described.get(name) or [""] * len(table.images)]
        for name in DESCRIBING
    }
    images, ages = [image for table in tables for image in table.images], np.concatenate([t.ages for t in tables])
    return Predictions(images, ages, described, {m: np.concatenate([t.methods[m] for t in tables]) for m in methods})


def read_predictions(path: Path, required: str = "age") -> Predictions:
    if not path.is_file():
        raise InputError(f"There is no table at {path}.")
    texts: dict[str, list[str]] = {name: [] for name in ("image", *DESCRIBING)}
    numbers: dict[str, array[float]] = {}
    titles: Mapping[str, str] = {}
    for row in read_table(path, [required], ALIASES):
        if SUMMARY_ROW.fullmatch(row.text("image")):
            continue
        if not numbers:
            titles = {name: title for name, title in row.titles.items() if name and not ROW_NUMBERS.fullmatch(name)}
            numbers = {name: array("d") for name in ("age", *titles) if name not in texts}
            if not 0 < len(numbers) - 1 <= MAX_METHODS:
                raise InputError(f"{path} has {len(numbers) - 1} columns of predictions, but needs 1 to {MAX_METHODS}.")
        for name, cells in texts.items():
            cells.append(row.text(name))
        for name, values in numbers.items():
            values.append(value := row.number(name))
            if abs(value) > MAX_ESTIMATE or (name == "age" and (value < 0 or value > MAX_AGE)):
                raise row.error(f"{titles[name]} is {row.text(name)}, which cannot be an age")
    if not numbers:
        raise InputError(f"{path} has no rows below its header.")
    images, ages = texts.pop("image"), np.array(numbers.pop("age"))
    texts["sex"] = list(map(spell_sex, texts["sex"]))
    described = {name: cells for name, cells in texts.items() if any(cells)}
    return Predictions(images, ages, described, {titles[name]: np.array(values) for name, values in numbers.items()})


def _cells(values: Reals) -> list[Decimal | None]:
    """With every digit, so that a table which passes through us loses none."""
    return [None if math.isnan(value) else Decimal(repr(value).removesuffix(".0")) for value in values.tolist()]
