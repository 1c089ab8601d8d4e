"""Cross-validation: a whole run for each fold, and the mean and spread of their results."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from agefaces.splits import FOLDS
from rankingcnn.digests import fingerprint
from rankingcnn.dispatch.queue import active_submission
from rankingcnn.dispatch.slurm import gpu_on_node, run_on_slurm
from rankingcnn.dispatch.tasks import Task
from rankingcnn.documents import write_json
from rankingcnn.predictions import joined, read_predictions
from rankingcnn.run import Run, open_run
from rankingcnn.stages.evaluate import METHOD, evaluated
from rankingcnn.stages.results import METRICS_FILE, PREDICTIONS_FILE

log = logging.getLogger(__name__)

CROSSVAL_FOLDER = "crossval"


def cross_validate(run: Run, search: bool) -> None:
    folder = run.folder / CROSSVAL_FOLDER
    for name in (METRICS_FILE, PREDICTIONS_FILE):  # they only sum up the folds, which may now change
        (folder / name).unlink(missing_ok=True)
    folds = {
        folder / f"fold_{fold}": run.settings.model_dump()
        | {"fold": fold, "out": run.out.with_name(f"{run.out.name}-fold_{fold}"), "cluster": None}
        for fold in range(FOLDS)
    }
    if run.settings.cluster or active_submission(run.folder):
        _on_slurm(run, folds, search)
    else:
        for place, options in folds.items():
            log.info("Fold %d of 0-%d.", options["fold"], FOLDS - 1)
            with open_run(place, options, run.watcher) as part:
                run.save()
                evaluated(part, search)
    _sum_up(folder, list(folds))


def _on_slurm(run: Run, folds: Mapping[Path, dict[str, Any]], search: bool) -> None:
    """Each fold is one task from start to end, so nothing waits for the user to attach again."""
    run.check_engine()  # a node may be unable to install it
    tasks, attached = [], active_submission(run.folder)
    for place, options in folds.items():
        options["gpu"] = gpu_on_node(run.settings)
        if not attached:
            with open_run(place, options, run.watcher) as part:
                part.save()
        arguments = ("evaluate", "--run", str(place.resolve()), "--yes", *["--search"] * search)
        tasks.append(Task(arguments, place.resolve(), fingerprint(options, search)))
    run.save()

    def tested() -> int:
        return sum((place / METRICS_FILE).exists() for place in folds)

    with run.watcher.following("Waiting for the folds", FOLDS, tested) as watch:
        run_on_slurm(run, tasks, watch)


def _sum_up(folder: Path, places: list[Path]) -> None:
    folds = [json.loads((place / METRICS_FILE).read_bytes()) for place in places]
    tables = [read_predictions(place / PREDICTIONS_FILE) for place in places]
    tables = [replace(t, described={**t.described, "fold": [str(n)] * len(t.images)}) for n, t in enumerate(tables)]
    joined(tables, [METHOD]).write(folder / PREDICTIONS_FILE)
    values = {name: np.array([metrics[name] for metrics in folds]) for name in ("mae", "cs")}
    summary = {
        name: {"mean": each.mean(axis=0).tolist(), "std": each.std(axis=0, ddof=1).tolist()}
        for name, each in values.items()
    }
    kept = [{name: metrics[name] for name in ("n", "mae", "cs", "leaks")} for metrics in folds]
    write_json(folder / METRICS_FILE, {"protocol": folds[0]["data"]["protocol"], **summary, "folds": kept})
    log.info(
        "MAE %.2f years over %d folds, with a standard deviation of %.2f. The results are in %s",
        *(summary["mae"]["mean"], FOLDS, summary["mae"]["std"], folder),
    )
