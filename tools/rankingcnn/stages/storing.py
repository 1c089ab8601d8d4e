"""Storing the chosen images of one data set, and saying what became of them."""

import logging
import statistics
from pathlib import Path

from pydantic import BaseModel

from agefaces.alignment import NO_FACE, Aligner
from agefaces.images import OK
from agefaces.records import DataSet, with_skipped
from rankingcnn.errors import InputError
from rankingcnn.files import require_space
from rankingcnn.formats.databases import stored_bytes
from rankingcnn.stages.selection import Selection
from rankingcnn.stages.store import Store, write_store
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)

MIN_IMAGES = {"train": 20, "val": 2, "test": 1}


class StoreSummary(BaseModel):
    source: str  # without its folder, since this goes into the model and the report
    layout: str
    terms: str
    grouped: bool
    protocol: str
    images: dict[str, int]
    median_age: float | None  # in training: the constant guess with the least MAE
    skipped: dict[str, int]
    leaks: int
    digest: str


def store_selection(
    folder: Path, name: str, data: DataSet, chosen: Selection, aligner: Aligner, needed: list[str], watcher: Watcher
) -> StoreSummary:
    """`needed` names the splits that must have images."""
    require_space(folder, stored_bytes(len(chosen.records), aligner.size), "the LMDBs")
    with watcher.task(f"Preparing {name}", len(chosen.records)) as advance:
        digest = write_store(folder, chosen.records, aligner, data.centred, advance)
    store = Store(folder)
    skipped = with_skipped(
        chosen.skipped, ((row["status"], row["image"]) for row in store.rows() if row["status"] != OK)
    )
    for reason, names in skipped.items():
        log.warning("Left out %d image(s), %s; for example %s.", len(names), reason, names[0])
    images = {split: len(store.ages[split]) for split in MIN_IMAGES}
    counts = f"{images['train']:,} training, {images['val']:,} validation and {images['test']:,} test images"
    if any(images[split] < MIN_IMAGES[split] for split in needed):
        needs = ", ".join(f"{MIN_IMAGES[split]} for {split}" for split in needed)
        hint = " If the images are face crops already, give --aligned." * (NO_FACE in skipped)
        raise InputError(f"Too little data: {name} gives {counts}. The least is {needs}.{hint}")
    log.info("%s: %s.", name, counts)
    return StoreSummary(
        source=name,
        layout=data.layout,
        terms=data.terms,
        grouped=data.grouped,
        protocol=chosen.protocol,
        images=images,
        median_age=statistics.median(store.ages["train"]) if images["train"] else None,
        skipped={reason: len(names) for reason, names in skipped.items()},
        leaks=chosen.leaks,
        digest=digest,
    )
