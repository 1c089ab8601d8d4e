"""The user's own table: image and age, and optionally split, subject, sex and race."""

from pathlib import Path

from agefaces.readers import utkface
from agefaces.records import DataSet, Record, completed_years
from agefaces.tables import Row, read_table

ACCEPTS = "a table with the columns image and age, and optionally split"
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "": "",
}


def read(source: Path) -> DataSet | None:
    if not source.is_file():
        return None
    records = [_record(row) for row in read_table(source, required=("image", "age"))]
    lists_utkface = any(utkface.NAME.match(record.path.name) for record in records)
    return DataSet("table", utkface.TERMS if lists_utkface else "not stated", records)


def _record(row: Row) -> Record:
    name, split = row.text("image"), row.text("split")
    if not name or "\0" in name:
        raise row.error("it names no image")
    if split.lower() not in SPLITS:
        raise row.error(f"split is {split!r}, but must be train, val or test")
    return Record(
        name,
        row.table.parent / name.replace("\\", "/"),
        completed_years(row.number("age")),
        SPLITS[split.lower()],
        subject=row.text("subject"),
        sex=row.text("sex"),
        race=row.text("race"),
    )
