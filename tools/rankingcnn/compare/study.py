"""Running the comparison, one method at a time, so that a stop loses little."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from agefaces.images import OK
from agefaces.inspection import sex_by_age
from rankingcnn.compare.baselines import Baselines
from rankingcnn.compare.comparison import METHODS, Comparison, Findings
from rankingcnn.documents import read_document, write_document
from rankingcnn.errors import InputError
from rankingcnn.formats.logs import read_log, training_seconds
from rankingcnn.formats.weights import read_weights
from rankingcnn.jobs import LOG_FILE
from rankingcnn.metrics import ranker_accuracies
from rankingcnn.model import ranker_file
from rankingcnn.predictions import Predictions, read_predictions
from rankingcnn.run import Run
from rankingcnn.stages import results
from rankingcnn.stages.evaluate import METHOD, evaluated
from rankingcnn.stages.planning import BASE_FOLDER
from rankingcnn.stages.reporting import write_report

log = logging.getLogger(__name__)


def compare(run: Run, wanted: Sequence[str]) -> Predictions:
    if unknown := [name for name in wanted if name not in METHODS]:
        raise InputError(f"There is no method {unknown[0]!r}. These are known: {', '.join(METHODS)}.")
    if run.recipe.head != "separate":
        raise InputError(f"The paper compares separate rankers, and the {run.recipe.name} recipe has one net.")
    data, model, metrics = evaluated(run)
    run.save()
    store, card, path = data.store, model.card, run.folder / results.COMPARISON_FILE
    ranker = read_weights(model.verified(ranker_file(card.thresholds[0])))
    comparison = (read_document(path, Comparison) if path.exists() else Comparison()).model_copy(
        update={
            "sex_by_age": sex_by_age((row["sex"], int(row["age"])) for row in store.rows() if row["status"] == OK),
            "base_seconds": training_seconds(read_log(run.folder / BASE_FOLDER / LOG_FILE)),
            "training_images": len(store.ages["train"]),
            "parameters": sum(math.prod(blob.shape) for blobs in ranker.values() for blob in blobs),
        }
    )
    table, baselines = read_predictions(run.folder / results.PREDICTIONS_FILE), Baselines(run, data, model, metrics)
    ages = np.array(store.ages["test"], float)
    for name in dict.fromkeys([METHOD, *(wanted or METHODS)]):
        outcome = baselines.outcome(name)
        rankers = ranker_accuracies(outcome.votes, ages, card.thresholds) if outcome.votes.size else {}
        comparison.methods[name] = Findings(
            **{key: getattr(outcome, key) for key in ("setting", "trials", "validation_mae", "training_seconds")},
            seconds_per_image=outcome.testing_seconds / len(ages),
            accuracies={k: ranker["accuracy"] for k, ranker in rankers.items()},
        )
        if name == "ranker_features_ranking_svm":
            comparison.worst_training_cost = baselines.worst_training_cost()
        if name != METHOD:
            table = table.adding({name: store.by_test_row(outcome.estimates)})
        table.write(run.folder / results.PREDICTIONS_FILE)
        write_document(path, comparison)
        log.info("%s: validation MAE %.2f with %s.", name, outcome.validation_mae, outcome.setting)
    write_report(run.folder, card, metrics)
    log.info("The report is %s", run.folder / results.REPORT_FILE)
    return table
