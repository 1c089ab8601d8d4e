"""Work that no longer fits a run's settings is set aside, never destroyed."""

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

from rankingcnn.documents import write_document
from rankingcnn.files import unused_name
from rankingcnn.jobs import RECORD_FILE, JobRecord, is_claimed, read_record

log = logging.getLogger(__name__)

SUPERSEDED = "superseded"


def claim_folders(run_folder: Path, wanted: Iterable[tuple[Path, str]]) -> None:
    """Give each folder to the job with that fingerprint. Other work is shelved, and shelved work returns."""
    shelf, shelved, restored = run_folder / SUPERSEDED, 0, 0
    for folder, fingerprint in wanted:
        if is_claimed(folder, fingerprint):
            continue
        record = read_record(folder)
        if any(folder.glob("*.caffemodel")):
            shelf.mkdir(exist_ok=True)
            place = shelf / f"{folder.name}-{record.fingerprint[:16] if record else 'unknown'}"
            folder.rename(unused_name(place) if place.exists() else place)
            shelved += 1
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        if (earlier := shelf / f"{folder.name}-{fingerprint[:16]}").exists():
            earlier.rename(folder)
            restored += 1
        else:
            folder.mkdir()
            write_document(folder / RECORD_FILE, JobRecord(fingerprint=fingerprint))
    if shelved:
        log.warning("The data, base or settings changed. %d earlier net(s) moved to %s.", shelved, shelf)
    if restored:
        log.info("%d net(s) that fit these settings came back from %s.", restored, shelf)


def shelve(run_folder: Path, *names: str) -> None:
    if found := [name for name in names if (run_folder / name).exists()]:
        shelf = unused_name(run_folder / SUPERSEDED / "results")
        shelf.mkdir(parents=True)
        for name in found:
            (run_folder / name).rename(shelf / name)
        log.warning("Earlier results that no longer fit moved to %s.", shelf)
