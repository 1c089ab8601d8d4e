"""Writing files so that a kill never leaves half of one under its final name."""

import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel, ValidationError

from rankingcnn.errors import InputError, RunError

Document = TypeVar("Document", bound=BaseModel)

MAX_TEXT_BYTES = 10_000_000


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)  # on a full disk, its room is wanted
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_whole(path: Path, content: bytes | str) -> None:
    with writing(path) as file:
        file.write(content.encode(errors="surrogateescape") if isinstance(content, str) else content)


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """A scratch folder that takes the place of `folder` once the block has succeeded."""
    partial = folder.with_name(f".{folder.name}.partial")
    old = folder.with_name(f".{folder.name}.old")
    for leftover in (partial, old):
        shutil.rmtree(leftover, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        if folder.exists():
            folder.rename(old)
        partial.rename(folder)
    finally:
        for leftover in (partial, old):
            shutil.rmtree(leftover, ignore_errors=True)


def unused_name(wanted: Path) -> Path:
    """`wanted` with the first free number after it."""
    number = 1
    while (candidate := wanted.with_name(f"{wanted.name}-{number}")).exists():
        number += 1
    return candidate


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*parts: object) -> str:
    """A digest of plain values: strings, bytes, numbers and sequences of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def read_text(path: Path) -> str:
    """A prototxt, recipe or JSON file."""
    if not path.is_file():
        raise InputError(f"{path} is missing.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than such a file may be ({MAX_TEXT_BYTES // 10**6} MB).")
    return path.read_text(encoding="utf-8-sig", errors="replace")


@contextmanager
def validating(source: object) -> Iterator[None]:
    """Turn a failed check of a document's fields into one plain message."""
    try:
        yield
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors()[:5])
        raise InputError(f"{source} is not valid. {'; '.join(faults)}.") from None


def read_document(path: Path, kind: type[Document]) -> Document:
    with validating(path):
        return kind.model_validate_json(read_text(path))


def read_versioned(path: Path, kind: type[Document], newest: int) -> Document:
    with suppress(ValueError, TypeError, KeyError, RecursionError):  # the full check below reports these
        if (version := json.loads(read_text(path))["format_version"]) > newest:
            raise InputError(f"{path.parent} has format version {version}, which needs a newer rankingcnn.")
    return read_document(path, kind)


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(document, indent=2) + "\n")


def write_document(path: Path, document: BaseModel) -> None:
    write_whole(path, document.model_dump_json(indent=2) + "\n")


def cached_arrays(path: Path, key: str, compute: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
    """The arrays that were saved under this key, or else new ones."""
    import numpy as np

    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as saved:
        if saved["key"] == key:
            return _plain({name: saved[name] for name in saved if name != "key"})
    arrays = {name: np.asarray(value) for name, value in compute().items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path) as file:
        np.savez(file, allow_pickle=False, key=key, **arrays)
    return _plain(arrays)


def _plain(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: array if array.ndim else array.item() for name, array in arrays.items()}


def require_space(folder: Path, needed: float, purpose: str) -> None:
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if free < needed:
        raise RunError(
            f"Too little disk space for {purpose}: {needed / 1e6:,.0f} MB are needed in {folder}, "
            f"and {free / 1e6:,.0f} MB are free."
        )
