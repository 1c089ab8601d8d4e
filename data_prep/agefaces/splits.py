"""Seeded splits that keep each person, and the copies of each photo, on one side."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agefaces.duplicates import Numbers, connect
from agefaces.records import SPLITS, Record

FOLDS = 5
VALIDATION_SHARE = 0.1


def related_groups(subjects: Sequence[str], copies: Numbers) -> Numbers:
    """A number per image, shared by all images that a person or a copy connects."""
    images, people = np.arange(len(subjects)), {"": -1}
    persons = np.array([people.setdefault(subject, len(people)) for subject in subjects], np.intp)
    links = []
    for keys, members in ((persons, images[persons >= 0]), (copies, images)):
        _, firsts, inverse = np.unique(keys[members], return_index=True, return_inverse=True)
        links.append(np.stack([members, members[firsts][inverse]]))
    return connect(np.concatenate(links, axis=1), len(subjects))


def assign_splits(
    records: Sequence[Record], groups: Numbers, seed: int, fold: int | None, validating: float = VALIDATION_SHARE
) -> list[Record]:
    """Give every record a split. Given ones are kept; a missing test split is that fold, and None makes none."""
    if not records:
        return []
    splits = np.array([record.split or "train" for record in records], "U5")
    order = np.random.default_rng([seed, 0]).permutation(groups.max() + 1)

    def shares(eligible: Numbers) -> np.ndarray:
        """For each image, where its group lies from 0 to 1 in the shuffled line of eligible images."""
        sizes = np.bincount(eligible, minlength=len(order))[order]
        places = np.full(len(order), np.inf)
        places[order[sizes > 0]] = ((sizes.cumsum() - sizes / 2) / max(1, len(eligible)))[sizes > 0]
        return np.asarray(places[groups])

    if fold is not None and "test" not in splits:
        splits[(np.floor(FOLDS * shares(groups[splits == "train"])) == fold) & (splits == "train")] = "test"
    if "val" not in splits and "train" in splits:
        # Holding out the youngest or the oldest would leave a threshold with nobody on one side.
        training = np.flatnonzero(splits == "train")
        by_age = training[np.argsort([records[index].age or 0 for index in training.tolist()], kind="stable")]
        free = (splits == "train") & ~np.isin(groups, [*groups[splits == "test"], *groups[by_age[[0, -1]]]])
        places = shares(groups[free])
        least = np.sort(places)[:2].max()  # with few people, the first may be more than the share
        splits[free & (places <= max(validating, least))] = "val"
    return [replace(record, split=SPLITS[split]) for record, split in zip(records, splits, strict=True)]


def find_leaks(records: Sequence[Record], groups: Numbers) -> list[int]:
    """The places, among the test images, of those that repeat a training image or show a person from training."""
    splits = np.array([record.split for record in records], "U5")
    return np.flatnonzero(np.isin(groups[splits == "test"], groups[splits == "train"])).tolist()
