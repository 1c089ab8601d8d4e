"""Cross-validation: a whole run for each fold, and the mean and spread of their results."""

import logging
from dataclasses import replace

import numpy as np

from agefaces.splits import FOLDS
from rankingcnn.files import write_json
from rankingcnn.predictions import joined, read_predictions
from rankingcnn.run import Run, open_run
from rankingcnn.stages.evaluate import METHOD, evaluate
from rankingcnn.stages.results import METRICS_FILE, PREDICTIONS_FILE

log = logging.getLogger(__name__)

CROSSVAL_FOLDER = "crossval"


def cross_validate(run: Run, search: bool) -> None:
    folder, folds, tables = run.folder / CROSSVAL_FOLDER, [], []
    for name in (METRICS_FILE, PREDICTIONS_FILE):  # they only sum up the folds, which may now change
        (folder / name).unlink(missing_ok=True)
    for fold in range(FOLDS):
        log.info("Fold %d of 0-%d.", fold, FOLDS - 1)
        own = {"fold": fold, "out": run.out.with_name(f"{run.out.name}-fold_{fold}")}
        with open_run(folder / f"fold_{fold}", run.settings.model_dump() | own, run.watcher) as part:
            folds.append(evaluate(part, search))
        run.save()
        table = read_predictions(part.folder / PREDICTIONS_FILE)
        tables.append(replace(table, described={**table.described, "fold": [str(fold)] * len(table.images)}))
    joined(tables, [METHOD]).write(folder / PREDICTIONS_FILE)
    values = {name: np.array([metrics[name] for metrics in folds]) for name in ("mae", "cs")}
    summary = {
        name: {"mean": each.mean(axis=0).tolist(), "std": each.std(axis=0, ddof=1).tolist()}
        for name, each in values.items()
    }
    kept = [{name: metrics[name] for name in ("n", "mae", "cs", "leaks")} for metrics in folds]
    document = {"protocol": folds[0]["data"]["protocol"], **summary, "folds": kept}
    write_json(folder / METRICS_FILE, document)
    log.info(
        "MAE %.2f years over %d folds, with a standard deviation of %.2f. The results are in %s",
        *(summary["mae"]["mean"], FOLDS, summary["mae"]["std"], folder),
    )
