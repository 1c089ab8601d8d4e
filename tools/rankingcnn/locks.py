"""Knowing a folder as a run or a study, and letting one command at a time work on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from rankingcnn.errors import InputError, RunError

RUN_FILE, STUDY_FILE = "run.json", "study.json"
LOCK_FILE = ".lock"
OWN_NAMES = (
    *("data", "drawn", "backbone", "base", "rankers", "probes", "baselines", "cache", "crossval", "systems", "slurm"),
    *("members", "exhibits", "faces.csv"),
    *("predictions.csv", "votes.csv", "metrics.json", "comparison.json", "report.html"),
)


@contextmanager
def locked(folder: Path, own_file: str) -> Iterator[None]:
    """Have a run's or a study's folder to ourselves. `own_file` is what marks it as one."""
    marks = [name for name in (RUN_FILE, STUDY_FILE, LOCK_FILE) if (folder / name).exists()]
    is_ours = own_file in marks or marks == [LOCK_FILE]
    if folder.is_file() or (not is_ours and (marks or any((folder / name).exists() for name in OWN_NAMES))):
        raise InputError(f"{folder} is not a run of this kind, which would overwrite what is in it. Name another.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(timeout=0.5)  # `status` holds it for an instant
    except filelock.Timeout:
        raise RunError(f"Another command is working on {folder}. Wait for it, or name another run.") from None
    try:
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / LOCK_FILE, timeout=0):
            return False
    except OSError:  # held, or not ours to take: then the logs will tell
        return True
