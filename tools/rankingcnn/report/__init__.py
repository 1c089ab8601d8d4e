"""Reports: each is one HTML file that needs nothing else, and shows nobody's face and no image's name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from rankingcnn.files import building
from rankingcnn.model import ModelCard
from rankingcnn.report.reference import PAPER_CS, PAPER_MAE, departures
from rankingcnn.report.tables import Table, markdown_text

if TYPE_CHECKING:
    from rankingcnn.report.charts import Chart

Losses = Mapping[int, float]

EXPORT_FOLDER = "exhibits"


@dataclass(frozen=True)
class Exhibits:
    """A study's tables and figures, in the order of reading."""

    items: Sequence[Table | Chart]

    def export(self, folder: Path) -> None:
        with building(folder / EXPORT_FOLDER) as partial:
            for item in self.items:
                if isinstance(item, Table):
                    for suffix, text in ((".csv", item.csv()), (".md", item.markdown()), (".tex", item.latex())):
                        (partial / f"{item.name}{suffix}").write_bytes(text.encode(errors="replace"))
                else:
                    item.save_pdf(partial / f"{item.name}.pdf")


def render(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rankingcnn.report", "templates"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined if template.endswith(".html") else jinja2.ChainableUndefined,
    )
    templates.filters |= {"percent": "{:.1%}".format, "years": "{:.2f}".format, "count": "{:,}".format}
    templates.filters["md"] = markdown_text
    return templates.get_template(template).render(values)


def render_report(
    card: ModelCard,
    metrics: Mapping[str, Any],
    base: Losses,
    nets: Mapping[int, Losses],
    members: Mapping[str, Losses],
    comparison: Exhibits | None,
) -> str:
    from rankingcnn.report import figures  # matplotlib takes a second to import

    charts = {
        "cs": figures.cumulative_scores(metrics["cs"], metrics["constant_guess"]["cs"]),
        "by_age": figures.error_by_age(metrics["by_age"]),
        "rankers": metrics["rankers"] and figures.ranker_accuracy(metrics["rankers"]),
        "base": base and figures.base_loss(base),
        "ranker_losses": any(nets.values()) and figures.ranker_losses(nets),
        "members": {name: figures.base_loss(losses) for name, losses in members.items() if losses},
    }
    paper = {"paper_mae": PAPER_MAE, "paper_cs": PAPER_CS, "departures": departures(card, metrics)}
    return render("report.html", card=card, metrics=metrics, charts=charts, comparison=comparison, **paper)
