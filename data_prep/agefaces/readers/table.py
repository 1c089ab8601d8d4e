"""The user's own table, and MORPH II's."""

import cmath
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from agefaces.dates import Calendar
from agefaces.errors import InputError
from agefaces.readers import morph
from agefaces.readers.named import origin, with_name_facts
from agefaces.readers.source import Source, file_name, places_by_name
from agefaces.records import SPLITS, DataSet, Record, completed_years, spell_sex
from agefaces.tables import SUFFIXES, NoHeaderError, Row, read_table

log = logging.getLogger(__name__)

ACCEPTS = "a CSV, TSV or xlsx table with the columns image and age, or image, birth_date and photo_date"
COLUMNS = {
    "image": (
        *("file", "filename", "file_name", "path", "filepath", "file_path"),
        *("photo", "img", "img_name", "image_name", "image_path", "image_file"),
    ),
    "age": ("age_years", "age_in_years", "real_age", "true_age"),
    "birth_date": ("dob", "date_of_birth", "birthdate", "birthday", "birth", "born"),
    "photo_date": ("doa", "date", "date_of_photo", "date_taken", "taken", "photo_taken", "capture_date"),
    "subject": ("subject_id", "person", "person_id", "identity", "id_num"),
    "sex": ("gender",),
    "race": ("ethnicity",),
    "split": (),
}
OUR_RESULTS = {"left_eye_x", "ranking_cnn"}  # estimates that were saved beside the photos are no labels
MAX_TERMS = 2000
SAMPLE = 100
BOX = ("box_x", "box_y", "box_width", "box_height")


def read(source: Source) -> DataSet | None:
    tables = [source.path] if source.path.is_file() else source.files(*(f"*{suffix}" for suffix in SUFFIXES))
    if source.path.is_dir():
        tables = source.files("morph_2008*.csv") or tables
    if not (tables := list(filter(partial(_lists_ages, named=source.path.is_file()), tables))):
        return None
    if len(tables) > 1:
        raise InputError(f"{source.path} holds several tables: {tables[0].name} and {tables[1].name}. Name one.")
    if source.path.is_dir():
        log.info("The labels come from %s.", tables[0])
    stated: dict[str, None] = {}

    def rows() -> Iterator[Row]:
        for row in read_table(tables[0], ["image"], COLUMNS):
            stated[row.cells.get("terms", "")] = None
            yield row

    records = to_records(rows, tables[0].parent)
    layout, terms = origin(records, "table")
    terms = "; ".join(filter(None, stated))[:MAX_TERMS] or terms
    if layout == morph.LAYOUT:
        return DataSet(layout, terms, _located(records, tables[0].parent))
    return DataSet("table", terms, _rooted(records, tables[0]))


def to_records(rows: Callable[[], Iterable[Row]], root: Path) -> list[Record]:
    """`rows` may be called twice, since any date can settle how the others are read."""
    records, calendar = [], None
    for row in rows():
        name, split, age = row.text("image"), row.text("split"), row.number("age")
        if not name or "\0" in name:
            raise row.error("it names no image")
        if split and split.lower() not in SPLITS:
            raise row.error(f"split is {split!r}, but must be train, val or test")
        if not row.text("age") and row.text("birth_date") and row.text("photo_date"):
            calendar = calendar or Calendar(rows(), "birth_date", "photo_date")
            age = calendar.age(row)
        corner, size = (complex(*map(row.number, pair)) for pair in (BOX[:2], BOX[2:]))
        described = map(sys.intern, (row.text("subject"), spell_sex(row.text("sex")), row.text("race")))
        record = Record(name, root, completed_years(age), SPLITS.get(split.lower(), ""), *described)  # type: ignore[arg-type]
        if cmath.isfinite(corner + size):
            record = replace(record, point=corner + size / 2)
        records.append(with_name_facts(record, with_age=not _has_age_columns(row)))
        if len(records) == 1 and records[0].age is None and not _has_age_columns(row):
            raise InputError(f"{row.table} needs the column age, or the columns birth_date and photo_date.")
    return records


def _has_age_columns(row: Row) -> bool:
    return "age" in row.cells or {"birth_date", "photo_date"} <= row.cells.keys()


def _lists_ages(path: Path, named: bool) -> bool:
    """Any table of images that the user named counts; one that only lies in a folder must have ages."""
    with suppress(NoHeaderError if named else InputError):
        first = next(read_table(path, ["image"], COLUMNS), None)
        if first is None and named:
            raise InputError(f"{path} has no rows below its header.")
        return first is not None and (named or (_has_age_columns(first) and not OUR_RESULTS & first.cells.keys()))
    return False


def _rooted(records: list[Record], table: Path) -> list[Record]:
    """People keep a spreadsheet beside the folder of its photos as often as in it."""
    sample = records[:: max(1, len(records) // SAMPLE)]

    def holds_some(folder: Path) -> bool:
        with suppress(OSError):  # someone else's folder
            return any(replace(record, root=folder).path.is_file() for record in sample)
        return False

    if holds_some(table.parent):
        return records
    folders = [path for path in sorted(table.parent.iterdir()) if path.is_dir() and holds_some(path)]
    if len(folders) > 1:
        raise InputError(f"The images of {table} could be those in {folders[0]} or in {folders[1]}. Move it into one.")
    for folder in folders:
        log.info("The images are in %s.", folder)
        return [replace(record, root=folder) for record in records]
    return records


def _located(records: list[Record], root: Path) -> list[Record]:
    """MORPH's lists name their files with or without Album2/, and in either letter case."""
    if all(record.path.exists() for record in records):
        return records
    places = places_by_name(root)
    return [replace(record, name=places.get(file_name(record.name).lower(), record.name)) for record in records]
