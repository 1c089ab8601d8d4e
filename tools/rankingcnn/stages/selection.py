"""Which images of a data set a run uses, on which side of the split, and in what order."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from agefaces.duplicates import Numbers
from agefaces.images import OK
from agefaces.records import MAX_AGE, NO_AGE, DataSet, Record, Skipped, with_skipped
from agefaces.splits import assign_splits, find_leaks, related_groups
from agefaces.survey import Survey, survey
from rankingcnn.errors import InputError
from rankingcnn.settings import Settings
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    records: list[Record]
    seen: Survey  # of those records
    skipped: Skipped
    protocol: str = "subject"
    leaks: Sequence[int] = ()  # places among the test records

    def without(self, reasons: list[str]) -> Selection:
        """Leave out the records that have a reason, and count them under it."""
        skipped = with_skipped(self.skipped, zip(reasons, (record.name for record in self.records), strict=True))
        rows = [row for row, reason in enumerate(reasons) if not reason]
        return Selection([self.records[row] for row in rows], self.seen.only(rows), skipped)

    def in_order(self, assigned: list[Record], seed: int) -> Selection:
        """Caffe never shuffles, so the order in the LMDB is that of training. Test images keep theirs."""
        shuffled = np.random.default_rng([seed, 1]).permutation(len(assigned))
        is_test = np.array([record.split == "test" for record in assigned], bool)
        rows = [*shuffled[~is_test[shuffled]].tolist(), *np.flatnonzero(is_test).tolist()]
        return Selection([assigned[row] for row in rows], self.seen.only(rows), self.skipped)

    def groups(self) -> Numbers:
        return related_groups([record.subject for record in self.records], self.seen.copies())


def default_ages(data: DataSet, preferred: tuple[int, int]) -> tuple[int, int]:
    """The recipe's range, or the training data's own range where that is narrower or lies elsewhere."""
    ages: set[int] = set()
    for record in data.records:
        # A row without a file, such as a spreadsheet's total, must not stretch the range.
        is_new = record.age not in ages and record.split in ("", "train")
        if record.age is not None and is_new and record.path.exists():
            ages.add(record.age)
    shared = [age for age in ages if preferred[0] <= age <= preferred[1]]
    if not ages:
        example = "".join(f"; for example {record.path}" for record in data.records[:1])
        raise InputError(f"No training image has both a file and a usable age{example}.")
    if max(ages) - min(ages) < preferred[1] - preferred[0] or len(shared) < 2:
        return min(ages), max(ages)
    return min(shared), max(shared)


def select(data: DataSet, wishes: Settings, preferred_ages: tuple[int, int], watcher: Watcher) -> Selection:
    if wishes.split and any(record.split for record in data.records):
        log.warning("SPLIT=%s takes the place of the data's own split.", wishes.split)
        data = replace(data, records=[replace(record, split="") for record in data.records])
    is_given = any(record.split == "test" for record in data.records)
    if is_given and wishes.fold is not None:
        raise InputError("The data names its own test images. To cut it into folds, give SPLIT=subject or random.")
    chosen = usable(data, wishes.ages or default_ages(data, preferred_ages), watcher)
    related = chosen.groups()
    together = np.arange(len(related)) if wishes.split == "random" else related
    records = assign_splits(chosen.records, together, wishes.seed, wishes.fold or 0)
    protocol = "given" if is_given else wishes.split or "subject"
    return replace(chosen.in_order(records, wishes.seed), protocol=protocol, leaks=find_leaks(records, related))


def select_for_pretraining(data: DataSet, main: Selection, same_ids: bool, seed: int, watcher: Watcher) -> Selection:
    """All ages, and no test split. No image or person that the rankers are judged on may teach the base net.

    `same_ids` says that a subject's id means the same person in both data sets.
    """
    chosen = usable(
        replace(data, records=[replace(record, split="") for record in data.records]), (0, MAX_AGE), watcher
    )
    subjects = [r.subject if same_ids else "" for r in main.records] + [r.subject for r in chosen.records]
    ours, theirs = np.split(related_groups(subjects, (main.seen + chosen.seen).copies()), [len(main.records)])
    judged = np.isin(theirs, ours[[record.split != "train" for record in main.records]])
    reason = "repeats a validation or test image or person of the main data"
    chosen = chosen.without([reason * bool(each) for each in judged])
    return chosen.in_order(assign_splits(chosen.records, theirs[~judged], seed, fold=None), seed)


def select_for_testing(data: DataSet, ages: tuple[int, int], watcher: Watcher) -> Selection:
    """The data's own test split, or else all its images of those ages."""
    own = [record for record in data.records if record.split == "test"]
    chosen = usable(replace(data, records=own or data.records), ages, watcher)
    records = [replace(record, split="test") for record in chosen.records]
    return replace(chosen, records=records, protocol="given" if own else "whole")


def usable(data: DataSet, ages: tuple[int, int], watcher: Watcher) -> Selection:
    """The readable images with a wanted age. A test row that the data itself names stays, whatever is wrong."""
    objections: dict[int | None, str] = {None: NO_AGE, **dict.fromkeys(range(ages[0], ages[1] + 1), "")}
    outside = "outside ages {}-{}".format(*ages)
    reasons = ["" if record.split == "test" else objections.get(record.age, outside) for record in data.records]
    unseen = Survey([OK] * len(reasons), np.arange(len(reasons)), np.empty(0, np.uint8))
    chosen = Selection(data.records, unseen, data.skipped).without(reasons)
    with watcher.task("Checking the images", len(chosen.records)) as advance:
        chosen = replace(chosen, seen=survey(chosen.records, advance))
    pairs = zip(chosen.records, chosen.seen.statuses, strict=True)
    return chosen.without(["" if status == OK or record.split == "test" else status for record, status in pairs])
