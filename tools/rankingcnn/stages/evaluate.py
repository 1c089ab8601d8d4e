"""A model on test images: the predictions table, the metrics and the report."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from agefaces.tables import format_table
from rankingcnn.array_cache import cached_arrays
from rankingcnn.digests import fingerprint
from rankingcnn.documents import write_json
from rankingcnn.engines import Engine
from rankingcnn.files import write_whole
from rankingcnn.metrics import (
    across_the_borderline,
    errors_by_age,
    interval_coverage,
    ranker_accuracies,
    summarise_errors,
)
from rankingcnn.model import Model
from rankingcnn.predictions import Predictions
from rankingcnn.publishing import update_card
from rankingcnn.ranking import Reals, inconsistent
from rankingcnn.report import EXPORT_FOLDER
from rankingcnn.run import Run
from rankingcnn.scoring import score
from rankingcnn.shelf import shelve
from rankingcnn.stages import results
from rankingcnn.stages.finetune import finetune
from rankingcnn.stages.prepare import Prepared, prepare
from rankingcnn.stages.reporting import write_report
from rankingcnn.stages.store import Store
from rankingcnn.stages.storing import StoreSummary
from rankingcnn.theory import check_theorem_1
from rankingcnn.voting import Estimates, estimate_ages
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)

METHOD = "ranking_cnn"
IN_THE_CARD = ("n", "mae", "cs", "constant_guess", "voting", "engine", "breakdowns")
BORDERLINE_COUNTS = ("children", "called_adults", "adults", "called_minors")


def evaluate(run: Run, search: bool = False) -> dict[str, Any]:
    data = prepare(run)
    return _judge(run, data, finetune(run, data), search)


def evaluated(run: Run, search: bool = False) -> tuple[Prepared, Model, dict[str, Any]]:
    """The run's data, model and metrics, for a study that builds on them. Only what is missing is done."""
    data = prepare(run)
    model = finetune(run, data)
    metrics = results.current_metrics(run.folder, model.card.identity, data.store)
    is_whole = results.saved_predictions(run.folder, data.store) and (run.folder / results.VOTES_FILE).exists()
    if not (metrics and is_whole and metrics["voting"] == _voting(model, search) and "seconds" in metrics):
        metrics = _judge(run, data, model, search)
    return data, model, metrics


def _voting(model: Model, search: bool) -> str:
    return "search" if search and model.card.head == "separate" else "sum"


def _judge(run: Run, data: Prepared, model: Model, search: bool) -> dict[str, Any]:
    trial = Trial(model, run.engine, search, run.watcher)
    metrics = trial.judge(data.store, data.summary.main, run.folder, data.summary.leaking)
    model.card.accuracy = {key: metrics[key] for key in IN_THE_CARD + BORDERLINE_COUNTS}
    update_card(model.folder, model.card)
    return metrics


def _without(rows: Sequence[int], table: Predictions) -> dict[str, Any]:
    kept = np.setdiff1d(np.flatnonzero(~np.isnan(table.methods[METHOD])), rows)
    return summarise_errors(table.methods[METHOD][kept], table.ages[kept])


