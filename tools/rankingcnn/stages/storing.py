"""Storing the chosen images of one data set, and saying what became of them."""

import logging
import statistics
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import xxhash
from pydantic import BaseModel

from agefaces.alignment import NO_FACE, Aligner
from agefaces.images import OK
from agefaces.parallel import in_parallel
from agefaces.records import NO_AGE, DataSet, Record, with_skipped
from agefaces.tables import format_table
from rankingcnn.digests import fingerprint
from rankingcnn.errors import InputError
from rankingcnn.files import require_space, write_whole
from rankingcnn.formats.databases import (
    image_record,
    stored_bytes,
    write_database,
)
from rankingcnn.formats.weights import write_mean
from rankingcnn.model import MEAN_FILE
from rankingcnn.stages.selection import Selection
from rankingcnn.stages.store import COLUMNS, INDEX_FILE, Store
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)

CHUNK = 16  # at most 257, for the sum of its pixels to fit in 16 bits
MIN_IMAGES = {"train": 20, "val": 2, "test": 1}


class StoreSummary(BaseModel):
    source: str  # without its folder, since this goes into the model and the report
    layout: str
    terms: str
    grouped: bool
    protocol: str
    images: dict[str, int]
    median_age: float | None  # in training: the constant guess with the least MAE
    skipped: dict[str, int]
    leaks: int
    digest: str


def store_selection(
    folder: Path, name: str, data: DataSet, chosen: Selection, aligner: Aligner, needed: list[str], watcher: Watcher
) -> StoreSummary:
    """`needed` names the splits that must have images."""
    require_space(folder, stored_bytes(len(chosen.records), aligner.size), "the LMDBs")
    with aligner.remembering() as remembering, watcher.task(f"Preparing {name}", len(chosen.records)) as advance:
        digest = write_store(folder, chosen.records, remembering, data.centred, advance)
    store = Store(folder)
    skipped = with_skipped(
        chosen.skipped, ((row["status"], row["image"]) for row in store.rows() if row["status"] != OK)
    )
    for reason, names in skipped.items():
        log.warning("Left out %d image(s), %s; for example %s.", len(names), reason, names[0])
    images = {split: len(store.ages[split]) for split in MIN_IMAGES}
    counts = f"{images['train']:,} training, {images['val']:,} validation and {images['test']:,} test images"
    if any(images[split] < MIN_IMAGES[split] for split in needed):
        needs = ", ".join(f"{MIN_IMAGES[split]} for {split}" for split in needed)
        hint = " If the images are face crops already, give --aligned." * (NO_FACE in skipped)
        raise InputError(f"Too little data: {name} gives {counts}. The least is {needs}.{hint}")
    log.info("%s: %s.", name, counts)
    return StoreSummary(
        source=name,
        layout=data.layout,
        terms=data.terms,
        grouped=data.grouped,
        protocol=chosen.protocol,
        images=images,
        median_age=statistics.median(store.ages["train"]) if images["train"] else None,
        skipped={reason: len(names) for reason, names in skipped.items()},
        leaks=sum(store.test_rows[place]["status"] == OK for place in chosen.leaks),
        digest=digest,
    )


def write_store(
    folder: Path, records: Sequence[Record], aligner: Aligner, centred: bool, advance: Callable[[float], None]
) -> str:
    """Write the records in their order, and return a digest of the training and validation data."""
    folder.mkdir(exist_ok=True)
    total = np.zeros((3, aligner.size, aligner.size), np.int64)
    statuses: dict[str, list[str]] = {split: [] for split in ("train", "val", "test")}
    members = {split: [record for record in records if record.split == split] for split in statuses}
    digests = {split: xxhash.xxh3_128() for split in statuses}

    def encode(chunk: tuple[Record, ...]) -> tuple[list[bytes | str], np.ndarray]:
        """Each record's Datum or the reason why it has none, and the sum of their pixels."""
        results, planes = list[bytes | str](), np.empty(total.shape, np.uint8)
        pixel_sum = np.zeros(total.shape, np.uint16)
        for record in chunk:
            face = aligner.labelled_face(record.path, record.point, centred)
            if isinstance(face, str) or record.age is None:
                results.append(face if isinstance(face, str) else NO_AGE)
            else:
                cv2.split(face, list(planes))
                pixel_sum += planes
                results.append(image_record(planes, record.age))
        return results, pixel_sum

    def datums(split: str) -> Iterator[bytes]:
        for results, pixel_sum in in_parallel(encode, batched(members[split], CHUNK), at_once=1):
            if split == "train":
                np.add(total, pixel_sum, out=total)
            for result in results:
                statuses[split].append(result if isinstance(result, str) else OK)
                if isinstance(result, bytes):
                    digests[split].update(result)
                    yield result
            advance(len(results))

    for split in statuses:
        write_database(folder / split, datums(split))
    write_mean(folder / MEAN_FILE, (total / max(statuses["train"].count(OK), 1)).astype(np.float32))
    index = (
        (record.name, record.age, split, status, record.subject, record.sex, record.race)
        for split in statuses
        for record, status in zip(members[split], statuses[split], strict=True)
    )
    write_whole(folder / INDEX_FILE, format_table(COLUMNS, index))
    return fingerprint(digests["train"].digest(), digests["val"].digest())
