"""Pooling data sets into one in which no age dominates, as Anda et al. did."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from agefaces.duplicates import Numbers
from agefaces.errors import InputError
from agefaces.records import DataSet, Record, Skipped, with_skipped

PAPER_PER_AGE = 492
COPY, DISPUTED, SURPLUS = "a copy of another photo", "its copies disagree on the age", "over its age's count"


def pool(sources: Mapping[str, DataSet]) -> DataSet:
    """Each subject starts with its source's name. The sources' own splits are dropped."""
    records, skipped = [], Skipped()
    for name, data in sources.items():
        if data.grouped:
            raise InputError(f"{name} has groups of ages, and this study needs each photo's age in years.")
        # A list of a data set's files and its folder name the same people.
        people = next(other for other in sources if sources[other].terms == data.terms)
        for record in data.records:
            subject = record.subject and f"{people}/{record.subject}"
            records.append(replace(record, split="", subject=subject, source=name))
        skipped = with_skipped(skipped, ((reason, n) for reason, names in data.skipped.items() for n in names))
    return DataSet("pool", "; ".join(dict.fromkeys(data.terms for data in sources.values())), records, skipped)


def surplus_copies(records: Sequence[Record], copies: Numbers) -> list[str]:
    """For each record, why it goes, or nothing. Where copies disagree on the age, no label can be trusted."""
    ages, seen, reasons = defaultdict(set), set(), []
    for record, number in zip(records, copies.tolist(), strict=True):
        ages[number].add(record.age)
    for number in copies.tolist():
        reasons.append(DISPUTED if len(ages[number]) > 1 else COPY if number in seen else "")
        seen.add(number)
    return reasons


def over_the_count(records: Sequence[Record], per_age: int, seed: int) -> list[str]:
    """For each record, whether a seeded draw of `per_age` photos an age leaves it out."""
    taken, reasons = Counter[int | None](), [""] * len(records)
    for row in np.random.default_rng([seed, 2]).permutation(len(records)).tolist():
        taken[records[row].age] += 1
        reasons[row] = SURPLUS * (taken[records[row].age] > per_age)
    return reasons
