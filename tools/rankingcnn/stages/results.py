"""The files that `evaluate` leaves in a run. They never stand beside a model that they do not describe."""

import json
import logging
from contextlib import suppress
from pathlib import Path

from rankingcnn.files import unused_name
from rankingcnn.jobs import SUPERSEDED

log = logging.getLogger(__name__)

PREDICTIONS_FILE, VOTES_FILE = "predictions.csv", "votes.csv"
METRICS_FILE, REPORT_FILE = "metrics.json", "report.html"


def shelve_other_results(run_folder: Path, model: str, test_set: str | None = None) -> None:
    """Move away results of another model, or, where `test_set` is given, of other test images."""
    with suppress(OSError, ValueError, KeyError):
        metrics = json.loads((run_folder / METRICS_FILE).read_bytes())
        if metrics["model"] == model and test_set in (None, metrics["test_set"]):
            return
    names = (PREDICTIONS_FILE, VOTES_FILE, REPORT_FILE, METRICS_FILE)
    if found := [name for name in names if (run_folder / name).exists()]:
        shelf = unused_name(run_folder / SUPERSEDED / "results")
        shelf.mkdir(parents=True)
        for name in found:
            (run_folder / name).rename(shelf / name)
        log.warning("Results for an earlier model or test set moved to %s.", shelf)
