"""Arrays that took long to compute, kept in a run under a fingerprint."""

import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rankingcnn.files import writing

CACHE_FOLDER = "cache"


def cached_arrays(run_folder: Path, name: str, key: str, compute: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
    """The arrays that were saved under this key, or else new ones."""
    path = run_folder / CACHE_FOLDER / f"{name}.npz"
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
