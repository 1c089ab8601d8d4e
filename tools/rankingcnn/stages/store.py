"""One data set's LMDBs in a run: the pixels once, and labels for each question asked of them."""

import csv
import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from agefaces.images import read_face
from agefaces.records import Record
from agefaces.tables import format_table
from rankingcnn.engines.interface import count_cores
from rankingcnn.files import building, fingerprint, write_whole
from rankingcnn.formats.databases import image_record, label_record, read_database, write_database
from rankingcnn.formats.schema import TEST, TRAIN
from rankingcnn.formats.weights import write_mean
from rankingcnn.model import MEAN_FILE
from rankingcnn.nets import Feed
from rankingcnn.voting import chunks

INDEX_FILE = "images.csv"
COLUMNS = ("image", "age", "split", "status", "subject", "sex", "race")
PHASES = {TRAIN: "train", TEST: "val"}  # Caffe's TEST phase never sees our test images
OK = "ok"


@dataclass(frozen=True)
class Store:
    """images.csv lists every image with its status; those that are `ok` are in the LMDBs, in that order."""

    folder: Path

    @cached_property
    def rows(self) -> list[dict[str, str]]:
        with (self.folder / INDEX_FILE).open(newline="", encoding="utf-8", errors="surrogateescape") as file:
            return list(csv.DictReader(file))

    def ages(self, split: str) -> list[int]:
        return [int(row["age"]) for row in self.rows if row["split"] == split and row["status"] == OK]

    def label(self, name: str, label_of_age: Callable[[int], int], with_images: bool = False) -> None:
        """Write the train and val LMDBs for one question, unless they are there."""
        if (self.folder / name).exists():
            return
        with building(self.folder / name) as folder:
            for split in PHASES.values():
                if with_images:
                    stored = read_database(self.folder / split)
                    records = (image_record(image, label_of_age(age)) for image, age in stored)
                else:
                    ages = self.ages(split)
                    by_age = {age: label_record(label_of_age(age)) for age in set(ages)}
                    records = (by_age[age] for age in ages)
                write_database(folder / split, records)

    def feeds(self, seen_as: str, name: str, with_images: bool = False) -> dict[int, Feed]:
        """`seen_as` is the path to this store from the job's folder."""
        own = {phase: f"{seen_as}/{name}/{split}" for phase, split in PHASES.items()}
        if with_images:
            return {phase: Feed(path, None) for phase, path in own.items()}
        return {phase: Feed(f"{seen_as}/{PHASES[phase]}", path) for phase, path in own.items()}


def write_store(folder: Path, records: Sequence[Record], size: int, aligned: bool, advance: Callable[[float], None]) -> str:
    """Write the records in their order, and return a digest of the training and validation data."""
    folder.mkdir(exist_ok=True)
    total, count = np.zeros((3, size, size), np.int64), 0
    index = []
    digests = {split: hashlib.sha256() for split in ("train", "val", "test")}

    def datums(split: str, pool: ThreadPoolExecutor) -> Iterator[bytes]:
        nonlocal count
        for chunk in chunks((record for record in records if record.split == split), 128):
            faces = pool.map(partial(read_face, size=size, aligned=aligned), (record.path for record in chunk))
            for record, face in zip(chunk, faces, strict=True):
                status = face if isinstance(face, str) else "no usable age" if record.age is None else OK
                index.append((record.name, record.age, split, status, record.subject, record.sex, record.race))
                if isinstance(face, str) or record.age is None:
                    continue
                planes = np.ascontiguousarray(face.transpose(2, 0, 1))
                if split == "train":
                    np.add(total, planes, out=total)
                    count += 1
                datum = image_record(planes, record.age)
                digests[split].update(datum)
                yield datum
            advance(len(chunk))

    with ThreadPoolExecutor(count_cores()) as pool:
        for split in digests:
            write_database(folder / split, datums(split, pool))
    write_mean(folder / MEAN_FILE, (total / max(count, 1)).astype(np.float32))
    write_whole(folder / INDEX_FILE, format_table(COLUMNS, index))
    return fingerprint(digests["train"].digest(), digests["val"].digest())
