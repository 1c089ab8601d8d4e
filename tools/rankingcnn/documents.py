"""Small text files: prototxts, and recipes and records that are checked as they are read."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rankingcnn.errors import InputError
from rankingcnn.files import write_whole

MAX_TEXT_BYTES = 10_000_000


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


def read_document[Document: BaseModel](path: Path, kind: type[Document]) -> Document:
    with validating(path):
        return kind.model_validate_json(read_text(path))


def read_versioned[Document: BaseModel](path: Path, kind: type[Document], newest: int) -> Document:
    with suppress(ValueError, TypeError, KeyError, RecursionError):  # the full check below reports these
        if (version := json.loads(read_text(path))["format_version"]) > newest:
            raise InputError(f"{path.parent} has format version {version}, which needs a newer rankingcnn.")
    return read_document(path, kind)


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not {kind} in TOML: {error}.") from None


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(document, indent=2) + "\n")


def write_document(path: Path, document: BaseModel) -> None:
    write_whole(path, document.model_dump_json(indent=2) + "\n")
