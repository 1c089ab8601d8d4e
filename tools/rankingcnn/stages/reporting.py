"""A run's report, from the files that its steps have left."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rankingcnn.compare.comparison import Comparison
from rankingcnn.documents import read_document
from rankingcnn.files import write_whole
from rankingcnn.formats.logs import parse_losses, read_log
from rankingcnn.jobs import LOG_FILE
from rankingcnn.model import ModelCard
from rankingcnn.predictions import read_predictions
from rankingcnn.report import Losses, render_report
from rankingcnn.stages import results
from rankingcnn.stages.planning import BASE_FOLDER, MEMBERS_FOLDER, SINGLE_FOLDER, net_folders


def write_report(folder: Path, card: ModelCard, metrics: Mapping[str, Any]) -> None:
    exhibits = None
    if (folder / results.COMPARISON_FILE).exists():
        from rankingcnn.compare.exhibits import comparison_exhibits

        comparison = read_document(folder / results.COMPARISON_FILE, Comparison)
        exhibits = comparison_exhibits(comparison, read_predictions(folder / results.PREDICTIONS_FILE), metrics)
        exhibits.export(folder)
    base = _losses(folder / BASE_FOLDER)
    nets = {k: _losses(folder / jobs[0]) for k, jobs in net_folders(card).items()}
    members = {name: _losses(folder / MEMBERS_FOLDER / name / SINGLE_FOLDER) for name in card.training.members}
    write_whole(folder / results.REPORT_FILE, render_report(card, metrics, base, nets, members, exhibits))


def _losses(job: Path) -> Losses:
    return parse_losses(read_log(job / LOG_FILE))
