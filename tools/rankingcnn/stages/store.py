"""One data set's LMDBs in a run: the pixels once, and labels for each question asked of them."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash

from agefaces.images import OK
from agefaces.sheet import contact_sheet
from rankingcnn.digests import fingerprint
from rankingcnn.errors import RunError
from rankingcnn.files import building
from rankingcnn.formats.databases import (
    Planes,
    count_records,
    image_record,
    label_record,
    read_database,
    write_database,
)
from rankingcnn.formats.schema import TEST, TRAIN
from rankingcnn.heads import Label
from rankingcnn.nets import Feed
from rankingcnn.ranking import Reals

INDEX_FILE = "images.csv"
COLUMNS = ("image", "age", "split", "status", "subject", "sex", "race")
PHASES = {TRAIN: "train", TEST: "val"}  # Caffe's TEST phase never sees our test images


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
