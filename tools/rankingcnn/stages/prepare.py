"""From a data set to splits, LMDBs and the mean."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from agefaces import drawn
from agefaces.readers import read_data_set
from agefaces.records import DataSet
from rankingcnn.errors import InputError
from rankingcnn.files import building, fingerprint, read_document, require_space, write_document
from rankingcnn.formats.databases import stored_bytes
from rankingcnn.run import Run
from rankingcnn.stages.selection import Selection, select, select_for_pretraining
from rankingcnn.stages.store import OK, Store, write_store

log = logging.getLogger(__name__)

DATA_FOLDER, PRETRAIN_FOLDER, SUMMARY_FILE = "data", "pretrain", "summary.json"
MIN_IMAGES = {"train": 20, "val": 2, "test": 1}


class StoreSummary(BaseModel):
    source: str  # without its folder, since this goes into the model and the report
    layout: str
    terms: str
    images: dict[str, int]
    skipped: dict[str, int]
    leaks: int
    digest: str


class Summary(BaseModel):
    settings: str  # a fingerprint of the settings that shaped the data
    files: str  # and one of the source's labels, sizes and dates
    ages: tuple[int, int]
    main: StoreSummary
    pretrain: StoreSummary | None
    databases: dict[str, int]  # bytes, to notice a file that was lost or cut short


@dataclass(frozen=True)
class Prepared:
    store: Store
    summary: Summary


def prepare(run: Run) -> Prepared:
    folder, wishes = run.folder / DATA_FOLDER, run.settings
    shaping = wishes.model_dump_json(include={"data", "pretrain_data", "ages", "split", "fold", "seed", "aligned"})
    settings = fingerprint(shaping, run.recipe.image_size)
    summary = _intact_summary(folder, settings)
    gone = [path for path in (wishes.data, wishes.pretrain_data) if path and not path.exists()]
    if summary and gone and not run.told & {"data", "pretrain_data"}:
        log.warning("%s is gone, so the run goes on with the data that it prepared.", gone[0])
        return Prepared(Store(folder), summary)
    data = read_data_set(wishes.data) if wishes.data else _drawn_faces(run)
    extra = read_data_set(wishes.pretrain_data) if wishes.pretrain_data else None
    files = fingerprint(_describe_files(data), extra and _describe_files(extra))
    if summary is None or summary.files != files:
        with building(folder) as partial:
            summary = _build(run, partial, data, extra, settings, files)
        run.save()
    return Prepared(Store(folder), summary)


def _build(run: Run, folder: Path, data: DataSet, extra: DataSet | None, settings: str, files: str) -> Summary:
    chosen = select(data, run.settings, run.watcher)
    main = _write(run, folder, run.settings.data, data, chosen, MIN_IMAGES)
    trained = Store(folder).ages("train")
    covered = (min(trained), max(trained))
    if covered[0] == covered[1]:
        raise InputError(f"Every training image has the age {covered[0]}, so there is nothing to rank.")
    ages = run.settings.ages or covered
    if covered != ages:
        threshold, side = (ages[0], "at or below") if covered[0] > ages[0] else (ages[1] - 1, "above")
        raise InputError(
            f"The threshold {threshold} has no training image {side} it: they cover the ages "
            f"{covered[0]}-{covered[1]}. Give AGES={covered[0]}-{covered[1]}, or add images."
        )
    if outside := sum(not ages[0] <= age <= ages[1] for age in Store(folder).ages("test")):
        log.warning("%d test images lie outside the ages %d-%d. They stay in the test.", outside, *ages)
    if main.leaks:
        log.warning("The given split leaks: %d test images repeat a training image or person.", main.leaks)
    pretrain = None
    if extra:
        chosen = select_for_pretraining(extra, chosen, extra.layout == data.layout, run.settings.seed, run.watcher)
        least = MIN_IMAGES | {"test": 0}
        pretrain = _write(run, folder / PRETRAIN_FOLDER, run.settings.pretrain_data, extra, chosen, least)
    sizes = {path.relative_to(folder).as_posix(): path.stat().st_size for path in folder.rglob("*.mdb")}
    summary = Summary(settings=settings, files=files, ages=ages, main=main, pretrain=pretrain, databases=sizes)
    write_document(folder / SUMMARY_FILE, summary)
    return summary


def _write(
    run: Run, folder: Path, source: Path | None, data: DataSet, chosen: Selection, least: dict[str, int]
) -> StoreSummary:
    name, size = source.name if source else "drawn faces", run.recipe.image_size
    require_space(folder, stored_bytes(len(chosen.records), size), "the LMDBs")
    with run.watcher.task(f"Preparing {name}", len(chosen.records)) as advance:
        digest = write_store(folder, chosen.in_order(run.settings.seed), size, run.settings.aligned, advance)
    rows, skipped = Store(folder).rows, {reason: list(names) for reason, names in chosen.skipped.items()}
    for row in rows:
        if row["status"] != OK:
            skipped.setdefault(row["status"], []).append(row["image"])
    for reason, names in skipped.items():
        log.warning("Left out %d image(s), %s; for example %s.", len(names), reason, names[0])
    images = Counter(row["split"] for row in rows if row["status"] == OK)
    counts = f"{images['train']:,} training, {images['val']:,} validation and {images['test']:,} test images"
    if any(images[split] < number for split, number in least.items()):
        needs = ", ".join(f"{number} for {split}" for split, number in least.items())
        raise InputError(f"Too little data: {name} gives {counts}. The least is {needs}.")
    log.info("%s: %s.", name, counts)
    return StoreSummary(
        source=name,
        layout=data.layout,
        terms=data.terms,
        images=images,
        skipped={reason: len(names) for reason, names in skipped.items()},
        leaks=chosen.leaks,
        digest=digest,
    )


def _drawn_faces(run: Run) -> DataSet:
    log.warning("No DATA was given: using drawn faces and the %s recipe. They prove no accuracy.", run.recipe.name)
    folder = run.folder / "drawn"
    if not folder.exists():
        with building(folder) as partial:
            drawn.draw_data_set(partial)
    return replace(read_data_set(folder / drawn.TABLE), layout="drawn", terms=drawn.TERMS)


def _intact_summary(folder: Path, settings: str) -> Summary | None:
    with suppress(InputError, OSError):
        summary = read_document(folder / SUMMARY_FILE, Summary)
        whole = all((folder / name).stat().st_size == size for name, size in summary.databases.items())
        if whole and summary.settings == settings:
            return summary
    return None


def _describe_files(data: DataSet) -> str:
    def size_and_date(path: Path) -> tuple[int, int] | None:
        with suppress(OSError):
            status = path.stat()
            return status.st_size, status.st_mtime_ns
        return None

    return fingerprint(*((r.name, r.age, r.split, r.subject, r.sex, r.race, size_and_date(r.path)) for r in data.records))
