"""A finished model on another data set."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from agefaces.readers import read_data_set
from agefaces.records import NO_TERMS
from rankingcnn.engines import choose_engine
from rankingcnn.errors import InputError
from rankingcnn.locks import RUN_FILE
from rankingcnn.model import Model
from rankingcnn.settings import Settings
from rankingcnn.stages.evaluate import Trial
from rankingcnn.stages.selection import select_for_testing
from rankingcnn.stages.store import Store
from rankingcnn.stages.storing import store_selection
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)


def evaluate_elsewhere(
    model_folder: Path, wishes: Settings, folder: Path | None, search: bool, watcher: Watcher
) -> None:
    if wishes.data is None:
        raise InputError("To test a model, name the images with --data. To test a run, give --run alone.")
    model = Model(model_folder)
    folder = folder or Path("runs", f"{model_folder.resolve().name}_on_{wishes.data.stem}")
    if (folder / RUN_FILE).exists():
        raise InputError(f"{folder} is a run with results of its own. Name another folder.")
    data, engine = read_data_set(wishes.data), choose_engine(wishes.engine, wishes.gpu.split(",")[0], preferred="torch")
    if data.terms == model.card.data.terms != NO_TERMS or wishes.data.name == model.card.data.source:
        log.warning("The model was trained on this data set, so it may have seen these images.")
    chosen = select_for_testing(data, wishes.ages or model.card.ages, watcher)
    aligner = model.aligner(wishes.aligned, wishes.detector)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".faces-", dir=folder) as faces:
        summary = store_selection(Path(faces), wishes.data.name, data, chosen, aligner, ["test"], watcher)
        Trial(model, engine, search, watcher).judge(Store(Path(faces)), summary, folder)
