"""One data set's LMDBs in a run: the pixels once, and labels for each question asked of them."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import xxhash

from agefaces.alignment import Aligner
from agefaces.detections import Detections
from agefaces.images import OK
from agefaces.parallel import chunks, in_parallel
from agefaces.records import NO_AGE, Record
from agefaces.sheet import contact_sheet
from agefaces.tables import format_table
from rankingcnn.errors import RunError
from rankingcnn.files import building, fingerprint, write_whole
from rankingcnn.formats.databases import (
    Planes,
    count_records,
    image_record,
    label_record,
    read_database,
    write_database,
)
from rankingcnn.formats.schema import TEST, TRAIN
from rankingcnn.formats.weights import write_mean
from rankingcnn.heads import Label
from rankingcnn.model import MEAN_FILE
from rankingcnn.nets import Feed
from rankingcnn.ranking import Reals

INDEX_FILE = "images.csv"
COLUMNS = ("image", "age", "split", "status", "subject", "sex", "race")
PHASES = {TRAIN: "train", TEST: "val"}  # Caffe's TEST phase never sees our test images
CHUNK = 16  # at most 257, for the sum of its pixels to fit in 16 bits


@dataclass(frozen=True)
class Store:
    """images.csv lists every image with its status; those that are `ok` are in the LMDBs, in that order."""

    folder: Path

    def rows(self) -> Iterator[dict[str, str]]:
        with (self.folder / INDEX_FILE).open(newline="", encoding="utf-8", errors="surrogateescape") as file:
            yield from csv.DictReader(file)

    @cached_property
    def ages(self) -> dict[str, list[int]]:
        """By split, of the images in the LMDBs."""
        ages = defaultdict(list)
        for row in self.rows():
            if row["status"] == OK:
                ages[row["split"]].append(int(row["age"]))
        return ages

    @cached_property
    def test_rows(self) -> list[dict[str, str]]:
        return [row for row in self.rows() if row["split"] == "test"]

    @cached_property
    def test_set(self) -> str:
        """A fingerprint of the test images' names and labels."""
        return fingerprint(self.test_rows)

    @cached_property
    def test_pixels(self) -> str:
        digest = xxhash.xxh3_128(self.test_set.encode())
        for face in self.faces("test"):
            digest.update(face.tobytes())
        return digest.hexdigest()

    def by_test_row(self, answers: Reals) -> Reals:
        """Answers for the images of the test LMDB, with NaN put in for the test rows that have no image."""
        rows = np.full((len(self.test_rows), *answers.shape[1:]), np.nan)
        rows[[row["status"] == OK for row in self.test_rows]] = answers
        return rows

    def faces(self, split: str) -> Iterator[Planes]:
        return (face for face, _ in read_database(self.folder / split))

    def has(self, name: str) -> bool:
        """Whether the LMDBs of that question are there, and whole."""
        with suppress(RunError):
            return all(count_records(self.folder / name / split) == len(self.ages[split]) for split in PHASES.values())
        return False

    def label(self, name: str, label_of_age: Callable[[int], Label], with_images: bool = False) -> None:
        """Write the train and val LMDBs for one question, unless they are there."""
        if self.has(name):
            return
        with building(self.folder / name) as folder:
            for split in PHASES.values():
                records: Iterator[bytes]
                if with_images:
                    stored = read_database(self.folder / split)
                    records = (image_record(image, int(label_of_age(age))) for image, age in stored)
                else:
                    by_age = {age: label_record(label_of_age(age)) for age in set(self.ages[split])}
                    records = map(by_age.__getitem__, self.ages[split])
                write_database(folder / split, records)

    def sheet(self) -> bytes:
        """A contact sheet of the first training images, with their ages."""
        return contact_sheet((face.transpose(1, 2, 0), str(age)) for face, age in read_database(self.folder / "train"))

    @staticmethod
    def feeds(seen_as: str, name: str, with_images: bool = False) -> dict[int, Feed]:
        """`seen_as` is the path to this store from the job's folder."""
        own = {phase: f"{seen_as}/{name}/{split}" for phase, split in PHASES.items()}
        if with_images:
            return {phase: Feed(path, None) for phase, path in own.items()}
        return {phase: Feed(f"{seen_as}/{PHASES[phase]}", path) for phase, path in own.items()}


def write_store(
    folder: Path, records: Sequence[Record], aligner: Aligner, centred: bool, advance: Callable[[float], None]
) -> str:
    """Write the records in their order, and return a digest of the training and validation data."""
    folder.mkdir(exist_ok=True)
    total = np.zeros((3, aligner.size, aligner.size), np.int64)
    statuses: dict[str, list[str]] = {split: [] for split in ("train", "val", "test")}
    members = {split: [record for record in records if record.split == split] for split in statuses}
    digests = {split: xxhash.xxh3_128() for split in statuses}

    def encode(chunk: list[Record]) -> tuple[list[bytes | str], np.ndarray]:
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
        for results, pixel_sum in in_parallel(encode, chunks(members[split], CHUNK), at_once=1):
            if split == "train":
                np.add(total, pixel_sum, out=total)
            for result in results:
                statuses[split].append(result if isinstance(result, str) else OK)
                if isinstance(result, bytes):
                    digests[split].update(result)
                    yield result
            advance(len(results))

    with closing(Detections()) as detections:
        aligner = replace(aligner, detect=detections.detect)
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
