"""The model on the test images: the predictions table, the metrics and the report."""

import json
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from agefaces.tables import format_table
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
from rankingcnn.stages.prepare import Prepared, prepare
from rankingcnn.stages.store import OK
from rankingcnn.voting import Estimates, estimate_ages

log = logging.getLogger(__name__)

METHOD = "ranking_cnn"


def evaluate(run: Run, search: bool = False) -> None:
    data = prepare(run)
    model = finetune(run, data)
    rows = [row for row in data.store.rows if row["split"] == "test"]
    answered = np.array([row["status"] == OK for row in rows])
    faces = (face for face, _ in read_database(data.store.folder / "test"))
    with (
        run.engine.scorer(model.deploy, model.folder) as scorer,
        run.watcher.task("Predicting the test images", int(answered.sum())) as advance,
    ):
        estimates = estimate_ages(model, scorer, faces, search, advance)
    metrics = _measure(data, model, estimates, search, missing=int((~answered).sum()))
    metrics |= {"engine": run.engine.description, "test_set": fingerprint(rows)}
    results.shelve_other_results(run.folder, model.card.identity, metrics["test_set"])
    _write_tables(run.folder, rows, model, estimates)

    base_losses = _losses(run.folder / BASE_FOLDER)
    ranker_losses = {k: _losses(run.folder / ranker_folder(k)) for k in model.card.thresholds}
    write_whole(run.folder / results.REPORT_FILE, render_report(model.card, metrics, base_losses, ranker_losses))
    write_whole(run.folder / results.METRICS_FILE, json.dumps(metrics, indent=2) + "\n")
    model.card.accuracy = {key: metrics[key] for key in ("n", "mae", "cs", "constant_guess", "voting", "engine")}
    write_document(model.folder / CARD_FILE, model.card)
    log.info(
        "MAE %.2f years on %s test images; always guessing %g gives %.2f. The report is %s",
        *(metrics["mae"], f"{metrics['n']:,}", metrics["constant_guess"]["age"], metrics["constant_guess"]["mae"]),
        run.folder / results.REPORT_FILE,
    )


def _measure(data: Prepared, model: Model, estimates: Estimates, search: bool, missing: int) -> dict[str, Any]:
    ages, (youngest, oldest) = np.array(data.store.ages("test"), float), model.card.ages
    guess = float(np.median(data.store.ages("train")))  # the constant with the least MAE in training
    votes = estimates.older > 0.5
    return {
        **summarise_errors(estimates.ages, ages),
        "missing": missing,
        "outside_ages": int(((ages < youngest) | (ages > oldest)).sum()),
        "leaks": data.summary.main.leaks,
        "constant_guess": {"age": guess, **summarise_errors(np.full_like(ages, guess), ages)},
        "voting": "search" if search else "sum",
        "test_crops": model.card.preprocessing.test_crops,
        # A search asks each ranker only about the images near its threshold.
        "inconsistent_share": None if search else float(inconsistent(votes).mean()),
        "rankers": None if search else ranker_accuracies(votes, ages, model.card.thresholds),
        "by_age": errors_by_age(estimates.ages, ages),
        "model": model.card.identity,
    }


def _write_tables(folder: Path, rows: list[dict[str, str]], model: Model, estimates: Estimates) -> None:
    described = ["image", "age", *(name for name in ("subject", "sex", "race") if any(row[name] for row in rows))]
    answers = zip(estimates.ages.tolist(), estimates.older, strict=True)
    blank = (math.nan, np.full(len(model.card.thresholds), np.nan))
    joined = [(row, *(next(answers) if row["status"] == OK else blank)) for row in rows]
    predictions = ([*(row[name] for name in described), age] for row, age, _ in joined)
    write_whole(folder / results.PREDICTIONS_FILE, format_table([*described, METHOD], predictions))
    header = ["image", "status", *(f"older_than_{k}" for k in model.card.thresholds)]
    votes = ([row["image"], row["status"], *older.tolist()] for row, _, older in joined)
    write_whole(folder / results.VOTES_FILE, format_table(header, votes))


def _losses(job_folder: Path) -> dict[int, float]:
    path = job_folder / LOG_FILE
    return parse_losses(path.read_text(errors="replace")) if path.exists() else {}
