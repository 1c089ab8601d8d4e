"""Digests, under which finished things are checked and reused."""

import hashlib
from pathlib import Path


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*parts: object) -> str:
    """A digest of plain values: strings, bytes, numbers and sequences of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
