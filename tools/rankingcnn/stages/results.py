"""The files that `evaluate` and `compare` leave in a run. They never stand beside a model that they do not describe."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from rankingcnn.files import unused_name
from rankingcnn.jobs import SUPERSEDED
from rankingcnn.report import EXPORT_FOLDER

log = logging.getLogger(__name__)

PREDICTIONS_FILE, VOTES_FILE = "predictions.csv", "votes.csv"
METRICS_FILE, REPORT_FILE, COMPARISON_FILE = "metrics.json", "report.html", "comparison.json"


def current_metrics(run_folder: Path, model: str, test_set: str | None = None) -> dict[str, Any] | None:
    """The saved metrics, if they are of that model and, where `test_set` is given, of those test images."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        metrics: dict[str, Any] = json.loads((run_folder / METRICS_FILE).read_bytes())
        if metrics["model"] == model and test_set in (None, metrics["test_set"]):
            return metrics
    return None


def shelve_other_results(run_folder: Path, model: str, test_set: str | None = None) -> None:
    if not current_metrics(run_folder, model, test_set):
        shelve(run_folder, PREDICTIONS_FILE, VOTES_FILE, REPORT_FILE, COMPARISON_FILE, EXPORT_FOLDER, METRICS_FILE)


def shelve(run_folder: Path, *names: str) -> None:
    if found := [name for name in names if (run_folder / name).exists()]:
        shelf = unused_name(run_folder / SUPERSEDED / "results")
        shelf.mkdir(parents=True)
        for name in found:
            (run_folder / name).rename(shelf / name)
        log.warning("Earlier results, of another model or test, moved to %s.", shelf)
