"""The files that `evaluate` and `compare` leave in a run. They never stand beside a model that they do not describe."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from rankingcnn.errors import InputError
from rankingcnn.predictions import Predictions, read_predictions
from rankingcnn.report import EXPORT_FOLDER
from rankingcnn.shelf import shelve
from rankingcnn.stages.store import Store

PREDICTIONS_FILE, VOTES_FILE = "predictions.csv", "votes.csv"
METRICS_FILE, REPORT_FILE, COMPARISON_FILE = "metrics.json", "report.html", "comparison.json"


def current_metrics(run_folder: Path, model: str, store: Store | None = None) -> dict[str, Any] | None:
    """The saved metrics, if they are of that model and, where `store` is given, of its test images."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        metrics: dict[str, Any] = json.loads((run_folder / METRICS_FILE).read_bytes())
        # Format 1 did not record the pixels.
        if metrics["model"] == model and (
            store is None
            or (metrics["test_set"] == store.test_set and metrics.get("test_pixels") in (None, store.test_pixels))
        ):
            return metrics
    return None


def saved_predictions(run_folder: Path, store: Store) -> Predictions | None:
    """The run's table, unless it is gone or an edit has left it without the test images in their order."""
    with suppress(InputError):
        if (table := read_predictions(run_folder / PREDICTIONS_FILE)).has_rows_of(Predictions.of_rows(store.test_rows)):
            return table
    return None


def shelve_other_results(run_folder: Path, model: str, store: Store | None = None) -> None:
    if not current_metrics(run_folder, model, store):
        shelve(run_folder, PREDICTIONS_FILE, VOTES_FILE, REPORT_FILE, COMPARISON_FILE, EXPORT_FOLDER, METRICS_FILE)
