"""Writing files so that a kill never leaves half of one under its final name."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rankingcnn.errors import RunError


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


def require_space(folder: Path, needed: float, purpose: str) -> None:
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if free < needed:
        raise RunError(
            f"Too little disk space for {purpose}: {needed / 1e6:,.0f} MB are needed in {folder}, "
            f"and {free / 1e6:,.0f} MB are free."
        )
