"""The user's cache, which holds what can be fetched or computed again."""

import json
import os
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

from agefaces.errors import RunError


def cache_folder() -> Path:
    return Path(os.environ.get("RANKINGCNN_CACHE") or platformdirs.user_cache_dir("rankingcnn")).resolve()


class Memory:
    """Answers by key, as JSON in a file of the cache. Threads and processes can share it."""

    def __init__(self, file: str, precious: bool = False) -> None:
        self._path, self._precious, self._lock = cache_folder() / file, precious, threading.Lock()
        self._database: sqlite3.Connection | None = None

    def has(self, key: str) -> bool:
        return self._execute("SELECT 1 FROM photos WHERE key = ?", key) is not None

    def recall(self, key: str, compute: Callable[[], object]) -> Any:
        if known := self._execute("SELECT * FROM photos WHERE key = ?", key):
            return json.loads(known[1])
        answer = json.dumps(compute(), default=str)
        self._execute("INSERT OR IGNORE INTO photos VALUES (?, ?)", key, answer)
        return json.loads(answer)

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()

    def _execute(self, statement: str, *values: str) -> Any:
        try:
            with self._lock:
                if self._database is None:
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    self._database = sqlite3.connect(
                        self._path, timeout=60, isolation_level=None, check_same_thread=False
                    )
                    self._database.execute(f"PRAGMA synchronous = {'FULL' if self._precious else 'OFF'}")
                    self._database.execute("CREATE TABLE IF NOT EXISTS photos (key PRIMARY KEY, answer) WITHOUT ROWID")
                return self._database.execute(statement, values).fetchone()
        except (sqlite3.Error, OSError) as error:
            advice = "Without it, its answers are paid for again" if self._precious else "It is safe to delete"
            raise RunError(f"The cache {self._path} cannot be used ({error}). {advice}.") from None
