"""From a data set to splits, LMDBs and the mean."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from agefaces import drawn
from agefaces.alignment import Aligner, framing_of
from agefaces.detectors import DetectorName
from agefaces.framing import Framing
from agefaces.readers import read_data_set
from agefaces.records import NO_TERMS, DataSet
from rankingcnn.digests import fingerprint
from rankingcnn.dispatch.queue import require_idle
from rankingcnn.documents import read_document, write_document
from rankingcnn.errors import InputError
from rankingcnn.files import building
from rankingcnn.recipe import PAPER_AGES
from rankingcnn.run import Run
from rankingcnn.stages.selection import select, select_for_pretraining
from rankingcnn.stages.store import Store
from rankingcnn.stages.storing import StoreSummary, store_selection

log = logging.getLogger(__name__)

DATA_FOLDER, PRETRAIN_FOLDER, SUMMARY_FILE = "data", "pretrain", "summary.json"
SHAPING_SETTINGS = {"data", "pretrain_data", "ages", "split", "fold", "seed", "aligned"}


class Summary(BaseModel):
    settings: str  # a fingerprint of the settings that shaped the data
    files: str  # and one of the source's labels, sizes and dates
    ages: tuple[int, int]
    framing: Framing | None
    detector: DetectorName
    main: StoreSummary
    pretrain: StoreSummary | None
    leaking: list[int] = []  # the places of the test rows that leak; runs from before 0.3.0 do not say
    databases: dict[str, int]  # bytes of these, the index and the mean, to notice a file that was lost or cut short


@dataclass(frozen=True)
class Prepared:
    store: Store
    summary: Summary


def prepare(run: Run) -> Prepared:
    folder, wishes = run.folder / DATA_FOLDER, run.settings
    own_ages = [] if run.recipe.ages == PAPER_AGES else [run.recipe.ages]
    settings = fingerprint(wishes.model_dump(include=SHAPING_SETTINGS), run.recipe.image_size, run.detector, *own_ages)
    summary = _intact_summary(folder, settings)
    gone = [path for path in (wishes.data, wishes.pretrain_data) if path and not path.exists()]
    if summary and gone and not run.told & {"data", "pretrain_data"}:
        log.warning("%s is gone, so the run goes on with the data that it prepared.", gone[0])
        return Prepared(Store(folder), summary)
    data = read_data_set(wishes.data) if wishes.data else _drawn_faces(run)
    extra = read_data_set(wishes.pretrain_data) if wishes.pretrain_data else None
    files = fingerprint(_describe_files(data), extra and _describe_files(extra))
    if summary is None or summary.files != files:
        require_idle(run.folder)
        if "gpu" in run.told and run.cards[0].isdecimal():
            run.check_engine()  # so that a card which does not work shows before an hour of aligning
        with building(folder) as partial:
            summary = _build(run, partial, data, extra, settings, files)
        run.save()
    return Prepared(Store(folder), summary)


def _build(run: Run, folder: Path, data: DataSet, extra: DataSet | None, settings: str, files: str) -> Summary:
    wishes, watcher = run.settings, run.watcher
    if data.grouped:
        log.warning("The labels are age groups. Errors are measured against a group's middle, not a true age.")
    chosen = select(data, wishes, run.recipe.ages, watcher)
    framing = framing_of([record for record in chosen.records if record.split == "train"], run.detector, wishes.aligned)
    aligner = Aligner(run.recipe.image_size, framing, run.detector, wishes.aligned)
    name = wishes.data.name if wishes.data else "drawn faces"
    main = store_selection(folder, name, data, chosen, aligner, ["train", "val", "test"], watcher)
    ages = _check_ages(Store(folder), wishes.ages)
    if main.leaks:
        log.warning("The %s split leaks: %d test images repeat a training image or person.", main.protocol, main.leaks)
    pretrain = None
    if extra and wishes.pretrain_data:
        same_ids = (extra.layout, extra.terms) == (data.layout, data.terms) or extra.terms == data.terms != NO_TERMS
        others = select_for_pretraining(extra, chosen, same_ids, wishes.seed, watcher)
        name = wishes.pretrain_data.name
        pretrain = store_selection(folder / PRETRAIN_FOLDER, name, extra, others, aligner, ["train", "val"], watcher)
    summary = Summary(
        settings=settings,
        files=files,
        ages=ages,
        framing=framing,
        detector=run.detector,
        main=main,
        pretrain=pretrain,
        leaking=list(chosen.leaks),
        databases={path.relative_to(folder).as_posix(): path.stat().st_size for path in folder.rglob("*.*")},
    )
    write_document(folder / SUMMARY_FILE, summary)
    return summary


def _check_ages(store: Store, wanted: tuple[int, int] | None) -> tuple[int, int]:
    """The model's range, in which every threshold has training images on both sides."""
    covered = (min(store.ages["train"]), max(store.ages["train"]))
    if covered[0] == covered[1]:
        raise InputError(f"Every training image has the age {covered[0]}, so there is nothing to rank.")
    if wanted and covered != wanted:
        threshold, side = (wanted[0], "at or below") if covered[0] > wanted[0] else (wanted[1] - 1, "above")
        raise InputError(
            f"The threshold {threshold} has no training image {side} it: they cover the ages "
            f"{covered[0]}-{covered[1]}. Give AGES={covered[0]}-{covered[1]}, or add images."
        )
    if outside := sum(not covered[0] <= age <= covered[1] for age in store.ages["test"]):
        log.warning("%d test images lie outside the ages %d-%d. They stay in the test.", outside, *covered)
    return covered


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
    digest = hashlib.sha256()
    for r in data.records:
        digest.update(ascii((r.name, r.age, r.split, r.subject, r.sex, r.race, r.point)).encode())
        with suppress(OSError):
            status = r.path.stat()
            digest.update(b"%d %d" % (status.st_size, status.st_mtime_ns))
    return digest.hexdigest()