@dataclass(frozen=True)
class Trial:
    model: Model
    engine: Engine
    search: bool
    watcher: Watcher

    def judge(self, store: Store, data: StoreSummary, folder: Path, leaking: Sequence[int] = ()) -> dict[str, Any]:
        """Predict the store's test images, and write the results into `folder`."""
        model, rows = self.model, store.test_rows
        method = version("rankingcnn"), self.engine.description, _voting(model, self.search)
        key = fingerprint(model.card.identity, store.test_pixels, *method)
        kept = cached_arrays(folder, "test", key, lambda: self._predict(store))
        seconds, estimates = kept.pop("seconds"), Estimates(**kept)
        table = Predictions.of_rows(rows).adding({METHOD: store.by_test_row(estimates.ages)})
        scores = score(table)["methods"][METHOD]
        metrics: dict[str, Any] = self._measure(np.array(store.ages["test"], float), estimates) | {
            "mae_interval": scores["mae_interval"],
            "breakdowns": {
                aspect: {
                    name: {key: own[key] for key in ("n", "mae", "bias")} for name, own in groups.items() if own["n"]
                }
                for aspect, groups in scores["breakdowns"].items()
            },
            "missing": len(rows) - len(estimates.ages),
            "leaks": data.leaks if data.images["train"] else None,  # a model holds no trace of its images
            "without_leaks": _without(leaking, table) if leaking else None,
            "data": data.model_dump(exclude={"leaks", "digest", "median_age"}),
            "test_set": store.test_set,
            "test_pixels": store.test_pixels,
            "seconds": seconds,
        }
        results.shelve_other_results(folder, model.card.identity, store)
        if saved := results.saved_predictions(folder, store):
            table = table.adding({**saved.methods, **table.methods})  # `compare` or the user has added columns
        else:
            shelve(folder, results.PREDICTIONS_FILE, results.COMPARISON_FILE, EXPORT_FOLDER)
        table.write(folder / results.PREDICTIONS_FILE)
        header = ["image", "status", *(f"older_than_{k}" for k in model.card.thresholds)]
        votes = zip(rows, store.by_test_row(estimates.older).tolist(), strict=True)
        write_whole(
            folder / results.VOTES_FILE, format_table(header, ([r["image"], r["status"], *v] for r, v in votes))
        )
        write_report(folder, model.card, metrics)
        write_json(folder / results.METRICS_FILE, metrics)
        guess = metrics["constant_guess"]
        log.info(
            "MAE %.2f years on %s test images; always guessing %g gives %.2f. The report is %s",
            *(metrics["mae"], f"{metrics['n']:,}", guess["age"], guess["mae"], folder / results.REPORT_FILE),
        )
        if metrics["children"]:
            log.info(
                "{called_adults:,} of the {children:,} children up to 12 are called 18 or over.".format_map(metrics)
            )
            if metrics["adults"]:
                log.info("{called_minors:,} of the {adults:,} adults from 23 are called under 18.".format_map(metrics))
        return metrics

    def _predict(self, store: Store) -> dict[str, Any]:
        started = time.perf_counter()
        with (
            self.engine.scorer(self.model.deploy, self.model.folder) as scorer,
            self.watcher.task("Predicting the test images", len(store.ages["test"])) as advance,
        ):
            estimates = estimate_ages(self.model, scorer, store.faces("test"), self.search, advance)
        return vars(estimates) | {"seconds": time.perf_counter() - started}

    def _measure(self, ages: Reals, estimates: Estimates) -> dict[str, Any]:
        card, votes = self.model.card, estimates.votes
        guess = card.constant_guess
        # A search asks each ranker only about the images near its threshold.
        has_votes = card.thresholds and _voting(self.model, self.search) == "sum"
        return {
            **summarise_errors(estimates.ages, ages),
            **across_the_borderline(estimates.ages, ages),
            "outside_ages": int(((ages < card.ages[0]) | (ages > card.ages[1])).sum()),
            "constant_guess": {"age": guess, **summarise_errors(np.full_like(ages, guess), ages)},
            "voting": _voting(self.model, self.search),
            "test_crops": card.preprocessing.test_crops,
            "inconsistent_share": float(inconsistent(votes).mean()) if has_votes else None,
            "rankers": ranker_accuracies(votes, ages, card.thresholds) if has_votes else None,
            "theorem_1": check_theorem_1(votes, ages, card.thresholds) if has_votes else None,
            "coverage": card.calibration and interval_coverage(*card.calibration.interval(estimates.ages), ages),
            "by_age": errors_by_age(estimates.ages, ages),
            "model": card.identity,
            "engine": self.engine.description,
        }
