"""Data sets whose file names tell of the person, also when the user's own list names the files."""

import sys
from dataclasses import replace

from agefaces.readers import afad, agedb, fgnet, morph, utkface
from agefaces.records import NO_TERMS, Record

NAMED = (utkface, morph, fgnet, agedb, afad)


def with_name_facts(record: Record, with_age: bool) -> Record:
    """Fill what the list leaves open. Without the subjects, a split would put a person on both sides."""
    for reader in NAMED:
        if named := reader.from_name(record.root, record.name):
            race = morph.RACES.get(record.race, record.race) if reader is morph else record.race
            age, subject = named.age if with_age else record.age, record.subject or sys.intern(named.subject)
            return replace(record, age=age, subject=subject, sex=record.sex or named.sex, race=race or named.race)
    return record


def origin(records: list[Record], otherwise: str) -> tuple[str, str]:
    """The layout and the terms of the data set that most of the files come from."""
    sample = records[:: max(1, len(records) // 100)]
    for reader in NAMED:
        if 2 * sum(bool(reader.from_name(record.root, record.name)) for record in sample) > len(sample):
            return reader.LAYOUT, reader.TERMS
    return otherwise, NO_TERMS
