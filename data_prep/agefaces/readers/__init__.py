"""Recognises a data set from its layout. Each reader is a module with ACCEPTS and `read`."""

from pathlib import Path

from agefaces.errors import InputError
from agefaces.readers import (
    adience,
    afad,
    age_folders,
    agedb,
    appa_real,
    caffe_list,
    fgnet,
    imdb_wiki,
    meds,
    morph,
    table,
    utkface,
)
from agefaces.readers.source import Source
from agefaces.records import DataSet

# Labels in a file of their own come before those in file names, and those before labels in folder names.
READERS = (adience, imdb_wiki, appa_real, meds, table, caffe_list, utkface, morph, fgnet, agedb, afad, age_folders)


def read_data_set(path: Path) -> DataSet:
    if not path.exists():
        raise InputError(f"There is no data at {path}.")
    if not path.is_dir() and not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    source = Source(path)
    for reader in READERS:
        found: DataSet | None = reader.read(source)
        if found is not None:
            return found
    accepted = "".join(f"\n  {reader.ACCEPTS}" for reader in READERS)
    raise InputError(f"The layout of {path} is not known. These are accepted:{accepted}")
