"""LMDBs of Caffe's Datum records."""

import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import lmdb
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from rankingcnn.errors import RunError
from rankingcnn.formats.schema import Datum

Planes = NDArray[np.uint8]  # (..., channels, height, width) in BGR order, as Caffe stores images

BYTES_PER_COMMIT = 2_000_000  # few enough to stay in the processor's cache
BYTES_PER_READ = 8_000_000
PAGE_BYTES = 4096
KEY = b"%08d"


def image_record(image: Planes, label: int) -> bytes:
    channels, height, width = image.shape
    datum = Datum(channels=channels, height=height, width=width, data=image.tobytes(), label=label)
    return bytes(datum.SerializeToString())


def label_record(label: int | Planes) -> bytes:
    """A Data layer needs an image in each record: a single pixel, or one whose channels are the targets."""
    if isinstance(label, np.ndarray):
        return image_record(label[:, None, None], 0)
    return image_record(np.zeros((1, 1, 1), np.uint8), label)


def stored_bytes(images: int, size: int) -> int:
    """The most room that size x size colour images take in an LMDB."""
    return images * (3 * size * size + PAGE_BYTES)


def write_database(path: Path, records: Iterable[bytes]) -> None:
    """Caffe reads in the order of the keys, which here is the order given."""
    stream, written = iter(records), 0
    with (
        _reporting(path),
        lmdb.open(str(path), lock=False, sync=False) as database,
        (path / "data.mdb").open("r+b") as file,
        ThreadPoolExecutor(1) as disk,
    ):
        flushing, room = disk.submit(lambda: None), 0
        for first in stream:
            batch = [first, *itertools.islice(stream, BYTES_PER_COMMIT // (len(first) + 64))]
            if room < (needed := os.fstat(file.fileno()).st_size + 8 * (BYTES_PER_COMMIT + len(first))):
                database.set_mapsize(room := 2 * needed)
            with database.begin(write=True) as transaction:
                keys = map(KEY.__mod__, range(written, written := written + len(batch)))
                transaction.cursor().putmulti(zip(keys, batch, strict=True), append=True)
            if flushing.done():  # the disk works alongside, so that little is left to wait for at the end
                flushing.result()
                flushing = disk.submit(os.fsync, file.fileno())
        flushing.result()
        database.sync(True)


def read_database(path: Path, start: int = 0, count: int | None = None) -> Iterator[tuple[Planes, int]]:
    """Images and labels in Caffe's order, from record `start`; `count` of them wraps at the end.

    The file is opened anew for each few megabytes. That keeps its pages out of this process's memory,
    and lets several readers share it, which py-lmdb otherwise refuses.
    """
    with _opened(path) as database, database.begin() as transaction:
        total = database.stat()["entries"]
        if not total:
            raise RunError(f"The database {path} is empty.")
        key = next(itertools.islice(transaction.cursor().iternext(values=False), start % total, None))
    left = total - start if count is None else count
    while left > 0:
        with _opened(path) as database, database.begin() as transaction:
            cursor, records, room = transaction.cursor(), list[bytes](), BYTES_PER_READ
            cursor.set_key(key)
            while room > 0 and len(records) < min(left, 4096):
                records.append(cursor.value())
                room -= len(records[-1])
                if not cursor.next():
                    cursor.first()
            key = cursor.key()
        left -= len(records)
        yield from (_decode(record, path) for record in records)


def pick_images(path: Path, numbers: Iterable[int]) -> tuple[Planes, ...]:
    """From a database that `write_database` made, whose keys are the records' numbers."""
    with _opened(path) as database, database.begin() as transaction:
        return tuple(_decode(transaction.get(KEY % number, b""), path)[0] for number in numbers)


def count_records(path: Path) -> int:
    with _opened(path) as database:
        return int(database.stat()["entries"])


def _decode(record: bytes, path: Path) -> tuple[Planes, int]:
    with _reporting(path):
        datum = Datum.FromString(record)
    data, shape = datum.data, (datum.channels, datum.height, datum.width)
    if datum.encoded or len(data) != shape[0] * shape[1] * shape[2]:
        raise RunError(f"The database {path} holds `encoded` or `float_data` records; only raw ones are read.")
    return np.frombuffer(data, np.uint8).reshape(shape), datum.label


@contextmanager
def _opened(path: Path) -> Iterator[lmdb.Environment]:
    with _reporting(path), lmdb.open(str(path), readonly=True, lock=False) as database:
        # Touching a page past the end of a truncated file would kill the process.
        if (path / "data.mdb").stat().st_size <= database.info()["last_pgno"] * database.stat()["psize"]:
            raise RunError(f"The database {path} is truncated.")
        yield database


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except (lmdb.Error, DecodeError) as error:
        raise RunError(f"The database {path} cannot be used: {error}") from None
