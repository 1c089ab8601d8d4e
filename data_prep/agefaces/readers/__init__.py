"""Recognises a data set from its layout. Each module here reads one layout."""

from pathlib import Path

from agefaces.errors import InputError
from agefaces.readers import table, utkface
from agefaces.records import DataSet

READERS = (table, utkface)


def read_data_set(source: Path) -> DataSet:
    if not source.exists():
        raise InputError(f"There is no data at {source}.")
    for reader in READERS:
        found: DataSet | None = reader.read(source)
        if found is not None:
            return found
    accepted = "; or ".join(reader.ACCEPTS for reader in READERS)
    raise InputError(f"The layout of {source} is not known. Give {accepted}.")
