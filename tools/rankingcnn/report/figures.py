"""The charts of a run's report, as inline SVG."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rankingcnn.report.charts import BLUE, GREY, ORANGE, new_chart, to_svg

ByKey = Mapping[int, Mapping[str, float]]


def cumulative_scores(model: Sequence[float], constant: Sequence[float]) -> Markup:
    figure, axes = new_chart("Allowed error L (years)", "Images within L")
    axes.plot(model, "o-", color=BLUE, label="Ranking-CNN")
    axes.plot(constant, "--", color=GREY, label="Constant guess")
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _svg(figure, axes)


def error_by_age(by_age: ByKey) -> Markup:
    figure, axes = new_chart("True age", "Years")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.plot(*_series(by_age, "mae"), ".-", color=BLUE, label="MAE")
    axes.plot(*_series(by_age, "bias"), ".--", color=ORANGE, label="Bias (estimate minus age)")
    return _svg(figure, axes)


def ranker_accuracy(rankers: ByKey) -> Markup:
    figure, axes = new_chart('Threshold k of "older than k?"', "Right answers")
    axes.plot(*_series(rankers, "accuracy"), ".-", color=BLUE, label="Ranker")
    axes.plot(*_series(rankers, "majority"), ".--", color=GREY, label="Always the commoner answer")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _svg(figure, axes)


def base_loss(losses: Mapping[int, float]) -> Markup:
    figure, axes = new_chart("Iteration", "Training loss")
    axes.plot(*_curve(losses), color=BLUE, linewidth=1)
    return _svg(figure, axes)


def ranker_losses(rankers: Mapping[int, Mapping[int, float]]) -> Markup:
    if len(rankers) == 1:
        return base_loss(*rankers.values())
    figure, axes = new_chart("Iteration", "Training loss")
    colours = ScalarMappable(Normalize(min(rankers) - 0.5, max(rankers) + 0.5), "viridis")
    for threshold, losses in rankers.items():
        axes.plot(*_curve(losses), color=tuple(colours.to_rgba(np.array([threshold]))[0]), linewidth=0.8)
    figure.colorbar(colours, ax=axes, label="Threshold")
    return _svg(figure, axes)


def _series(table: ByKey, column: str) -> tuple[list[int], list[float]]:
    return list(map(int, table)), [row[column] for row in table.values()]


def _curve(losses: Mapping[int, float], most_points: int = 300) -> tuple[list[int], list[float]]:
    iterations = sorted(losses)[:: len(losses) // most_points + 1]
    return iterations, [losses[iteration] for iteration in iterations]


def _svg(figure: Figure, axes: Axes) -> Markup:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return to_svg(figure)
