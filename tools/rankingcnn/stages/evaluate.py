"""A model on test images: the predictions table, the metrics and the report."""

import json
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agefaces.images import OK
from agefaces.tables import format_table
from rankingcnn.engines import Engine
from rankingcnn.files import fingerprint, write_document, write_whole
from rankingcnn.formats.databases import read_database
from rankingcnn.formats.logs import parse_losses
from rankingcnn.jobs import LOG_FILE
from rankingcnn.metrics import errors_by_age, ranker_accuracies, summarise_errors
from rankingcnn.model import CARD_FILE, Model
from rankingcnn.ranking import inconsistent
from rankingcnn.report import render_report
from rankingcnn.run import Run
from rankingcnn.stages import results
from rankingcnn.stages.finetune import finetune
from rankingcnn.stages.planning import BASE_FOLDER, ranker_folder
from rankingcnn.stages.prepare import prepare
from rankingcnn.stages.store import Store
from rankingcnn.stages.storing import StoreSummary
from rankingcnn.voting import Estimates, estimate_ages
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)

METHOD = "ranking_cnn"


def evaluate(run: Run, search: bool = False) -> dict[str, Any]:
    data = prepare(run)
    model = finetune(run, data)
    metrics = Trial(model, run.engine, search, run.watcher).judge(data.store, data.summary.main, run.folder)
    model.card.accuracy = {key: metrics[key] for key in ("n", "mae", "cs", "constant_guess", "voting", "engine")}
    write_document(model.folder / CARD_FILE, model.card)
    return metrics


@dataclass(frozen=True)
class Trial:
    model: Model
    engine: Engine
    search: bool
    watcher: Watcher

    def judge(self, store: Store, data: StoreSummary, folder: Path) -> dict[str, Any]:
        """Predict the store's test images, and write the results into `folder`."""
        model, rows = self.model, [row for row in store.rows() if row["split"] == "test"]
        faces = (face for face, _ in read_database(store.folder / "test"))
        with (
            self.engine.scorer(model.deploy, model.folder) as scorer,
            self.watcher.task("Predicting the test images", len(store.ages["test"])) as advance,
        ):
            estimates = estimate_ages(model, scorer, faces, self.search, advance)
        metrics: dict[str, Any] = self._measure(np.array(store.ages["test"], float), estimates) | {
            "missing": len(rows) - len(estimates.ages),
            "leaks": data.leaks if data.images["train"] else None,  # a model holds no trace of its images
            "data": data.model_dump(exclude={"leaks", "digest", "median_age"}),
            "test_set": fingerprint(rows),
        }
        results.shelve_other_results(folder, model.card.identity, metrics["test_set"])
        _write_tables(folder, rows, model, estimates)
        base_losses = _losses(folder / BASE_FOLDER)
        ranker_losses = {k: _losses(folder / ranker_folder(k)) for k in model.card.thresholds}
        write_whole(folder / results.REPORT_FILE, render_report(model.card, metrics, base_losses, ranker_losses))
        write_whole(folder / results.METRICS_FILE, json.dumps(metrics, indent=2) + "\n")
        guess = metrics["constant_guess"]
        log.info(
            "MAE %.2f years on %s test images; always guessing %g gives %.2f. The report is %s",
            *(metrics["mae"], f"{metrics['n']:,}", guess["age"], guess["mae"], folder / results.REPORT_FILE),
        )
        return metrics

    def _measure(self, ages: np.ndarray, estimates: Estimates) -> dict[str, Any]:
        card, votes = self.model.card, estimates.older > 0.5
        guess = card.data["median_age"]
        return {
            **summarise_errors(estimates.ages, ages),
            "outside_ages": int(((ages < card.ages[0]) | (ages > card.ages[1])).sum()),
            "constant_guess": {"age": guess, **summarise_errors(np.full_like(ages, guess), ages)},
            "voting": "search" if self.search else "sum",
            "test_crops": card.preprocessing.test_crops,
            # A search asks each ranker only about the images near its threshold.
            "inconsistent_share": None if self.search else float(inconsistent(votes).mean()),
            "rankers": None if self.search else ranker_accuracies(votes, ages, card.thresholds),
            "by_age": errors_by_age(estimates.ages, ages),
            "model": card.identity,
            "engine": self.engine.description,
        }


def _write_tables(folder: Path, rows: list[dict[str, str]], model: Model, estimates: Estimates) -> None:
    described = ["image", "age", *(name for name in ("subject", "sex", "race") if any(row[name] for row in rows))]
    answers = zip(estimates.ages.tolist(), estimates.older, strict=True)
    blank = (math.nan, np.full(len(model.card.thresholds), np.nan))
    joined = [(row, next(answers) if row["status"] == OK else blank) for row in rows]
    predictions = ([*(row[name] for name in described), age] for row, (age, _) in joined)
    write_whole(folder / results.PREDICTIONS_FILE, format_table([*described, METHOD], predictions))
    header = ["image", "status", *(f"older_than_{k}" for k in model.card.thresholds)]
    votes = ([row["image"], row["status"], *older.tolist()] for row, (_, older) in joined)
    write_whole(folder / results.VOTES_FILE, format_table(header, votes))


def _losses(job_folder: Path) -> dict[int, float]:
    path = job_folder / LOG_FILE
    return parse_losses(path.read_text(errors="replace")) if path.exists() else {}
