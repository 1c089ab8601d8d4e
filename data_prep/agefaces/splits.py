"""Seeded splits that keep each person, and each set of identical files, on one side."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agefaces.records import Record

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1


def content_id(record: Record) -> str:
    """The same for byte-identical files. One that cannot be read equals only itself."""
    try:
        with record.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return str(record.path)


def related_groups(records: Sequence[Record], contents: Sequence[str]) -> list[int]:
    """A number per record, shared by all records that a person or a copy connects."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[tuple[str, str], int] = {}
    links = [
        (index, first.setdefault(key, index))
        for index, (record, content) in enumerate(zip(records, contents, strict=True))
        for key in (("content", content), ("subject", record.subject))
        if key[1]
    ]
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(records),) * 2)
    return list(map(int, connected_components(graph, directed=False)[1]))


def assign_splits(
    records: Sequence[Record], groups: Sequence[int], seed: int, test_share: float = TEST_SHARE
) -> list[Record]:
    """Give every record a split. Given ones are kept, and a missing test or val split is held out."""
    splits = [record.split or "train" for record in records]
    tested = {group for group, split in zip(groups, splits, strict=True) if split == "test"}
    # Holding out the youngest or the oldest would leave a threshold with nobody on one side.
    by_age = sorted((r.age or 0, g) for r, g, s in zip(records, groups, splits, strict=True) if s == "train")
    kept = tested | {group for _, group in by_age[:1] + by_age[-1:]}
    order = np.random.default_rng([seed, 0]).permutation(max(groups) + 1).tolist()
    for name, share in (("test", test_share), ("val", VALIDATION_SHARE)):
        if name in splits:
            continue
        sizes = Counter(group for group, split in zip(groups, splits, strict=True) if split == "train")
        wanted, chosen = share * sizes.total(), set()
        for group in order:
            if wanted > 0 and group not in kept and sizes[group]:
                chosen.add(group)
                wanted -= sizes[group]
        splits = [name if g in chosen and s == "train" else s for g, s in zip(groups, splits, strict=True)]
    return [replace(record, split=split) for record, split in zip(records, splits, strict=True)]


def count_leaks(records: Sequence[Record], groups: Sequence[int]) -> int:
    """How many test images repeat a training image, or show a person from training."""
    trained = {group for record, group in zip(records, groups, strict=True) if record.split == "train"}
    return sum(r.split == "test" and group in trained for r, group in zip(records, groups, strict=True))
