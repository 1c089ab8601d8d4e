"""Each system's estimates for the study's validation and test photos: trained here, finished, remote or imported."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from agefaces.images import OK
from agefaces.records import NO_TERMS, Record
from agefaces.tables import format_table
from rankingcnn.borderline.portraits import LIST_FILE, Portraits
from rankingcnn.borderline.settings import StudySettings, System
from rankingcnn.errors import InputError
from rankingcnn.files import write_whole
from rankingcnn.model import NET_FILE, Model
from rankingcnn.predictions import Predictions, read_predictions
from rankingcnn.predictor import Predictor
from rankingcnn.ranking import Reals
from rankingcnn.run import open_run
from rankingcnn.services import ask
from rankingcnn.services.interface import Service
from rankingcnn.settings import Placement
from rankingcnn.stages.evaluate import METHOD, evaluated
from rankingcnn.stages.results import PREDICTIONS_FILE
from rankingcnn.stages.validation import validation_estimates
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)

HELD_OUT = ("val", "test")
SYSTEMS_FOLDER = "systems"


def train_system(
    folder: Path, system: System, base: Model | None, wishes: StudySettings, portraits: Portraits, watcher: Watcher
) -> tuple[Model, Reals]:
    """An ordinary run on the study's list. It learns from the training photos alone."""
    ages = [record.age or 0 for record in portraits.of("train")]
    options = wishes.model_dump(include={"seed", "aligned", *Placement.model_fields}) | {
        "data": (folder.parents[1] / LIST_FILE).resolve(),
        "recipe": system.recipe,
        "ages": (min(ages), max(ages)),
        "base": base and base.folder / NET_FILE,
        "base_iterations": system.base_iterations,
        "ranker_iterations": system.iterations,
        "rankers": system.rankers,
        "detector": "mediapipe",  # which has found one face in each of these photos
        "out": folder.resolve() / "model",
    }
    with open_run(folder, options, watcher) as run:
        data, model, _ = evaluated(run)
        validated = [row["image"] for row in data.store.rows() if (row["split"], row["status"]) == ("val", OK)]
        answers = dict(zip(validated, validation_estimates(run, data, model).ages, strict=True))
    tested = read_predictions(folder / PREDICTIONS_FILE)
    return model, _in_order(answers | dict(zip(tested.images, tested.methods[METHOD], strict=True)), portraits)


def check_unseen(name: str, model: Model, portraits: Portraits) -> None:
    own = list(filter(None, [model.card.data, model.card.data.pretrain]))
    terms = {part for data in own for part in data.terms.split("; ")} - {NO_TERMS}
    unnamed = {data.source for data in own if NO_TERMS in data.terms}  # a user's own data is known only by its name
    if terms & set(portraits.census.terms.split("; ")) or unnamed & {LIST_FILE, *portraits.census.by_source}:
        raise InputError(
            f"The model {name} was trained on a data set of this study, so it may have seen its photos. "
            "Put its recipe in a line-up, and the study trains it without them."
        )
    log.warning("Whether %s has seen any of these photos cannot be checked, since it was trained elsewhere.", name)


def finished_system(model: Model, wishes: StudySettings, portraits: Portraits, watcher: Watcher) -> Reals:
    with Predictor(model.folder, wishes.engine, "auto" if wishes.cluster else wishes.gpu.split(",")[0]) as predictor:
        photos = portraits.table(*HELD_OUT).images
        rows = predictor.predict(photos, aligned=wishes.aligned, detector="mediapipe", watcher=watcher)
    return _in_order({row.image: row.age for row in rows if row.age is not None}, portraits)


def remote_system(
    name: str,
    service: Service,
    folder: Path,
    portraits: Portraits,
    limits: tuple[int | None, float | None],
    watcher: Watcher,
) -> dict[str, Reals]:
    """The paper took the low end of AWS's range, and AWS advises its middle. Both ends are kept in a file."""
    table = portraits.table(*HELD_OUT)
    replies = ask(service, lambda: portraits.faces(portraits.of(*HELD_OUT)), *limits, watcher)
    rows = ([image, *reply] for image, reply in zip(table.images, replies, strict=True))
    write_whole(folder / f"{name}.csv", format_table(["image", "status", "low", "high"], rows))
    low, high = np.array([reply[1:] for reply in replies], float).T
    return {name: low} | ({f"{name}_middle": (low + high) / 2} if name == "aws" else {})


def imported_systems(path: Path, records: Sequence[Record]) -> dict[str, Reals]:
    """A row names a photo by its whole path, or by as much of its end as tells it from the others."""
    table = read_predictions(path, required="image")
    rows = _match(table, records, path)
    if not (found := rows >= 0).any():
        raise InputError(f"{path} names none of the study's validation and test photos, which {LIST_FILE} lists.")
    log.info("%s has rows for %s of the %s photos that are held out.", path.name, f"{found.sum():,}", f"{len(rows):,}")
    return {name: np.where(found, estimates[rows], np.nan) for name, estimates in table.methods.items()}


def _match(table: Predictions, records: Sequence[Record], path: Path) -> np.ndarray:
    def parts(name: str) -> tuple[str, ...]:
        return tuple(part for part in PurePosixPath(name.replace("\\", "/").lower()).parts if part != "..")

    names, repeats = {parts(image): row for row, image in enumerate(table.images)}, Counter(map(parts, table.images))
    rows = []
    for whole in (parts(str(record.path.absolute())) for record in records):
        ending = next((whole[start:] for start in range(len(whole)) if whole[start:] in names), None)
        if ending and repeats[ending] > 1:
            raise InputError(f"{path} has more than one row for {table.images[names[ending]]}.")
        rows.append(names[ending] if ending else -1)
    if shared := [row for row, count in Counter(rows).items() if count > 1 and row >= 0]:
        raise InputError(f"In {path}, {table.images[shared[0]]} could be several photos. Give more of its path.")
    return np.array(rows)


def _in_order(answers: Mapping[str, float], portraits: Portraits) -> Reals:
    return np.array([answers.get(image, math.nan) for image in portraits.table(*HELD_OUT).images], float)
