"""The report: one HTML file that needs nothing else, and shows no face and no file name."""

from collections.abc import Mapping
from typing import Any

import jinja2

from rankingcnn.model import ModelCard
from rankingcnn.report.reference import PAPER_CS, PAPER_MAE, departures

Losses = Mapping[int, float]


def render_report(card: ModelCard, metrics: Mapping[str, Any], base: Losses, rankers: Mapping[int, Losses]) -> str:
    from rankingcnn.report import figures  # matplotlib takes a second to import

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rankingcnn.report", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters["percent"] = "{:.1%}".format
    templates.filters["years"] = "{:.2f}".format
    templates.filters["count"] = "{:,}".format
    charts = {
        "cs": figures.cumulative_scores(metrics["cs"], metrics["constant_guess"]["cs"]),
        "by_age": figures.error_by_age(metrics["by_age"]),
        "rankers": metrics["rankers"] and figures.ranker_accuracy(metrics["rankers"]),
        "base": base and figures.base_loss(base),
        "ranker_losses": any(rankers.values()) and figures.ranker_losses(rankers),
    }
    return templates.get_template("report.html").render(
        card=card,
        metrics=metrics,
        charts=charts,
        paper_mae=PAPER_MAE,
        paper_cs=PAPER_CS,
        departures=departures(card, metrics),
    )
