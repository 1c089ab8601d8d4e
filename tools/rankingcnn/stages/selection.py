"""Which images of a data set a run uses, on which side of the split, and in what order."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from agefaces.records import DataSet, Record
from agefaces.splits import TEST_SHARE, assign_splits, content_id, count_leaks, related_groups
from rankingcnn.errors import InputError

PAPER_AGES = (16, 66)


@dataclass(frozen=True)
class Selection:
    records: list[Record]  # shuffled, except that the test images keep their order
    skipped: dict[str, list[str]]  # reason -> names
    held_out: set[str]  # content ids of the validation and test images
    leaks: int


def default_ages(data: DataSet) -> tuple[int, int]:
    """The paper's 16-66, or the training data's own range where that is narrower or lies elsewhere."""
    ages = {record.age for record in data.records if record.age is not None and record.split in ("", "train")}
    shared = [age for age in ages if PAPER_AGES[0] <= age <= PAPER_AGES[1]]
    if not ages:
        raise InputError("The data holds no training image with a usable age.")
    if max(ages) - min(ages) < PAPER_AGES[1] - PAPER_AGES[0] or len(shared) < 2:
        return min(ages), max(ages)
    return min(shared), max(shared)


def select(data: DataSet, ages: tuple[int, int], seed: int) -> Selection:
    """A test row that the data itself names is kept, whatever is wrong with it."""
    skipped = defaultdict(list, {reason: list(names) for reason, names in data.skipped.items()})
    records = []
    for record in data.records:
        if record.split == "test" or (record.age is not None and ages[0] <= record.age <= ages[1]):
            records.append(record)
        else:
            skipped["no usable age" if record.age is None else f"outside ages {ages[0]}-{ages[1]}"].append(record.name)
    return _split(records, list(map(content_id, records)), dict(skipped), seed, TEST_SHARE)


def select_for_pretraining(data: DataSet, held_out: Collection[str], seed: int) -> Selection:
    """All ages, and no test split. No image that the rankers are judged on may teach the base net."""
    skipped = defaultdict(list, {reason: list(names) for reason, names in data.skipped.items()})
    records, contents = [], []
    for record in data.records:
        if record.age is None:
            skipped["no usable age"].append(record.name)
        elif (content := content_id(record)) in held_out:
            skipped["a validation or test image of the main data"].append(record.name)
        else:
            records.append(replace(record, split=""))
            contents.append(content)
    return _split(records, contents, dict(skipped), seed, test_share=0)


def _split(
    records: list[Record], contents: list[str], skipped: dict[str, list[str]], seed: int, test_share: float
) -> Selection:
    if not records:
        return Selection([], skipped, set(), 0)
    groups = related_groups(records, contents)
    records = assign_splits(records, groups, seed, test_share)
    held_out = {content for content, record in zip(contents, records, strict=True) if record.split != "train"}
    # Caffe never shuffles, so the order in the LMDB is the order of training.
    shuffled = (records[index] for index in np.random.default_rng([seed, 1]).permutation(len(records)))
    ordered = [r for r in shuffled if r.split != "test"] + [r for r in records if r.split == "test"]
    return Selection(ordered, skipped, held_out, count_leaks(records, groups))
